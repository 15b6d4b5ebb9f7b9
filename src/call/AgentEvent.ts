/**
 * What happens in a call tree, as plain JSON. Tags are open to additions, so ignore those you do not know.
 */
import * as Schema from "effect/Schema"
import { Answer, InputRequest } from "../message/inputRequest.ts"
import { Message, Part, Usage } from "../message/Message.ts"

const position = {
  /** The call or step that the event belongs to. */
  key: Schema.String,
  /** Absent at the root. */
  parentKey: Schema.optionalKey(Schema.String),
  /** The agent ids from the root. */
  path: Schema.Array(Schema.String),
  /** Milliseconds since the epoch, by the clock of the process where it happened. */
  at: Schema.Finite
}

/** The id that a model gave its call. A call from hand-written code has none. */
const callId = Schema.optionalKey(Schema.String)

/** Any event of a call tree. */
export const AgentEvent = Schema.Union([
  Schema.TaggedStruct("AgentStarted", { ...position, agentId: Schema.String, input: Schema.Array(Part) }),
  Schema.TaggedStruct("TextDelta", { ...position, text: Schema.String }),
  Schema.TaggedStruct("ReasoningDelta", { ...position, text: Schema.String }),
  Schema.TaggedStruct("ToolStarted", { ...position, name: Schema.String, callId, input: Schema.Unknown }),
  Schema.TaggedStruct("Progress", { ...position, text: Schema.String, data: Schema.optionalKey(Schema.Unknown) }),
  Schema.TaggedStruct("InputRequested", { ...position, request: InputRequest }),
  /** The wait that an `InputRequested` began is over. `answer` is `null` if nobody gave one. */
  Schema.TaggedStruct("InputAnswered", { ...position, requestId: Schema.String, answer: Answer }),
  /** Voids the earlier deltas of its key. */
  Schema.TaggedStruct("Retrying", { ...position, attempt: Schema.Natural, error: Schema.String }),
  Schema.TaggedStruct("ToolFinished", {
    ...position,
    name: Schema.String,
    callId,
    /** How long the call waited for a permit of the `concurrency` limit before it began, if it did. */
    waitedMs: Schema.optionalKey(Schema.Finite),
    /** The result, or the error's message. */
    parts: Schema.Array(Part),
    /** The tag of the reason, when the call failed. */
    error: Schema.optionalKey(Schema.String)
  }),
  /** A model call and the calls that it made have ended. `usage` is that model call's alone. */
  Schema.TaggedStruct("StepFinished", {
    ...position,
    model: Schema.String,
    stopReason: Schema.String,
    usage: Usage,
    /** When the model was asked, and when it had answered. */
    askedAt: Schema.optionalKey(Schema.Finite),
    repliedAt: Schema.optionalKey(Schema.Finite)
  }),
  Schema.TaggedStruct("AgentFinished", {
    ...position,
    agentId: Schema.String,
    /** As `Agent.run` gives it, but `output` is the JSON from which that is decoded. */
    result: Schema.Struct({
      agentId: Schema.optionalKey(Schema.String),
      text: Schema.String,
      output: Schema.Json,
      messages: Schema.Array(Message),
      usage: Usage,
      stopReason: Schema.String
    })
  }),
  /** The last event of a run that has failed. `reason` is the tag of the error's reason, and `message` its message. */
  Schema.TaggedStruct("AgentFailed", {
    ...position,
    agentId: Schema.String,
    reason: Schema.String,
    message: Schema.String,
    usage: Schema.optionalKey(Usage)
  }),
  /** The agent `from` has given the conversation to `to`, which takes its place in the `path` of later events. */
  Schema.TaggedStruct("HandedOff", { ...position, from: Schema.String, to: Schema.String }),
  /** From this step on, the model is sent `summary` in place of `summarised` messages. `usage` is the summariser's. */
  Schema.TaggedStruct("Compacted", {
    ...position,
    summary: Schema.String,
    summarised: Schema.Natural,
    kept: Schema.Natural,
    usage: Usage
  })
])
export type AgentEvent = typeof AgentEvent.Type
