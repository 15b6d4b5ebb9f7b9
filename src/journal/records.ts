import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { AgentEvent } from "../call/AgentEvent.ts"
import type { Answer, InputRequest } from "../message/inputRequest.ts"
import { Usage } from "../message/usage.ts"

/** A finished step. It is stored, so its form never changes without a new format version. */
export const Entry = Schema.Struct({
  /** A digest of what the step was. */
  of: Schema.String,
  ok: Schema.Boolean,
  /** Its result or its error, encoded by the step's codec. */
  value: Schema.Json,
  /** What was spent inside it. */
  usage: Schema.optionalKey(Usage),
  /** How many calls and questions had been numbered under its call. A restart numbers on from there. */
  children: Schema.optionalKey(Schema.Natural),
  /** Its place among the run's steps, by when they finished. */
  order: Schema.optionalKey(Schema.Natural)
})
export type Entry = typeof Entry.Type

/** Where one run's progress is kept. An operation returns only when its effect is safe there, so none fails. */
export interface Journal {
  /** The entry under `name`. If there is none, `work` runs in the caller's fiber and gives it. */
  readonly once: (name: string, work: Effect.Effect<Entry>) => Effect.Effect<Entry>
  /** Small notes on steps that have not finished. */
  readonly get: (name: string) => Effect.Effect<Schema.Json | undefined>
  readonly set: (name: string, value: Schema.Json) => Effect.Effect<void>
  /** The answer, if it has been given. */
  readonly answerTo: (request: InputRequest) => Effect.Effect<Answer | undefined>
  /** Makes a request known, and gives the wait for an answer that comes while other branches still work. */
  readonly awaitAnswer: (request: InputRequest) => Effect.Effect<Effect.Effect<Answer>>
  /** Takes back a request whose call has been cancelled. This alone does not wait. */
  readonly withdraw: (request: InputRequest) => Effect.Effect<void>
  /** Keeps an event unless one with this id has been kept, and says whether it was new. One with no id always is. */
  readonly record: (event: AgentEvent, id: string | undefined) => Effect.Effect<boolean>
  readonly hasRecorded: (id: string) => boolean
  /** Whether it is known to hold nothing, so that there is nothing to replay. */
  readonly isEmpty: boolean
  /** Whether the run is replayed only to cancel the remote tasks that it left. Nothing else runs. */
  readonly isEnding: boolean
  /** Whether an interrupt from outside means that the run will go on elsewhere, rather than that it is cancelled. */
  readonly outlivesInterrupts: boolean
}
