import * as Schema from "effect/Schema"
import { InputRequest } from "../message/inputRequest.ts"
import { Message } from "../message/Message.ts"
import { Usage } from "../message/usage.ts"
import { ModelError } from "./ModelError.ts"
import { Cancelled, Cycle, SchemaMismatch, TimedOut, TooDeep, ToolError } from "./ToolError.ts"

export class MaxSteps extends Schema.TaggedError<MaxSteps>()("MaxSteps", { maxSteps: Schema.Finite }) {
  override get message(): string {
    return `it had no answer after ${this.maxSteps} steps; raise maxSteps, or set onLimit to "answer"`
  }
}

export class BudgetSpent extends Schema.TaggedError<BudgetSpent>()("BudgetSpent", {}) {
  override readonly message = 'the token budget is spent; raise tokenBudget, or set onLimit to "answer"'
}

export class NoOutput extends Schema.TaggedError<NoOutput>()("NoOutput", { detail: Schema.String }) {
  override get message(): string {
    return `its last reply does not fit its outputSchema: ${this.detail}`
  }
}

export class RestartLimit extends Schema.TaggedError<RestartLimit>()("RestartLimit", {
  maxRestarts: Schema.Finite,
  /** The last failure, which is also the error's `cause`. */
  detail: Schema.String
}) {
  override get message(): string {
    return `it gave up restarting a child (maxRestarts: ${this.maxRestarts}). The last failure: ${this.detail}`
  }
}

export class ConversationBusy extends Schema.TaggedError<ConversationBusy>()("ConversationBusy", {}) {
  override readonly message = "another run is using its conversation; wait for that one, or interrupt it"
}

export class Suspended extends Schema.TaggedError<Suspended>()("Suspended", {
  /** What it waits for. */
  pending: Schema.Array(InputRequest),
  /** Versioned JSON to store and to give to `Agent.resume`. It holds the conversation, and no credentials. */
  state: Schema.Json
}) {
  override get message(): string {
    return `it is suspended until a person answers: ${this.pending.map(({ question }) => question).join("; ")}`
  }
}

export class CannotResume extends Schema.TaggedError<CannotResume>()("CannotResume", { detail: Schema.String }) {
  override get message(): string {
    return `it cannot be resumed: ${this.detail}`
  }
}

export const RunReason = Schema.Union([
  TimedOut,
  Cancelled,
  MaxSteps,
  BudgetSpent,
  ModelError,
  ToolError,
  RestartLimit,
  NoOutput,
  SchemaMismatch,
  Cycle,
  TooDeep,
  ConversationBusy,
  Suspended,
  CannotResume
])
export type RunReason = typeof RunReason.Type

/**
 * A run ended without an answer. Its `messages` hold the finished work and can be continued.
 * The reason is a `ToolError` when a call was escalated. `reason._tag` is open to additions.
 */
export class RunError extends Schema.TaggedError<RunError>()("RunError", {
  /** Absent for `Call.within` and `Supervision.group`. */
  agentId: Schema.optionalKey(Schema.String),
  reason: RunReason,
  messages: Schema.Array(Message),
  usage: Usage
}) {
  override get message(): string {
    return `The run${this.agentId === undefined ? "" : ` of "${this.agentId}"`} failed: ${this.reason.message}`
  }
}
