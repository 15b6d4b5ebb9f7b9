/**
 * The errors for an optional peer dependency that is missing.
 *
 * Load a peer where it is first needed, by a literal name and with the failure handled on the spot, as in
 * `import("openai").catch(missingPeer("openai"))`. A bundler then takes the package in if it is installed, and leaves
 * the import to fail at run time if it is not.
 */
import * as Predicate from "effect/Predicate"

/** Turns a failure to find the package `name` into an error that says how to install it. Any other stays as it is. */
export const explainMissing = (name: string, cause: unknown): unknown =>
  Predicate.hasProperty(cause, "code") && cause.code === "ERR_MODULE_NOT_FOUND" ? notInstalled(name, cause) : cause

export const notInstalled = (name: string, cause?: unknown): Error =>
  new Error(`This needs the package ${name}, which is not installed. Run: npm install ${name}`, { cause })

/** Handles a failed `import()` of the package `name`. */
export const missingPeer =
  (name: string) =>
  (cause: unknown): never => {
    throw explainMissing(name, cause)
  }
