/**
 * What is stored of a run, and how it is read back.
 */
import { chunksOf, type NonEmptyArray } from "effect/Array"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { AgentEvent } from "../call/AgentEvent.ts"
import { isLaterEvent } from "../call/laterEvent.ts"
import { CatalogError } from "../errors/CatalogError.ts"
import { RunError } from "../errors/RunError.ts"
import { Limits } from "../journal/state.ts"
import { Message, Usage } from "../message/Message.ts"
import { Damaged, type DurableError, durableError } from "./DurableError.ts"

/** Text that every database stores as it is: PostgreSQL takes no NUL, and UTF-8 no half of a surrogate pair. */
export const isStorable = (id: unknown): id is string => typeof id === "string" && !/[\0\p{Cs}]/u.test(id)

/** What a run was started with. */
export const RunRequest = Schema.Struct({
  input: Schema.Json,
  history: Schema.Array(Message),
  limits: Limits,
  context: Schema.optionalKey(Schema.Json),
  /** Milliseconds since the epoch. */
  deadline: Schema.optionalKey(Schema.Finite)
})
export type RunRequest = typeof RunRequest.Type

export const Outcome = Schema.Union([
  Schema.Struct({
    result: Schema.Struct({
      /** Absent in format 1, where it is the run's agent. */
      agentId: Schema.optionalKey(Schema.String),
      text: Schema.String,
      messages: Schema.Array(Message),
      usage: Usage,
      stopReason: Schema.String
    })
  }),
  Schema.Struct({ error: Schema.Union([RunError, CatalogError]) })
])
export type Outcome = typeof Outcome.Type

export const outcomeText = (outcome: Outcome): string => JSON.stringify(Schema.encodeSync(Outcome)(outcome))

/** A blocked run cannot go on with the agents as they are now. It is tried again when a runner starts. */
export type State = "running" | "blocked" | "completed" | "failed" | "cancelled"

export const hasEnded = (state: State): boolean => state !== "running" && state !== "blocked"

export interface Row {
  readonly runId: string
  /** Keys the workflow, so that a pruned run's id can be used again. */
  readonly execution: string
  readonly agentId: string
  readonly state: State
  /** Counts the attempts. Only the latest may write, and its number names the signal that wakes the run. */
  readonly epoch: number
  /** Whether something has been stored for the run that no attempt has seen. */
  readonly due: number
  readonly cancelling: number
  readonly createdAt: number
}

export const readJson = <A>(
  schema: Schema.Codec<A, unknown>,
  runId: string,
  text: string | null
): Effect.Effect<A, DurableError> =>
  Effect.mapError(Schema.decodeUnknownEffect(Schema.fromJsonString(schema))(text), ({ message }) =>
    durableError(new Damaged({ runId, detail: message }))
  )

const StoredEvent = Schema.Union([AgentEvent, Schema.declare(isLaterEvent)])

/** Gives nothing for a kind of event that a later release has added, as happens while a deploy is under way. */
export const readEvent = (runId: string, text: string): Effect.Effect<AgentEvent | undefined, DurableError> =>
  Effect.map(readJson(StoredEvent, runId, text), (event) => (isLaterEvent(event) ? undefined : event))

/** Runs a statement for each few hundred of `rows`, since a database limits the parameters of one. None for no rows. */
export const inChunks = <A, B, E>(
  rows: ReadonlyArray<A>,
  statement: (rows: NonEmptyArray<A>) => Effect.Effect<ReadonlyArray<B>, E>
): Effect.Effect<ReadonlyArray<B>, E> => Effect.map(Effect.forEach(chunksOf(rows, 500), statement), (all) => all.flat())
