/**
 * The state of a suspended run: a journal in memory, and the JSON that a user stores.
 */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import type { Options } from "../call/frame.ts"
import { digest } from "../call/key.ts"
import { isCredential } from "../call/options.ts"
import { CannotResume } from "../errors/RunError.ts"
import { Answer, InputRequest } from "../message/inputRequest.ts"
import { Message, Usage } from "../message/Message.ts"
import { toJson } from "../schema/json.ts"
import { Entry, type Journal } from "./records.ts"

const version = 1

/** The options that stay with a run. */
export const Limits = Schema.Struct({
  tokenBudget: Schema.optionalKey(Schema.Finite),
  maxDepth: Schema.optionalKey(Schema.Finite),
  concurrency: Schema.optionalKey(Schema.Finite),
  stageId: Schema.optionalKey(Schema.String),
  metadata: Schema.optionalKey(Schema.Record(Schema.String, Schema.String))
})

export const limitsOf = ({
  concurrency,
  maxDepth,
  metadata = {},
  stageId,
  tokenBudget
}: Pick<Options, keyof typeof Limits.Type>): typeof Limits.Type => {
  const finite = (limit: number | undefined): number | undefined => limit && Math.min(limit, Number.MAX_SAFE_INTEGER)
  const kept = Object.fromEntries(Object.entries(metadata).filter(([key]) => !isCredential(key)))
  const limits = { tokenBudget: finite(tokenBudget), maxDepth: finite(maxDepth), concurrency: finite(concurrency) }
  return Schema.decodeUnknownSync(Limits)(toJson({ ...limits, stageId, metadata: kept }))
}

const State = Schema.Struct({
  runId: Schema.String,
  agentId: Schema.String,
  input: Schema.Json,
  /** The conversation before the run. */
  history: Schema.Array(Message),
  /** A digest of the conversation as the run left it. */
  left: Schema.String,
  limits: Limits,
  /** In milliseconds, for each stretch of work between waits. */
  timeout: Schema.optionalKey(Schema.Finite),
  spent: Usage,
  /** A context may hold secrets, so only the fact that there was one is kept. */
  hadContext: Schema.Boolean,
  steps: Schema.Record(Schema.String, Entry),
  notes: Schema.Record(Schema.String, Schema.Json),
  events: Schema.Array(Schema.String),
  answers: Schema.Record(Schema.String, Answer),
  pending: Schema.Array(InputRequest)
})
export type State = typeof State.Type

export const seal = (state: State): Schema.Json => {
  const run = toJson(state)
  return { version, checksum: digest(run), run }
}

/** Reads what `seal` gave, as JSON or as its text. */
export const unseal = (stored: unknown): Result.Result<State, CannotResume> =>
  Result.gen(function* () {
    const damaged = (why: string): CannotResume => new CannotResume({ detail: `its state is damaged (${why})` })
    const sealed: unknown = Predicate.isString(stored)
      ? yield* Result.try({ try: () => JSON.parse(stored), catch: () => damaged("it is not JSON") })
      : stored
    if (!Predicate.isObject(sealed) || !Predicate.isNumber(sealed.version)) {
      return yield* Result.fail(damaged("it has no version; pass the `state` of the `Suspended` reason"))
    }
    if (sealed.version > version) {
      const detail = `its state has format ${sealed.version}, and this release reads up to ${version}; upgrade effect-troupe`
      return yield* Result.fail(new CannotResume({ detail }))
    }
    if (sealed.version !== version || sealed.checksum !== digest(sealed.run ?? null))
      return yield* Result.fail(damaged("its checksum does not match"))
    return yield* Result.mapError(Schema.decodeUnknownResult(State)(sealed.run), ({ message }) => damaged(message))
  })

type Progress = Pick<State, "steps" | "notes" | "events">

/** A journal that starts from a state, and tells how far it has come. */
export const inMemory = (start: Progress & Pick<State, "answers">): Journal & { readonly progress: () => Progress } => {
  const steps = new Map(Object.entries(start.steps))
  const notes = new Map(Object.entries(start.notes))
  const answers = new Map(Object.entries(start.answers))
  const events = new Set(start.events)
  return {
    once: (name, work) =>
      Effect.suspend(() => {
        const entry = steps.get(name)
        return entry ? Effect.succeed(entry) : Effect.tap(work, (made) => Effect.sync(() => steps.set(name, made)))
      }),
    get: (name) => Effect.sync(() => notes.get(name)),
    set: (name, value) => Effect.sync(() => void notes.set(name, value)),
    answerTo: ({ id }) => Effect.sync(() => answers.get(id)),
    awaitAnswer: () => Effect.succeed(Effect.never),
    withdraw: () => Effect.void,
    record: (_, id) => Effect.sync(() => id === undefined || events.size < events.add(id).size),
    hasRecorded: (id) => events.has(id),
    isEmpty: steps.size === 0,
    isEnding: false,
    outlivesInterrupts: false,
    progress: () => ({ steps: Object.fromEntries(steps), notes: Object.fromEntries(notes), events: [...events] })
  }
}
