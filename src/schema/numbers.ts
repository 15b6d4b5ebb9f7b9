/**
 * Finds the numbers that `JSON.parse` would change without a word, such as the id 1234567890123456789. Only numbers
 * beyond 2^53 count: a fraction that is rounded in its last digits is an ordinary float.
 */
import { childPath, maxDepth } from "./json.ts"

/** A double keeps any number of this many significant digits. */
const sureDigits = 15

const isLarge = (value: number): boolean => Math.abs(value) > Number.MAX_SAFE_INTEGER

/** The significant digits of a number's text: "15" for `-0.0150e30`. */
const digitsOf = (literal: string): string => literal.replace(/e.*|\D/gi, "").replace(/^0+|(?<!0)0+$/g, "")

/** Plain digits must also be round, as 10^18 is: 9007199254740992 is what a server's own parser makes of …993. */
const isExact = (literal: string): boolean => {
  const value = Number(literal)
  if (!isLarge(value)) return true
  if (!Number.isFinite(value)) return false
  if (/e/i.test(literal)) return digitsOf(literal) === digitsOf(String(value))
  return /^-?\d+$/.test(literal) && digitsOf(literal).length <= sureDigits && BigInt(literal) === BigInt(value)
}

/** Rewrites each number of some JSON text, and nothing inside its strings. */
const mapNumbers = (json: string, f: (literal: string) => string): string => {
  if (!/\d{16}|\de/i.test(json)) return json
  let isInString = false
  return json.replace(/\\.|"|-?\d[\d.e+-]*/gi, (token) => {
    if (token === '"') isInString = !isInString
    return isInString || token === '"' || Number.isNaN(Number(token)) ? token : f(token)
  })
}

/** Like `JSON.parse`, but a number that would change is read as `Infinity`, for `pathOfMarked` to find. */
export const parseMarking = (json: string): unknown => {
  const value: unknown = JSON.parse(json)
  const marked = mapNumbers(json, (literal) => (isExact(literal) ? literal : "1e999"))
  return marked === json ? value : JSON.parse(marked)
}

/** JSON text in which each number that would change is a string, so that a model sees the digits that it wrote. */
export const quoteInexact = (json: string): string =>
  mapNumbers(json, (literal) => (isExact(literal) ? literal : `"${literal}"`))

/** The keys that lead to the first number that passes `test`. It looks no deeper than an input may nest. */
const find = (value: unknown, test: (value: number) => boolean): Array<PropertyKey> | undefined => {
  const seen = new Set<unknown>()
  const visit = (value: unknown, depth: number): Array<PropertyKey> | undefined => {
    if (typeof value === "number") return test(value) ? [] : undefined
    if (typeof value !== "object" || value === null || depth > maxDepth || seen.has(value)) return undefined
    seen.add(value)
    for (const [key, member] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
      const path = visit(member, depth + 1)
      if (path) return [key, ...path]
    }
    return undefined
  }
  return visit(value, 0)
}

/** Where a value holds a number that `parseMarking` has marked. */
export const pathOfMarked = (value: unknown): string | undefined =>
  find(value, (number) => Math.abs(number) === Infinity)?.reduce<string>(childPath, "")

/** Where a value that was never seen as text holds an integer with more digits than a double is sure to keep. */
export const pathOfRounded = (value: unknown): string | undefined =>
  find(
    value,
    (number) => isLarge(number) && /^-?\d+$/.test(String(number)) && digitsOf(String(number)).length > sureDigits
  )?.reduce<string>(childPath, "")

/** Of the large numbers that another parser has read, only a short one such as 6.02e23 is surely what was written. */
const isDoubtful = (value: number): boolean =>
  isLarge(value) && !(String(value).includes("e") && digitsOf(String(value)).length <= sureDigits)

export const holdsDoubtful = (value: unknown): boolean => find(value, isDoubtful) !== undefined

/**
 * The text of arguments that an SDK has already parsed. A number that it may have rounded is written as the float that
 * it now is, with ".0", which `parseMarking` never takes for exact.
 */
export const writeParsed = (input: unknown): string =>
  mapNumbers(JSON.stringify(input) ?? "", (literal) =>
    isDoubtful(Number(literal)) ? `${BigInt(Number(literal))}.0` : literal
  )
