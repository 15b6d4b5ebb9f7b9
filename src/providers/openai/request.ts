/**
 * What the requests of both APIs have in common.
 */
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import { type JsonSchema, memoize } from "../../schema/json.ts"
import { openAiStrict, portable } from "../../schema/portable.ts"
import { parseJson } from "../json.ts"

export interface Settings<Params> {
  readonly model: string
  readonly strict?: boolean | undefined
  readonly params?: Params | undefined
}

/** Only a shape, so that a client of another version or build of the SDK fits. */
export interface Endpoint {
  create(body: never, options: { signal: AbortSignal; maxRetries: number }): PromiseLike<unknown>
}

/** Sends a request with the SDK's own retries off. The casts restore the types that `Endpoint` leaves out. */
export const openStream = <Chunk>(
  endpoint: Endpoint,
  body: { readonly stream: true },
  signal: AbortSignal
): PromiseLike<AsyncIterable<Chunk>> =>
  endpoint.create(body as never, { signal, maxRetries: 0 }) as PromiseLike<AsyncIterable<Chunk>>

export const outputFormat = memoize((original: JsonSchema) => {
  const strict = Result.getOrUndefined(openAiStrict(original))?.schema
  return {
    name: "output",
    schema: strict ?? portable(original, { costlyPatterns: true }),
    strict: strict !== undefined
  }
})

/** Some servers parse the arguments in a history, and refuse all but an object. The call's result says what was wrong. */
export const acceptableArguments = (text: string): string => {
  const value = parseJson(text)
  if (Predicate.isString(value)) return acceptableArguments(value)
  return Predicate.isObject(value) ? text.toWellFormed() : "{}"
}

/** llama.cpp sends an object. */
export const argumentsText = (given: unknown): string =>
  Predicate.isString(given) ? given : Predicate.isNullish(given) ? "" : JSON.stringify(given)
