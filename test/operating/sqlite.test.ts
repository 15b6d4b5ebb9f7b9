import { copyFileSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Durable } from "effect-troupe/durable"
import Database from "libsql"
import { firstRequest, reaching, scratchFile } from "../durable/kit.ts"
import { clerkWith, liveRunner, onSqlite, refunding } from "./kit.ts"
import { operatingSuite } from "./suite.ts"

operatingSuite(onSqlite)

const filesBeside = (filename: string) =>
  Object.fromEntries(
    readdirSync(dirname(filename), { withFileTypes: true }).map((entry) => [
      entry.name,
      entry.isFile() ? readFileSync(join(entry.parentPath, entry.name), "latin1") : "a folder"
    ])
  )

it.live("leaves no text of a run that a client has deleted in the file or beside it", () =>
  Effect.gen(function* () {
    const [site, clerk] = [yield* onSqlite, clerkWith(refunding())]
    const onRunner = yield* liveRunner(site, clerk)
    const start = (text: string) => Effect.tap(Durable.start(clerk, text, { metadata: { text } }), firstRequest)
    const [secret] = yield* onRunner(Effect.all([start("hush-gone"), start("hush-kept")]))
    yield* Effect.provide(Durable.delete(secret), site.client)

    const stored = Object.values(filesBeside(site.db)).join()
    expect([stored.includes("hush-gone"), stored.includes("hush-kept")]).toEqual([false, true])
  })
)

it.live("blocks a run that a client starts if the one runner lacks its agent", () =>
  Effect.gen(function* () {
    const site = yield* onSqlite
    yield* liveRunner(site)
    const started = Durable.start(clerkWith(refunding()), "Go")
    const { error } = yield* Effect.flatMap(started, (runId) => reaching(runId, "blocked")).pipe(
      Effect.provide(site.client)
    )
    expect(error?.message).toContain("does not have the agent")
  })
)

it.live("finds a run of format 1 by its metadata", () =>
  Effect.gen(function* () {
    const site = yield* onSqlite
    const db = new Database(site.db)
    db.exec(readFileSync("test/fixtures/formats/journal/sqlite-1.sql", "utf8"))
    db.exec("update troupe_runs set request = json_set(request, '$.limits.metadata.user', run_id)")
    db.close()

    const found = yield* Effect.provide(Durable.list({ metadata: { user: "unseenAnswer" } }), site.runner([]))
    expect(found.map(({ runId }) => runId)).toEqual(["unseenAnswer"])
  })
)

describe("a client that is given the wrong file", () => {
  const made = (script: string) => (filename: string) => {
    const original = scratchFile()
    const db = new Database(original)
    db.exec(`${script}; pragma journal_mode = wal`)
    db.close()
    copyFileSync(original, filename)
  }
  const ofFormat = (version: number) => made(`create table troupe_format as select ${version} as version`)

  it.live.each<[string, (filename: string) => void, string]>([
    ["none", () => {}, "there is no such file; give the path"],
    ["a folder", (filename) => mkdirSync(filename), "it is a folder"],
    ["an empty one", (filename) => writeFileSync(filename, ""), "it holds no durable runs"],
    ["text", (filename) => writeFileSync(filename, "id,name\n".repeat(200)), "it is not a SQLite database"],
    ["another program's", made("create table pets (name text)"), "it holds no durable runs"],
    ["one of format 1", ofFormat(1), "it has format 1, which only a runner upgrades"],
    ["one of a later format", ofFormat(3), "has format 3, and this release reads up to 2; upgrade"]
  ])("says why, and creates and changes nothing: %s", ([, make, why]) =>
    Effect.gen(function* () {
      const filename = scratchFile("ann's.db")
      make(filename)
      const before = filesBeside(filename)
      const { message } = yield* Effect.flip(Effect.provide(Durable.list(), Durable.layerClient({ filename })))

      expect(message).toContain(why)
      expect(filesBeside(filename)).toEqual(before)
    })
  )
})
