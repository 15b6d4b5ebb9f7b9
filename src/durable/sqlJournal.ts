/**
 * A run's journal in a database: each step is a workflow activity, and the rest is in our own tables.
 */
import { randomUUID } from "node:crypto"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Schema from "effect/Schema"
import * as Semaphore from "effect/Semaphore"
import type { SqlError } from "effect/sql/SqlError"
import * as Activity from "effect/workflow/Activity"
import { WorkflowEngine, WorkflowInstance } from "effect/workflow/WorkflowEngine"
import { digest } from "../call/key.ts"
import { Entry, type Journal } from "../journal/records.ts"
import { Answer, type InputRequest } from "../message/inputRequest.ts"
import { type DurableError, durableError, Unavailable } from "./DurableError.ts"
import { readJson, type Row } from "./records.ts"
import { retryWhileDown, type Store } from "./store.ts"

interface SqlJournal extends Journal {
  /**
   * Fails when the attempt cannot go on: the engine has handed the run over, or the journal is damaged. The branch
   * that found out only stands still, since the loop would take any failure of it for a result.
   */
  readonly lost: Effect.Effect<never, DurableError>
  /** Writes, in order, what cancelled calls have left, since they do not wait for the database. Each event does so too. */
  readonly flush: Effect.Effect<void>
}

export const sqlJournal = Effect.fnUntraced(function* (
  store: Store,
  { attempt, runId }: Row,
  isEnding: boolean
): Effect.fn.Return<SqlJournal, DurableError, WorkflowEngine | WorkflowInstance> {
  const { sql } = store
  const [engine, instance] = [yield* WorkflowEngine, yield* WorkflowInstance]
  const stored = yield* retryWhileDown(
    sql<{ name: string; value: string }>`select name, value from troupe_notes where run_id = ${runId}`
  )
  const notes = new Map(stored.map(({ name, value }) => [name, value]))
  const events = yield* retryWhileDown(sql<{ id: string }>`select id from troupe_events where run_id = ${runId}`)
  const seen = new Set(events.map(({ id }) => id))
  const turn = Semaphore.makeUnsafe(1)
  const lost = Deferred.makeUnsafe<never, DurableError>()

  const orEndAttempt = <A>(effect: Effect.Effect<A, DurableError>): Effect.Effect<A> =>
    Effect.catchCause(effect, (cause) => Effect.andThen(Deferred.failCause(lost, cause), Effect.never))

  // A runner that has lost the run without knowing it yet must not claim a call that the new owner will make.
  const isOwner = sql`exists (select 1 from troupe_runs where run_id = ${runId} and attempt = ${attempt})`
  const write = (statement: Effect.Effect<ReadonlyArray<unknown>, SqlError>): Effect.Effect<void> =>
    orEndAttempt(
      Effect.flatMap(retryWhileDown(statement), (written) =>
        written.length > 0
          ? Effect.void
          : durableError(new Unavailable({ detail: `another runner has taken over the run "${runId}"` }))
      )
    )

  const unwritten = new Set<Effect.Effect<unknown>>()
  const flush = turn.withPermit(
    Effect.suspend(() =>
      Effect.forEach([...unwritten], (next) => Effect.map(next, () => unwritten.delete(next)), { discard: true })
    )
  )

  const answerOf = ({ id }: InputRequest): Effect.Effect<Answer | undefined, DurableError | SqlError> =>
    Effect.flatMap(
      sql<{
        answer: string
      }>`select answer from troupe_requests where run_id = ${runId} and id = ${id} and answer is not null`,
      ([row]) => (row ? readJson(Answer, runId, row.answer) : Effect.succeed(undefined))
    )

  return {
    isEmpty: attempt === 1,
    isEnding,
    outlivesInterrupts: true,
    lost: Deferred.await(lost),

    // The activity only waits for the entry. The work stays in the caller's fiber, which can so cancel and await it.
    once: (name, work) =>
      Effect.suspend(() => {
        const [wanted, made] = [Deferred.makeUnsafe<void>(), Deferred.makeUnsafe<string>()]
        const activity = Activity.make({
          name: digest(name),
          success: Schema.String,
          execute: Effect.andThen(Deferred.succeed(wanted, undefined), Deferred.await(made))
        }).pipe(
          Effect.provideService(WorkflowEngine, engine),
          Effect.provideService(WorkflowInstance, instance),
          Effect.withTracerEnabled(false),
          // The engine hands a run over by interrupting the fiber that asks, which only another fiber can catch.
          Effect.forkChild({ startImmediately: true }),
          Effect.flatMap(Fiber.join)
        )
        const perform = Deferred.await(wanted).pipe(
          Effect.andThen(work),
          Effect.flatMap((entry) => Deferred.succeed(made, JSON.stringify(entry))),
          Effect.andThen(Effect.never)
        )
        return Effect.raceFirst(orEndAttempt(Effect.flatMap(activity, (json) => readJson(Entry, runId, json))), perform)
      }),

    get: (name) =>
      Effect.suspend(() => {
        const json = notes.get(name)
        return json === undefined ? Effect.succeed(undefined) : orEndAttempt(readJson(Schema.Json, runId, json))
      }),

    set: (name, value) =>
      Effect.suspend(() => {
        const json = JSON.stringify(value)
        if (notes.get(name) === json) return Effect.void
        const upsert = sql`
          insert into troupe_notes (run_id, name, value) select ${runId}, ${name}, ${json} where ${isOwner}
          on conflict (run_id, name) do update set value = excluded.value returning name`
        return Effect.map(write(upsert), () => void notes.set(name, json))
      }),

    answerTo: (request) => orEndAttempt(retryWhileDown(answerOf(request))),

    awaitAnswer: (request) =>
      write(sql`
        insert into troupe_requests (run_id, id, position, request)
        select ${runId}, ${request.id}, cast(${seen.size} as integer), ${JSON.stringify(request)} where ${isOwner}
        on conflict (run_id, id) do update set request = excluded.request returning id`).pipe(
        Effect.as(orEndAttempt(store.until("state", runId, answerOf(request))))
      ),

    withdraw: ({ id }) =>
      Effect.sync(() => {
        const open = sql`run_id = ${runId} and id = ${id} and answer is null`
        unwritten.add(orEndAttempt(retryWhileDown(sql`delete from troupe_requests where ${open} and ${isOwner}`)))
      }),

    hasRecorded: (id) => seen.has(id),
    flush,

    record: (event, id = randomUUID()) =>
      Effect.suspend(() => {
        if (seen.has(id)) return Effect.succeed(false)
        // An insert that is repeated after a lost acknowledgement lands on the same position.
        const insert = sql`
          insert into troupe_events (run_id, position, id, event)
          select ${runId}, cast(${seen.size} as integer), ${id}, ${JSON.stringify(event)} where ${isOwner}
          on conflict (run_id, position) do update set id = excluded.id, event = excluded.event returning id`
        unwritten.add(Effect.andThen(write(insert), store.changed("events", runId)))
        seen.add(id)
        return Effect.as(flush, true)
      })
  }
})
