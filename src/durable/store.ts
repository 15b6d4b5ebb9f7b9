/**
 * The queries on runs. Each change to a run wakes those in this process who wait on it; others find it by polling.
 */
import * as Clock from "effect/Clock"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import type { Fragment } from "effect/sql/Statement"
import type { AgentEvent } from "../call/AgentEvent.ts"
import { Answer, InputRequest } from "../message/inputRequest.ts"
import {
  AlreadyAnswered,
  type DurableError,
  durableError,
  fromSqlError,
  UnknownRequest,
  UnknownRun
} from "./DurableError.ts"
import {
  hasEnded,
  isStorable,
  RunRequest,
  Outcome,
  outcomeText,
  readEvent,
  readJson,
  type Row,
  type State
} from "./records.ts"
import { journalTables } from "./tables.ts"

export type Query<A> = Effect.Effect<A, SqlError | DurableError>

/** The same statement would fail in the same way, however often it was sent. */
const isPermanent = ({ reason }: SqlError): boolean =>
  reason._tag === "SqlSyntaxError" || reason._tag === "ConstraintError" || reason._tag === "UniqueViolation"

/** How often a query may fail for no known reason while the database answers others. That takes about 10 seconds. */
const maxUnexplainedFailures = 10

/** The most that an integer column holds, on every database. */
const fitted = (count: number): number => Math.min(count, 2 ** 31 - 1)

const columns = `run_id as "runId", execution, agent_id as "agentId", state, epoch, due, cancelling, created_at as "createdAt"`

const isOpen = "state in ('running', 'blocked')"

export class Store {
  readonly sql: SqlClient
  private readonly pollInterval: Duration.Input
  private readonly watchers = new Map<string, Set<Latch.Latch>>()

  constructor(sql: SqlClient, pollInterval: Duration.Input) {
    this.sql = sql
    this.pollInterval = pollInterval
  }

