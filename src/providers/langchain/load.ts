/**
 * Loads modules of `@langchain/core` synchronously, with the same classes that the user's own `import` gets.
 *
 * No standard form does that for an optional package. A static import fails where the package is missing, `import()` is
 * asynchronous, and `require("@langchain/core/tools")` takes the CommonJS build, which has other classes. So each
 * function has two ways:
 *
 * - For a bundler, a `require` of the ES module's file. The `/./` keeps the package's `exports`, which give `require`
 *   only the CommonJS build, from applying. Inside `try`, a missing file does not fail the bundle.
 * - For Node, where an ES module has no `require`, the file that an `import` would resolve to.
 */
import { createRequire } from "node:module"
import { fileURLToPath } from "node:url"
import type * as Messages from "@langchain/core/messages"
import type * as Tools from "@langchain/core/tools"
import { explainMissing, notInstalled } from "../peer.ts"

const name = "@langchain/core"

const loadInstalled = <Module>(subpath: string): Module => {
  try {
    // A CommonJS bundle has an empty `import.meta`.
    if (import.meta.url === undefined) throw notInstalled(name)
    return createRequire(import.meta.url)(fileURLToPath(import.meta.resolve(`${name}/${subpath}`)))
  } catch (cause) {
    throw explainMissing(name, cause)
  }
}

export const loadMessages = (): typeof Messages => {
  try {
    return require("@langchain/./core/dist/messages/index.js")
  } catch {
    return loadInstalled("messages")
  }
}

export const loadTools = (): typeof Tools => {
  try {
    return require("@langchain/./core/dist/tools/index.js")
  } catch {
    return loadInstalled("tools")
  }
}
