/**
 * Loads an optional peer dependency when it is first needed.
 */
import { createRequire } from "node:module"
import { fileURLToPath } from "node:url"
import * as Predicate from "effect/Predicate"

/**
 * Loads a peer's ES module build synchronously. A plain `require` would take its CommonJS build, whose classes are not
 * the ones that the user imported.
 */
export const requirePeer = <Module>(name: string, subpath = ""): Module => {
  let url: string
  try {
    url = import.meta.resolve(name + subpath)
  } catch (cause) {
    if (!Predicate.hasProperty(cause, "code") || cause.code !== "ERR_MODULE_NOT_FOUND") throw cause
    throw new Error(`This needs the package ${name}, which is not installed. Run: npm install ${name}`, { cause })
  }
  return createRequire(import.meta.url)(fileURLToPath(url))
}
