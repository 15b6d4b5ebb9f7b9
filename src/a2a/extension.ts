/**
 * The optional extension that carries a call tree over A2A. All of it sits under its URI: in the card's
 * `capabilities.extensions`, and in the `metadata` of messages, updates and tasks. Readers ignore unknown fields.
 */
import * as Schema from "effect/Schema"
import { Answer, InputRequest } from "../message/inputRequest.ts"
import { Usage } from "../message/usage.ts"

export const extensionUri = "urn:effect-troupe:call:v1"

const JsonSchema = Schema.Record(Schema.String, Schema.Unknown)

/** The extension's `params` on a card. */
export const CardParams = Schema.Struct({
  agentId: Schema.String,
  defaultSkill: Schema.optional(Schema.String),
  /** Its tasks are durable, so a message may be sent again to any replica. */
  durable: Schema.optional(Schema.Boolean),
  /** A skill with no `inputSchema` takes `{ message }`. */
  skills: Schema.Array(
    Schema.Struct({
      id: Schema.String,
      inputSchema: Schema.optional(JsonSchema),
      outputSchema: Schema.optional(JsonSchema)
    })
  )
})
export type CardParams = typeof CardParams.Type

/** On the message that starts a task. The input is its one data part, or its text for `{ message }`. */
export const CallParams = Schema.Struct({
  skill: Schema.optional(Schema.String),
  runId: Schema.optional(Schema.String),
  /** The call's key. The server numbers its own calls below it, so events need no rewriting on their way up. */
  key: Schema.optional(Schema.String),
  /** The agents above the one called. */
  path: Schema.optional(Schema.Array(Schema.String)),
  maxDepth: Schema.optional(Schema.Natural),
  /** Until the run's deadline. It is relative, so the two clocks need not agree. */
  timeLeftMs: Schema.optional(Schema.Finite),
  /** The timeout of this call. Time spent waiting for a person does not count. */
  timeoutMs: Schema.optional(Schema.Finite),
  tokensLeft: Schema.optional(Schema.Natural),
  costLeft: Schema.optional(Schema.Finite.check(Schema.isGreaterThanOrEqualTo(0))),
  metadata: Schema.optional(Schema.Record(Schema.String, Schema.String)),
  /** The cards of the caller's team. */
  team: Schema.optional(Schema.Array(Schema.Unknown)),
  /** The caller may go away and come back, so the task is not stopped when it does. */
  durable: Schema.optional(Schema.Boolean)
})
export type CallParams = typeof CallParams.Type

/** On the message that continues a task which asked for input. Without it, the message's text is the answer. */
export const AnswerParams = Schema.Struct({ requestId: Schema.String, answer: Answer })
export type AnswerParams = typeof AnswerParams.Type

/** On a status update. A task's own metadata holds the latest `usage`, `request` and `error`. */
export const UpdateParams = Schema.Struct({
  /** An `AgentEvent` from the subtree. One that the reader cannot decode is skipped. */
  event: Schema.optional(Schema.Unknown),
  /** The card of the agent that a `Progress` event came from. A stream repeats it only when the sender changes. */
  sender: Schema.optional(Schema.Unknown),
  /** All that the task has spent so far. */
  usage: Schema.optional(Usage),
  /**
   * From a server with durable tasks: how many of the task's events its streams have covered so far. A caller that sends
   * it back in a `Last-Event-ID` header, to any replica, gets the events from there on.
   */
  offset: Schema.optional(Schema.Natural),
  /** With input-required: what is asked. */
  request: Schema.optional(InputRequest),
  /** With failed, rejected and canceled: the encoded reason of a `ToolError`. */
  error: Schema.optional(Schema.Unknown)
})
export type UpdateParams = typeof UpdateParams.Type
