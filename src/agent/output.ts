import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import { readArguments } from "../schema/arguments.ts"
import { type Compiled, describeMismatches } from "../schema/compile.ts"
import { toJson } from "../schema/json.ts"

export interface Output {
  readonly json: Schema.Json
  readonly value: unknown
}

const parse = (text: string): Result.Result<unknown, string> =>
  Result.try({ try: (): unknown => JSON.parse(text), catch: (error) => `it is not valid JSON (${String(error)})` })

/** Reads a final reply as JSON, fenced or not, in the schema's own form or in the portable one that providers are sent. */
export const readOutput = Effect.fnUntraced(function* (
  schema: Compiled,
  reply: string
): Effect.fn.Return<Output, string> {
  const text = /^\s*```\w*\n([^]*)```\s*$/.exec(reply)?.[1] ?? reply
  const plain = yield* Effect.fromResult(parse(text))
  const json = Result.getOrElse(readArguments(schema.jsonSchema, text), () => plain)
  const value = yield* Effect.mapError(schema.decode(json), describeMismatches)
  return { json: toJson(json), value }
})
