/**
 * Our tables, which hold all that is known of a run. They are the same on SQLite and PostgreSQL. The tables of
 * effect/cluster, beside them, only say where a run is placed and when it is to wake.
 */
import * as Effect from "effect/Effect"
import { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { type DurableError, durableError, NewerFormat } from "./DurableError.ts"
import { importFormat1 } from "./importFormat1.ts"

/** Covers these tables and the JSON in them. */
const format = 2

/**
 * Names the engine's tables and locks on a shared database. With Effect's default, the runners of an application's own
 * cluster would be given our shards, and ours theirs.
 */
export const tablePrefix = "troupe_engine"

const runs = `troupe_runs (
  run_id text primary key, execution text not null, agent_id text not null, request text not null, state text not null,
  outcome text, epoch integer not null, due integer not null, cancelling integer not null,
  created_at double precision not null, updated_at double precision not null
)`

/** The columns of the tables that hold a run's journal. */
const journal = {
  troupe_steps: `run_id text not null, key text not null, state text not null, signature text not null, result text,
    usage text, remote text, finish_order integer, epoch integer not null, primary key (run_id, key)`,
  troupe_notes: "run_id text not null, name text not null, value text not null, primary key (run_id, name)",
  troupe_requests: `run_id text not null, id text not null, position integer not null, request text not null,
    answer text, primary key (run_id, id)`,
  troupe_messages:
    "run_id text not null, position integer not null, message text not null, primary key (run_id, position)",
  troupe_inbox: "run_id text not null, position integer not null, parts text not null, primary key (run_id, position)",
  troupe_events: `run_id text not null, position integer not null, id text not null, event text not null,
    primary key (run_id, position)`
}

export const journalTables: ReadonlyArray<string> = Object.keys(journal)

/** Creates the tables in a new database, upgrades an older one, and refuses a newer one. A failure changes nothing. */
export const prepareTables: Effect.Effect<void, DurableError | SqlError, SqlClient> = Effect.gen(function* () {
  const sql = yield* SqlClient
  const isPostgres = sql.onDialectOrElse({ pg: () => true, orElse: () => false })
  const prepare = Effect.gen(function* () {
    // Runners that start together would otherwise collide in `create table`.
    if (isPostgres) yield* sql`select 1 from pg_advisory_xact_lock(1953656693)`
    yield* sql`create table if not exists troupe_format (version integer primary key)`
    const [found] = yield* sql<{ version: number }>`select version from troupe_format order by version desc`
    if (found?.version === format) return
    if (found !== undefined && found.version > format) {
      return yield* durableError(new NewerFormat({ format: found.version, supported: format }))
    }

    for (const table of [runs, ...Object.entries(journal).map(([name, columns]) => `${name} (${columns})`)]) {
      yield* sql.unsafe(`create table if not exists ${table}`)
    }
    if (found === undefined) yield* sql`create index troupe_runs_due on troupe_runs (state) where due = 1`
    else yield* importFormat1(sql, isPostgres ? tablePrefix : "cluster")
    yield* sql`delete from troupe_format`
    yield* sql`insert into troupe_format (version) values (${format})`
  })
  yield* sql.withTransaction(prepare)
})
