/**
 * Our tables, beside those of effect/cluster, which hold the finished steps. They are the same on SQLite and PostgreSQL.
 */
import * as Effect from "effect/Effect"
import { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { type DurableError, durableError, NewerFormat } from "./DurableError.ts"

/** Covers these tables, the JSON in them, and the names and entries of a run's activities. */
const format = 1

/**
 * Names the engine's tables and locks on a shared database. With Effect's default, the runners of an application's own
 * cluster would be given our shards, and ours theirs.
 */
export const tablePrefix = "troupe_engine"

const tables = [
  `troupe_format (version integer primary key)`,
  `troupe_runs (
    run_id text primary key, execution text not null, agent_id text not null, request text not null, state text not null,
    outcome text, attempt integer not null, due integer not null, cancelling integer not null,
    created_at double precision not null, updated_at double precision not null
  )`,
  `troupe_notes (run_id text not null, name text not null, value text not null, primary key (run_id, name))`,
  `troupe_requests (
    run_id text not null, id text not null, position integer not null, request text not null, answer text,
    primary key (run_id, id)
  )`,
  `troupe_events (
    run_id text not null, position integer not null, id text not null, event text not null, primary key (run_id, position)
  )`
]

/** Creates the tables in a new database, and refuses a newer one before anything has been written to it. */
export const prepareTables: Effect.Effect<void, DurableError | SqlError, SqlClient> = Effect.gen(function* () {
  const sql = yield* SqlClient
  const prepare = Effect.gen(function* () {
    // Runners that start together would otherwise collide in `create table`.
    yield* sql.onDialectOrElse({
      pg: () => sql`select 1 from pg_advisory_xact_lock(1953656693)`,
      orElse: () => Effect.void
    })
    for (const table of tables) yield* sql.unsafe(`create table if not exists ${table}`)
    const [found] = yield* sql<{ version: number }>`select version from troupe_format order by version desc`
    if (found === undefined) {
      yield* sql`create index troupe_runs_due on troupe_runs (state) where due = 1`
      yield* sql`insert into troupe_format (version) values (${format})`
    } else if (found.version > format) {
      yield* durableError(new NewerFormat({ format: found.version, supported: format }))
    }
  })
  yield* sql.withTransaction(prepare)
})
