import { Deferred, Effect } from "effect"
import { expect, it } from "vitest"
import { results } from "../agent/kit.ts"
import { everyStep, runnerOn } from "./inProcess.ts"
import { dropConnections, eventually, newDatabase, ownServer, query, sharing } from "./kit.ts"

/** Each gives a database, and a way to cut every connection to it that returns once it takes new ones. */
const outages = {
  "drops its connections": async () => {
    const url = await newDatabase()
    return { url, outage: () => dropConnections(url) }
  },
  restarts: async () => {
    const { restart, url } = await ownServer()
    return { url, outage: () => restart("fast") }
  }
}

const sessionsWithShards = async (url: string) => {
  const locks = `select distinct pid from pg_locks
    where locktype = 'advisory' and database = (select oid from pg_database where datname = current_database())`
  return (await query<{ pid: number }>(url, locks)).map(({ pid }) => pid)
}

it.for([
  ["drops its connections", "at once"],
  ["drops its connections", "after the runner has its shards again"],
  ["restarts", "at once"],
  ["restarts", "after the runner has its shards again"]
] as const)(
  "gives the run its result if the database %s while an unsafe tool works, which ends %s",
  async ([kind, when]) => {
    const { outage, url } = await outages[kind]()
    const gate = Deferred.makeUnsafe<void>()
    const runner = await runnerOn(url, { first: Deferred.await(gate) })
    await runner.start("run")
    await eventually(() => expect(runner.steps).toContain("first"))
    const [before] = await sessionsWithShards(url)

    await outage()
    if (when !== "at once") {
      await eventually(async () => expect(await sessionsWithShards(url)).not.toContain(before))
      await sharing(url, 1)
    }
    Deferred.doneUnsafe(gate, Effect.void)

    const { messages } = await eventually(() => runner.run("run"))
    expect(results(messages)).toEqual(["one", "two"])
    expect(runner.steps).toEqual(everyStep)
  }
)