  /**
   * Waits for the database for as long as it is down or locked. An error that waiting cannot mend is `Unavailable`.
   * Drivers class many errors as unknown, a server's shutdown among them, so for those a second query tells which it is.
   */
  retryWhileDown<A>(query: Query<A>): Effect.Effect<A, DurableError> {
    const from = (failures: number, unexplained: number): Effect.Effect<A, DurableError> =>
      Effect.catchTag(
        query,
        "SqlError",
        Effect.fnUntraced({ self: this }, function* (error: SqlError) {
          if (isPermanent(error) || unexplained === maxUnexplainedFailures) return yield* fromSqlError(error)
          const isUp = !error.isRetryable && (yield* Effect.isSuccess(this.sql`select 1`))
          if (failures % 10 === 0)
            yield* Effect.logWarning(`A durable run is waiting for its database: ${error.message}`)
          yield* Effect.sleep(Math.min(50 * 2 ** failures, 2000))
          return yield* from(failures + 1, isUp ? unexplained + 1 : 0)
        })
      )
    return from(0, 0)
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
      Effect.fnUntraced({ self: this }, function* (latch: Latch.Latch) {
        while (true) {
          latch.closeUnsafe()
          const found = yield* this.retryWhileDown(look)
          if (found !== undefined) return found
          yield* Effect.timeoutOption(latch.await, pollInterval)
        }
      }),
      (latch) =>
        Effect.sync(() => watchers.get(key)?.delete(latch) && watchers.get(key)?.size === 0 && watchers.delete(key))
    )
  }

  private rows(where: Fragment): Query<ReadonlyArray<Row>> {
    const { sql } = this
    return sql<Row>`select ${sql.literal(columns)} from troupe_runs where ${where}`
  }

  /** A run's row and one of its JSON columns, as they were at one moment. */
  private find(runId: string, column: "request" | "outcome" | "null"): Query<Row & { readonly json: string | null }> {
    const { sql } = this
    const found = isStorable(runId)
      ? sql<Row & { json: string | null }>`
          select ${sql.literal(`${columns}, ${column} as json`)} from troupe_runs where run_id = ${runId}`
      : Effect.succeed([])
    return Effect.flatMap(found, ([row]) =>
      row ? Effect.succeed(row) : durableError(new UnknownRun({ runId: String(runId) }))
    )
  }

  row(runId: string): Query<Row> {
    return this.find(runId, "null")
  }

  request(runId: string): Query<RunRequest> {
    return Effect.flatMap(this.find(runId, "request"), ({ json }) => readJson(RunRequest, runId, json))
  }

  /** A run has an outcome unless it is running. A blocked one loses it when it is tried again. */
  currentStatus(runId: string): Query<{ readonly row: Row; readonly outcome?: Outcome }> {
    return Effect.flatMap(this.find(runId, "outcome"), (row) =>
      row.state === "running"
        ? Effect.succeed({ row })
        : Effect.map(readJson(Outcome, runId, row.json), (outcome) => ({ row, outcome }))
    )
  }

  /** Newest first. A run that has open requests counts as `"waiting"`, and not as `"running"`. */
  list(status: State | "waiting" | undefined, limit: number, offset: number): Query<ReadonlyArray<Row>> {
    const { sql } = this
    const asks = sql`exists (select 1 from troupe_requests q where q.run_id = troupe_runs.run_id and q.answer is null)`
    const where =
      status === undefined
        ? sql`1 = 1`
        : sql`(case when state = 'running' and ${asks} then 'waiting' else state end) = ${status}`
    return this.rows(sql`${where} order by created_at desc, run_id limit ${fitted(limit)} offset ${fitted(offset)}`)
  }

  /** The open runs for which something has been stored that no attempt has seen. */
  due(): Query<ReadonlyArray<Row>> {
    return this.rows(this.sql`due = 1 and ${this.sql.literal(isOpen)}`)
  }

  endedBy(time: number): Query<ReadonlyArray<Row>> {
    return this.rows(this.sql`not ${this.sql.literal(isOpen)} and updated_at <= ${Math.max(time, -1)}`)
  }

  /** The next events from `offset`, with a gap for each that this release does not know. */
  events(runId: string, offset: number): Query<Array<AgentEvent | undefined>> {
    return Effect.flatMap(
      this.sql<{ event: string }>`
        select event from troupe_events where run_id = ${runId} and position >= ${fitted(offset)} order by position limit 256`,
      Effect.forEach(({ event }) => readEvent(runId, event))
    )
  }

  pending(runId: string): Query<Array<InputRequest>> {
    return Effect.flatMap(
      this.sql<{
        request: string
      }>`select request from troupe_requests where run_id = ${runId} and answer is null order by position`,
      Effect.forEach(({ request }) => readJson(InputRequest, runId, request))
    )
  }

  answers(runId: string): Query<Array<readonly [requestId: string, Answer]>> {
    return Effect.flatMap(
      this.sql<{ id: string; answer: string }>`
        select id, answer from troupe_requests where run_id = ${runId} and answer is not null`,
      Effect.forEach(({ answer, id }) => Effect.map(readJson(Answer, runId, answer), (given) => [id, given] as const))
    )
  }

  /** Does nothing if the id is taken. */
  create(
    { agentId, execution, runId }: Pick<Row, "agentId" | "execution" | "runId">,
    request: RunRequest
  ): Query<unknown> {
    return Effect.flatMap(
      Clock.currentTimeMillis,
      (now) => this.sql`
      insert into troupe_runs (run_id, execution, agent_id, request, state, epoch, due, cancelling, created_at, updated_at)
      values (${runId}, ${execution}, ${agentId}, ${JSON.stringify(request)}, 'running', 0, 1, 0, ${now}, ${now})
      on conflict do nothing`
    )
  }

  /** Begins the next epoch, which fences out the attempt before, unless the run has ended or is gone. */
  begin({ execution, runId }: Pick<Row, "execution" | "runId">): Query<Row | undefined> {
    const { sql } = this
    const begun = sql<Row>`
      update troupe_runs set epoch = epoch + 1, due = 0, state = 'running', outcome = null
      where run_id = ${runId} and execution = ${execution} and ${sql.literal(isOpen)} returning ${sql.literal(columns)}`
    return Effect.map(begun, ([row]) => row)
  }

  /** PostgreSQL holds a row's lock to the end of the transaction. SQLite's transactions hold the whole file. */
  private lock(mode: "share" | "update"): Fragment {
    return this.sql.literal(this.sql.onDialectOrElse({ pg: () => `for ${mode}`, orElse: () => "" }))
  }

  /** A run's row, which nobody else can lock or change until the transaction ends. */
  lockedRow(runId: string): Query<Row> {
    const rows = isStorable(runId) ? this.rows(this.sql`run_id = ${runId} ${this.lock("update")}`) : Effect.succeed([])
    return Effect.flatMap(rows, ([row]) =>
      row ? Effect.succeed(row) : durableError(new UnknownRun({ runId: String(runId) }))
    )
  }

  /** Whether the run is still in this row's epoch. If it is, no other can begin until the transaction ends. */
  holdsRun({ epoch, execution, runId }: Row): Query<boolean> {
    const held = this.sql`
      select 1 from troupe_runs where run_id = ${runId} and execution = ${execution} and epoch = ${epoch} ${this.lock("share")}`
    return Effect.map(held, (rows) => rows.length > 0)
  }

  /** Keeps the first answer to an open request. */
  answer(runId: string, requestId: string, answer: Answer): Query<void> {
    const { sql } = this
    const request = isStorable(requestId) ? sql`run_id = ${runId} and id = ${requestId}` : sql`1 = 0`
    const keep = Effect.gen({ self: this }, function* () {
      // An attempt locks the run before its requests. In the other order, the two could deadlock.
      if (isStorable(runId)) yield* sql`select 1 from troupe_runs where run_id = ${runId} ${this.lock("update")}`
      const { cancelling, state } = yield* this.row(runId)
      const isWaiting = !hasEnded(state) && !cancelling
      const kept = isWaiting
        ? yield* sql`update troupe_requests set answer = ${JSON.stringify(answer)} where ${request} and answer is null returning id`
        : []
      if (kept.length > 0) return yield* Effect.asVoid(sql`update troupe_runs set due = 1 where run_id = ${runId}`)
      const [answered] = yield* sql`select id from troupe_requests where ${request} and answer is not null`
      if (answered) return yield* durableError(new AlreadyAnswered({ runId, requestId }))
      const pending = isWaiting ? (yield* this.pending(runId)).map(({ id }) => id) : []
      return yield* durableError(new UnknownRequest({ runId, requestId: String(requestId), pending }))
    })
    return sql.withTransaction(keep)
  }

  /** Does nothing to a run that has ended. */
  markCancelling({ runId }: Row): Query<unknown> {
    const { sql } = this
    return sql`update troupe_runs set cancelling = 1, due = 1 where run_id = ${runId} and ${sql.literal(isOpen)}`
  }

  unblockAll(): Query<unknown> {
    return this.sql`update troupe_runs set state = 'running', outcome = null, due = 1 where state = 'blocked'`
  }

  /** Stores an attempt's outcome, and drops the open requests of a run that has ended. False if it was taken over. */
  settle({ epoch, execution, runId }: Row, state: State, outcome: Outcome): Query<boolean> {
    const { sql } = this
    const json = outcomeText(outcome)
    const settle = Effect.gen(function* () {
      const settled = yield* sql`
        update troupe_runs set state = ${state}, outcome = ${json}, updated_at = ${yield* Clock.currentTimeMillis}
        where run_id = ${runId} and execution = ${execution} and epoch = ${epoch} returning run_id`
      if (settled.length === 0) return false
      if (hasEnded(state)) yield* sql`delete from troupe_requests where run_id = ${runId} and answer is null`
      return true
    })
    return sql
      .withTransaction(settle)
      .pipe(Effect.tap(this.changed("state", runId)), Effect.tap(this.changed("events", runId)))
  }

  /** Does nothing if another prune was first, since the id may be a new run's by now. */
  remove({ execution, runId }: Row): Query<void> {
    const { sql } = this
    const remove = Effect.gen(function* () {
      const gone =
        yield* sql`delete from troupe_runs where run_id = ${runId} and execution = ${execution} returning run_id`
      if (gone.length === 0) return
      for (const table of journalTables) {
        yield* sql`delete from ${sql(table)} where run_id = ${runId}`
      }
    })
    return sql.withTransaction(remove)
  }
}
