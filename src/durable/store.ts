/**
 * The queries on runs. Each change to a run wakes those in this process who wait on it; others find it by polling.
 */
import * as Clock from "effect/Clock"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import type { SqlClient } from "effect/sql/SqlClient"
import { isSqlError, type SqlError } from "effect/sql/SqlError"
import type { Fragment } from "effect/sql/Statement"
import { InputRequest } from "../call/inputRequest.ts"
import { type DurableError, refusal } from "./DurableError.ts"
import { Order, Outcome, readJson, type Row, type State } from "./records.ts"

type Query<A> = Effect.Effect<A, SqlError | DurableError>

const whileUnreachable = Schedule.min([Schedule.exponential("50 millis"), Schedule.spaced("2 seconds")]).pipe(
  Schedule.setInputType<SqlError | DurableError>(),
  Schedule.while(({ input }) => isSqlError(input)),
  Schedule.tap(({ attempt, input }) =>
    attempt % 10 === 1 ? Effect.logWarning(`A durable run is waiting for its database: ${input.message}`) : Effect.void
  )
)

/** Waits for the database for as long as it takes. */
export const persistently = <A>(query: Query<A>): Effect.Effect<A, DurableError> =>
  Effect.catch(Effect.retry(query, whileUnreachable), (error) => (isSqlError(error) ? Effect.die(error) : error))

export class Store {
  readonly sql: SqlClient
  private readonly pollInterval: Duration.Input
  private readonly watchers = new Map<string, Set<Latch.Latch>>()

  constructor(sql: SqlClient, pollInterval: Duration.Input) {
    this.sql = sql
    this.pollInterval = pollInterval
  }

  /** A topic is a run's state, or its events. */
  changed(topic: "state" | "events", runId: string): Effect.Effect<void> {
    return Effect.sync(() => this.watchers.get(`${topic} ${runId}`)?.forEach((latch) => latch.openUnsafe()))
  }

  /** Looks again after each change until `look` finds something. */
  until<A>(topic: "state" | "events", runId: string, look: Query<A | undefined>): Effect.Effect<A, DurableError> {
    const { pollInterval, watchers } = this
    const key = `${topic} ${runId}`
    return Effect.acquireUseRelease(
      Effect.sync(() => {
        const latch = Latch.makeUnsafe(false)
        watchers.set(key, (watchers.get(key) ?? new Set()).add(latch))
        return latch
      }),
      Effect.fnUntraced(function* (latch) {
        while (true) {
          latch.closeUnsafe()
          const found = yield* persistently(look)
          if (found !== undefined) return found
          yield* Effect.timeoutOption(latch.await, pollInterval)
        }
      }),
      (latch) =>
        Effect.sync(() => watchers.get(key)?.delete(latch) && watchers.get(key)?.size === 0 && watchers.delete(key))
    )
  }

  rows(where: Fragment): Query<ReadonlyArray<Row>> {
    return this.sql<Row>`
      select run_id as "runId", execution, agent_id as "agentId", state, attempt, due, cancelling,
        created_at as "createdAt", updated_at as "updatedAt"
      from troupe_runs where ${where}`
  }

  row(runId: string): Query<Row> {
    return Effect.flatMap(this.rows(this.sql`run_id = ${runId}`), ([row]) =>
      row ? Effect.succeed(row) : refusal("UnknownRun", `There is no durable run ${JSON.stringify(runId)}`)
    )
  }

  private column<A>(runId: string, name: "request" | "outcome", schema: Schema.Codec<A, unknown>): Query<A> {
    const { sql } = this
    return Effect.flatMap(
      sql<{ json: string | null }>`select ${sql(name)} as json from troupe_runs where run_id = ${runId}`,
      ([row]) => readJson(schema, runId, row?.json ?? null)
    )
  }

  order(runId: string): Query<Order> {
    return this.column(runId, "request", Order)
  }

  outcome(runId: string): Query<Outcome> {
    return this.column(runId, "outcome", Outcome)
  }

  pending(runId: string): Query<Array<InputRequest>> {
    return Effect.flatMap(
      this.sql<{
        request: string
      }>`select request from troupe_requests where run_id = ${runId} and answer is null order by position`,
      Effect.forEach(({ request }) => readJson(InputRequest, runId, request))
    )
  }

  /** Does nothing if the id is taken. */
  create({ agentId, execution, runId }: Pick<Row, "agentId" | "execution" | "runId">, order: Order): Query<unknown> {
    return Effect.flatMap(
      Clock.currentTimeMillis,
      (now) => this.sql`
      insert into troupe_runs (run_id, execution, agent_id, request, state, attempt, due, cancelling, created_at, updated_at)
      values (${runId}, ${execution}, ${agentId}, ${JSON.stringify(order)}, 'running', 0, 1, 0, ${now}, ${now})
      on conflict do nothing`
    )
  }

  /** Starts the next attempt, unless the run has ended or is gone. */
  begin(execution: string, runId: string): Query<Row | undefined> {
    const { sql } = this
    const open = sql`run_id = ${runId} and execution = ${execution} and state in ('running', 'blocked')`
    return sql.withTransaction(
      Effect.andThen(
        sql`update troupe_runs set attempt = attempt + 1, due = 0, state = 'running', outcome = null where ${open}`,
        Effect.map(this.rows(open), ([row]) => row)
      )
    )
  }

  settle({ attempt, runId }: Row, state: State, outcome: Outcome): Query<void> {
    const json = JSON.stringify(Schema.encodeSync(Outcome)(outcome))
    return Effect.flatMap(
      Clock.currentTimeMillis,
      (now) => this.sql`
      update troupe_runs set state = ${state}, outcome = ${json}, updated_at = ${now}
      where run_id = ${runId} and attempt = ${attempt}`
    ).pipe(Effect.andThen(this.changed("state", runId)), Effect.andThen(this.changed("events", runId)))
  }

  remove(runId: string): Query<void> {
    const { sql } = this
    const tables = ["troupe_events", "troupe_notes", "troupe_requests", "troupe_runs"]
    return sql.withTransaction(
      Effect.forEach(tables, (table) => sql`delete from ${sql(table)} where run_id = ${runId}`, { discard: true })
    )
  }
}
