import { Deferred, Effect, Stream } from "effect"
import { Durable } from "effect-troupe/durable"
import { expect, it } from "vitest"
import { firstRequest } from "../durable/kit.ts"
import { launch } from "../launch.ts"
import { everyStep, runnerOn } from "./inProcess.ts"
import { eventually, newDatabase, query, sharing } from "./kit.ts"

/** Two runners and a run, which its owner has begun. */
const pair = async (options: Parameters<typeof runnerOn>[1]) => {
  const url = await newDatabase()
  const [a, b] = await Promise.all([runnerOn(url, options), runnerOn(url, options)])
  await sharing(url, 2)
  await a.start("run")
  await eventually(() => expect([...a.steps, ...b.steps]).toContain("model"))
  const [owner, other] = a.steps.length > 0 ? [a, b] : [b, a]
  return { url, owner, other }
}

it("lets runners start together on an empty database, and join one run", async () => {
  const url = await newDatabase()
  const runners = await Promise.all(Array.from({ length: 4 }, () => runnerOn(url)))
  const results = await Promise.all(runners.map(({ run }) => run("run")))

  expect(results.map(({ text }) => text)).toEqual(["done", "done", "done", "done"])
  expect(runners.flatMap(({ steps }) => steps).toSorted()).toEqual(everyStep.toSorted())
})

it("lists, follows, answers and prunes a run from a runner that does not own it", async () => {
  const { other, owner, url } = await pair({ asks: "first" })
  const followed = other.ask(Stream.runCollect(Durable.events("run")))
  const id = await other.ask(firstRequest("run"))
  expect(await other.ask(Durable.list({ status: "waiting" }))).toMatchObject([{ runId: "run", pending: [{ id }] }])

  const answers = await Promise.allSettled([other, other].map(({ ask }) => ask(Durable.answer("run", id, true))))
  expect(answers.filter(({ status }) => status === "rejected")).toMatchObject([
    { reason: { reason: { _tag: "AlreadyAnswered" } } }
  ])
  expect((await followed).at(-1)).toMatchObject({ _tag: "AgentFinished" })
  expect(await followed).toEqual(await owner.ask(Stream.runCollect(Durable.events("run"))))
  expect([owner.steps, other.steps]).toEqual([everyStep, []])

  expect(await other.ask(Durable.prune({ olderThan: 0 }))).toBe(1)
  expect(await owner.ask(Durable.list())).toEqual([])
  expect(await query(url, "select id from troupe_engine_messages")).toEqual([])
})

it("cancels a tool at work on another runner", async () => {
  let isInterrupted = false
  const { other, owner } = await pair({
    first: Effect.onInterrupt(Effect.never, () => Effect.sync(() => (isInterrupted = true)))
  })
  await eventually(() => expect(owner.steps).toContain("first"))
  await other.ask(Durable.cancel("run"))

  expect(isInterrupted).toBe(true)
  expect(await other.ask(Durable.status("run"))).toMatchObject({ status: "cancelled" })
  expect([owner.steps, other.steps]).toEqual([["model", "first"], []])
})

it("lets a step finish on a runner that stops, and goes on from there on another", async () => {
  const gate = Deferred.makeUnsafe<void>()
  const { other, owner, url } = await pair({ first: Deferred.await(gate) })
  await eventually(() => expect(owner.steps).toContain("first"))
  const stopped = owner.stop()
  await eventually(async () =>
    expect(await query(url, "select 1 from troupe_engine_runners where healthy")).toHaveLength(1)
  )
  Deferred.doneUnsafe(gate, Effect.void)
  await stopped

  const { messages, text } = await other.run("run")
  expect(text).toBe("done")
  expect(JSON.stringify(messages)).not.toMatch(/unknown/i)
  expect([owner.steps, other.steps]).toEqual([everyStep.slice(0, 2), everyStep.slice(2)])
})

it("acts on an answer whose runner died just after storing it", async () => {
  const url = await newDatabase()
  const runner = await runnerOn(url, { asks: "first" })
  await runner.start("run")
  await eventually(async () =>
    expect(await query(url, "select 1 from troupe_engine_replies where payload like '%Suspended%'")).toHaveLength(1)
  )
  await query(url, "with answered as (update troupe_requests set answer = 'true') update troupe_runs set due = 1")

  await eventually(() => expect(runner.steps).toEqual(everyStep))
})

it("leaves Effect's default tables to the application's own cluster, and knows no run by an id with a NUL", async () => {
  const url = await newDatabase()
  const { ask, run } = await runnerOn(url)
  await run("run")

  const others = "select tablename from pg_tables where schemaname = 'public' and tablename not like 'troupe%'"
  expect(await query(url, others)).toEqual([])
  expect(await ask(Stream.runCollect(Durable.events("run", { offset: 2 ** 40 })))).toEqual([])
  await expect(ask(Stream.runDrain(Durable.events("run\0")))).rejects.toMatchObject({ reason: { _tag: "UnknownRun" } })
})

it("refuses a port in use, and leaves the runner that has it at work", async () => {
  const url = await newDatabase()
  const runner = await runnerOn(url)

  await expect(runnerOn(url, { port: runner.port })).rejects.toThrow(
    new RegExp(`cannot listen on 127.0.0.1:${runner.port} .*EADDRINUSE`)
  )
  expect(await runner.run("run")).toMatchObject({ text: "done" })
})

it.for([0, 65_536, 1.5])("refuses the port %d, at which no other runner could reach it", (port) => {
  expect(() => Durable.layerCluster({ host: "127.0.0.1", port, agents: [] })).toThrow(/port .* from 1 to 65535/)
})

it.for(["", "0.0.0.0", "::"])("refuses the host %j, which every runner would share", (host) => {
  expect(() => Durable.layerCluster({ host, port: 4000, agents: [] })).toThrow(/host must be one at which/)
})

it("runs the example", async () => {
  const { ended } = await launch("examples/cluster.ts", [], { TROUPE_POSTGRES_URL: await newDatabase() })
  const { code, stdout } = await ended

  expect(stdout).toMatch(/its runner stops\.\n.*Refunding A-1\n.*Answer: A-1 is refunded\.\n/s)
  expect(code).toBe(0)
})
