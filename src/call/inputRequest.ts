import * as Schema from "effect/Schema"
import { digest } from "./digest.ts"

const origin = {
  /** Opaque. No other run has it, and it is the same each time this run is replayed. */
  id: Schema.String,
  /** The agent ids from the root down to the one that asks. */
  path: Schema.Array(Schema.String),
  /** What to show the person. */
  question: Schema.String
}

/** Something that only a person can settle: a question, or leave to call `tool` with `input`. */
export const InputRequest = Schema.Union([
  Schema.Struct({ kind: Schema.Literal("question"), ...origin }),
  Schema.Struct({ kind: Schema.Literal("approval"), ...origin, tool: Schema.String, input: Schema.Unknown })
])
export type InputRequest = typeof InputRequest.Type

/** Every run has the same keys, so an id also names its run: an answer that comes late cannot settle the next one's request. */
export const requestId = (runId: string, key: string): string => `${key}@${digest(runId).slice(0, 8)}`

export const approvalId = (runId: string, call: string): string => requestId(runId, `${call}:approval`)

export const requestKey = (id: string): string => id.replace(/@[^@]*$/, "")

/** Text answers a question. Only `true` grants an approval: text denies it and says why. `null` is no answer. */
export const Answer = Schema.Union([Schema.String, Schema.Boolean, Schema.Null])
export type Answer = typeof Answer.Type

export const isAnswer: (value: unknown) => value is Answer = Schema.is(Answer)
