import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Durable } from "effect-troupe/durable"
import { commandSuite, inProcess } from "../operating/commands.ts"
import { rowsOf } from "../operating/kit.ts"
import { operatingSuite } from "../operating/suite.ts"
import { onPostgres } from "./site.ts"

operatingSuite(onPostgres)
commandSuite(onPostgres)

it.live("refuses a client a database that no runner of this format has prepared, and creates nothing", () =>
  Effect.gen(function* () {
    const site = yield* onPostgres
    const refusal = Effect.flip(Effect.provide(Durable.list(), site.client))
    const tables = rowsOf(site, "select tablename from pg_tables where schemaname = 'public'")

    expect(String(yield* refusal)).toMatch(/"test_\w+" cannot be opened: it holds no durable runs/)
    expect(yield* tables).toEqual([])
    yield* rowsOf(site, "create table troupe_format as select 1 as version")
    expect(String(yield* refusal)).toContain("it has format 1")
    yield* rowsOf(site, "update troupe_format set version = 3")
    expect(String(yield* refusal)).toContain("has format 3")
    expect(yield* tables).toHaveLength(1)
  })
)

it.live("says that --db has the wrong password or database, and repeats no password", () =>
  Effect.gen(function* () {
    const url = new URL("missing", (yield* onPostgres).db)
    const refusal = Effect.suspend(() => inProcess("runs", "list", "--db", url.href))
    expect((yield* refusal).failure).toContain('database "missing" does not exist')

    url.password = "hunter2"
    const { failure } = yield* refusal
    expect(failure).toContain("password authentication failed")
    expect(failure).not.toContain("hunter2")
  })
)
