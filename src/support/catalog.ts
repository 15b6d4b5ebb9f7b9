/**
 * The frozen, ordered list of definitions that every other catalog is built on.
 */
import { type Fault, hint } from "./faults.ts"

/** A frozen list of definitions with unique ids, in the order of their declaration. */
export interface Catalog<T> {
  /** The definitions themselves, not copies. */
  readonly definitions: ReadonlyArray<T>
  /** A new array of the ids. */
  ids(): Array<string>
  /** A new array of the definitions. */
  values(): Array<T>
  /** A new array of ids with their definitions. */
  entries(): Array<[string, T]>
  /** Whether there is such an id. */
  has(id: string): boolean
  /** The definition with this id, if there is one. */
  get(id: string): T | undefined
  /** The definition with this id. Throws a `RangeError` if there is none. */
  require(id: string): T
}

export const isBlank = (text: unknown): boolean => typeof text !== "string" || text.trim() === ""

/** Indexes definitions of one `kind`. One with a blank or repeated id is a fault, and is left out. */
export const index = <T extends { readonly id: string }>(
  faults: Array<Fault>,
  kind: string,
  definitions: ReadonlyArray<T>
): Catalog<T> => {
  const byId = new Map<string, T>()
  if (!Array.isArray(definitions)) throw new TypeError(`Expected an array of ${kind} definitions`)
  definitions.forEach((definition: T, position) => {
    const id = definition?.id
    if (isBlank(id)) faults.push({ id: id ?? "", message: `the ${kind} at position ${position} has a blank id` })
    else if (byId.has(id)) faults.push({ id, message: `duplicate ${kind} id` })
    else byId.set(id, definition)
  })
  return Object.freeze({
    definitions: Object.freeze([...byId.values()]),
    ids: () => [...byId.keys()],
    values: () => [...byId.values()],
    entries: () => [...byId],
    has: (id: string) => byId.has(id),
    get: (id: string) => byId.get(id),
    require: (id: string) => {
      const found = byId.get(id)
      if (found === undefined) throw new RangeError(`Unknown ${kind} ${JSON.stringify(id)}${hint(id, byId.keys())}`)
      return found
    }
  })
}

export const checkDescription = (faults: Array<Fault>, item: { id: string; description?: unknown }): void => {
  if (isBlank(item.description)) faults.push({ id: item.id, message: "its description is blank" })
}
