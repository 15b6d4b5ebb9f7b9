/**
 * A run's request for a person's input, and the answer to it.
 */
import * as Schema from "effect/Schema"

const origin = {
  /** Opaque. No other run has it, and it is the same each time this run is replayed. */
  id: Schema.String,
  /** The agent ids from the root down to the one that asks. */
  path: Schema.Array(Schema.String),
  /** What to show the person. */
  question: Schema.String
}

/** A request to a person: a question, or an approval to call `tool` with `input`. */
export const InputRequest = Schema.Union([
  Schema.Struct({ kind: Schema.Literal("question"), ...origin }),
  Schema.Struct({ kind: Schema.Literal("approval"), ...origin, tool: Schema.String, input: Schema.Unknown })
])
export type InputRequest = typeof InputRequest.Type

/** Text answers a question. Only `true` grants an approval: text denies it and says why. `null` is no answer. */
export const Answer = Schema.Union([Schema.String, Schema.Boolean, Schema.Null])
export type Answer = typeof Answer.Type

export const isAnswer: (value: unknown) => value is Answer = Schema.is(Answer)
