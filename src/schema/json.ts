/** A JSON Schema of any dialect. */
export type JsonSchema = { readonly [key: string]: unknown }

/** One way in which a value breaks its schema. `path` reads like `rows[0].n`, and is empty for the root. */
export interface Mismatch {
  readonly path: string
  readonly message: string
}

/** How deep a schema or a value may nest. */
export const maxDepth = 128

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value)

export const kindOf = (value: unknown): string =>
  value === null ? "null" : Array.isArray(value) ? "array" : typeof value

/** Reads an own key, so that `constructor` and `__proto__` are keys like any other. */
export const own = <A>(record: Readonly<Record<string, A>> | undefined, key: string): A | undefined =>
  record !== undefined && Object.hasOwn(record, key) ? record[key] : undefined

export const mapValues = <A, B>(record: Readonly<Record<string, A>>, f: (value: A) => B): Record<string, B> =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key, f(value)]))

export const clip = (text: string, length: number): string =>
  (text.length > length ? `${text.slice(0, length - 1)}…` : text).toWellFormed()

export const childPath = (path: string, key: PropertyKey): string => {
  if (typeof key !== "string") return `${path}[${String(key)}]`
  if (!/^[\p{L}_$][\p{L}\p{N}_$-]*$/u.test(key)) return `${path}[${JSON.stringify(key)}]`
  return path === "" ? key : `${path}.${key}`
}

/** Remembers a function's result for as long as its argument lives. */
export const memoize = <K extends object, V extends {}>(f: (key: K) => V): ((key: K) => V) => {
  const results = new WeakMap<K, V>()
  return (key) => {
    const known = results.get(key)
    if (known !== undefined) return known
    const result = f(key)
    results.set(key, result)
    return result
  }
}
