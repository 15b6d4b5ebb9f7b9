import type { Fault } from "./faults.ts"

/** Passes on what a callback returned, unless that is a promise. */
export const synchronous = <A>(what: string, returned: A): A => {
  if (typeof returned !== "object" || returned === null || !("then" in returned)) return returned
  if (typeof returned.then !== "function") return returned
  // Nobody will await it, and its rejection must not end the process on top of this error.
  Promise.resolve(returned).catch(() => {})
  throw new TypeError(`${what} returned a promise, but it must be synchronous`)
}

export const verdict = (what: string, returned: unknown): boolean => {
  if (typeof synchronous(what, returned) === "boolean") return returned === true
  throw new TypeError(`${what} must return a boolean, not ${returned === null ? "null" : typeof returned}`)
}

/** Notes a callback that is not a function, or that is declared `async` and so can only return a promise. */
export const checkCallback = (faults: Array<Fault>, id: string, name: string, callback: unknown): void => {
  if (typeof callback !== "function") faults.push({ id, message: `its ${name} must be a function` })
  else if (Object.prototype.toString.call(callback) === "[object AsyncFunction]") {
    faults.push({ id, message: `its ${name} returns a promise, but it must be synchronous` })
  }
}

/** Runs a user's callback while a catalog is being built, so that what it throws is listed with the other faults. */
export const collecting = <A>(faults: Array<Fault>, id: string, callback: () => A): A | undefined => {
  try {
    return callback()
  } catch (thrown) {
    faults.push({ id, message: thrown instanceof Error ? thrown.message : String(thrown) })
    return undefined
  }
}
