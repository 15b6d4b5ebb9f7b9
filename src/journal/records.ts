/**
 * What a journal knows of one run. An attempt at the run holds all of it in memory, and tells a `RecordStore` of each
 * change. The records are stored, so their form never changes without a new format version.
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { AgentEvent } from "../call/AgentEvent.ts"
import { StoredTask } from "../call/journal.ts"
import * as Key from "../call/key.ts"
import type { Answer, InputRequest } from "../message/inputRequest.ts"
import { addUsage, noUsage, Usage } from "../message/usage.ts"

export const StepResult = Schema.Struct({
  ok: Schema.Boolean,
  /** The result or the error, encoded by the step's codec. */
  value: Schema.Json,
  /** Milliseconds since the epoch. Only the steps that need them have these two. */
  startedAt: Schema.optionalKey(Schema.Finite),
  endedAt: Schema.optionalKey(Schema.Finite)
})
export type StepResult = typeof StepResult.Type

export const StepRecord = Schema.Struct({
  /** A call that is `started` may be acting. One that is `waiting` has stopped at a request, and may run again. */
  state: Schema.Literals(["started", "waiting", "done"]),
  /** A digest of what the step is. */
  signature: Schema.String,
  /** A sub-agent that is done has none, since a replay goes over its own steps. */
  result: Schema.optionalKey(StepResult),
  /** What the step itself has spent, without the steps below it. */
  usage: Schema.optionalKey(Usage),
  remote: Schema.optionalKey(StoredTask),
  /** Its place among the run's steps, by when they finished. */
  order: Schema.optionalKey(Schema.Natural)
})
export type StepRecord = typeof StepRecord.Type

/** Where changes go. Each is only queued, and they are stored in order. `undefined` removes a record. */
export interface RecordStore {
  readonly step: (key: string, record: StepRecord) => void
  readonly note: (name: string, value: Schema.Json | undefined) => void
  readonly request: (id: string, request: InputRequest | undefined) => void
  /** `id` is given for the events that a replay could emit again. */
  readonly event: (event: AgentEvent, id: string | undefined) => Effect.Effect<void>
  /** Waits until all that is queued has been stored. If that cannot be, it waits until the attempt is ended. */
  readonly flush: Effect.Effect<void>
}

/** For a run that suspends: its state is made from the records in memory. */
export const noStore: RecordStore = {
  step: () => {},
  note: () => {},
  request: () => {},
  event: () => Effect.void,
  flush: Effect.void
}

export interface Stored {
  readonly steps: Iterable<readonly [key: string, StepRecord]>
  /** Small facts: the keys of hand-written calls, what was to be approved, held results, and what format 1 left. */
  readonly notes: Iterable<readonly [name: string, Schema.Json]>
  /** The requests that have no answer, oldest first. */
  readonly pending: ReadonlyArray<InputRequest>
  readonly answers: Iterable<readonly [requestId: string, Answer]>
  readonly eventIds: Iterable<string>
}

export class Records {
  readonly steps: Map<string, StepRecord>
  readonly notes: Map<string, Schema.Json>
  readonly pending: Map<string, InputRequest>
  readonly answers: Map<string, Answer>
  /** The requests that were stored as pending and come with an answer, as those of a state that is resumed do. */
  readonly justAnswered: ReadonlySet<string>
  readonly eventIds: Set<string>
  readonly store: RecordStore
  private readonly listeners = new Map<string, (answer: Answer) => void>()
  /** For each call, the ids of the requests that have been pending inside it. */
  private readonly requestsByCall = new Map<string, Array<string>>()
  private usageByCall: Map<string, Usage> | undefined

  constructor({ answers, eventIds, notes, pending, steps }: Stored, store = noStore) {
    this.steps = new Map(steps)
    this.notes = new Map(notes)
    this.answers = new Map(answers)
    this.pending = new Map(pending.filter(({ id }) => !this.answers.has(id)).map((request) => [request.id, request]))
    this.justAnswered = new Set(pending.map(({ id }) => id).filter((id) => this.answers.has(id)))
    this.eventIds = new Set(eventIds)
    this.store = store
    for (const id of this.pending.keys()) this.index(id)
  }

  private index(requestId: string): void {
    for (const call of Key.callsAround(Key.ofRequest(requestId))) {
      const ids = this.requestsByCall.get(call)
      if (ids === undefined) this.requestsByCall.set(call, [requestId])
      else ids.push(requestId)
    }
  }

  /** A step that has no record yet is taken to have started. */
  updateStep(key: string, changes: Partial<StepRecord> & Pick<StepRecord, "signature">): void {
    const record: StepRecord = { state: "started", ...this.steps.get(key), ...changes }
    this.steps.set(key, record)
    this.store.step(key, record)
  }

  setNote(name: string, value: Schema.Json | undefined): void {
    if (this.notes.get(name) === value) return
    if (value === undefined) this.notes.delete(name)
    else this.notes.set(name, value)
    this.store.note(name, value)
  }

  /** Lists a request as pending, or updates its wording, unless it has been answered. */
  openRequest(request: InputRequest): void {
    if (this.answers.has(request.id) || this.pending.get(request.id)?.question === request.question) return
    if (!this.pending.has(request.id)) this.index(request.id)
    this.pending.set(request.id, request)
    this.store.request(request.id, request)
  }

  withdrawRequest(id: string): void {
    if (this.pending.delete(id)) this.store.request(id, undefined)
  }

  withdrawRequestsWithin(call: string): void {
    for (const id of this.requestsByCall.get(call) ?? []) this.withdrawRequest(id)
    this.requestsByCall.delete(call)
  }

  /** Calls `listener` if the answer comes during this attempt. The result removes the listener. */
  onAnswer(id: string, listener: (answer: Answer) => void): () => void {
    this.listeners.set(id, listener)
    return () => this.listeners.delete(id)
  }

  /** Takes in an answer that someone else has stored. */
  answer(id: string, answer: Answer): void {
    this.pending.delete(id)
    this.answers.set(id, answer)
    this.listeners.get(id)?.(answer)
  }

  /** All that the run has spent. */
  get usage(): Usage {
    return Array.from(this.steps.values(), ({ usage }) => usage).reduce<Usage>(
      (sum, usage) => (usage ? addUsage(sum, usage) : sum),
      noUsage
    )
  }

  /** What a call that ended in an earlier attempt had spent, with all that is below it. */
  usageOfCall(key: string): Usage {
    if (this.usageByCall === undefined) {
      const sums = (this.usageByCall = new Map<string, Usage>())
      for (const [step, { usage }] of this.steps) {
        if (usage === undefined) continue
        for (const call of new Set(Key.enclosingCalls(step))) sums.set(call, addUsage(sums.get(call) ?? noUsage, usage))
      }
    }
    return this.usageByCall.get(key) ?? noUsage
  }
}
