import { createHash } from "node:crypto"
import * as Result from "effect/Result"

/** The value of some JSON text, or nothing if it is not JSON. */
export const parseJson = (text: string, reviver?: (key: string, value: unknown) => unknown): unknown =>
  Result.getOrUndefined(Result.try((): unknown => JSON.parse(text, reviver)))

/** A digest of JSON as a provider gets it, so the order of keys counts. */
export const digestOf = (value: unknown): string =>
  createHash("sha256").update(JSON.stringify(value)).digest("base64url")
