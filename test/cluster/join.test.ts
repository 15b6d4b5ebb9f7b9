import { Effect, Latch, Layer, ManagedRuntime } from "effect"
import { Agent, Tool } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { expect, it, onTestFinished } from "vitest"
import { firstRequest } from "../durable/kit.ts"
import { eventually, freePort, newDatabase, postgres, query, sharing } from "./kit.ts"

it.each([
  ["cuts off no tool when runners join, though it outlasts the drain timeout", 4000],
  ["gives runners that join their shares without waiting for the tools at work", 600_000]
])("%s", async (_, drainTimeout) => {
  const url = await newDatabase()
  const mayEnd = Latch.makeUnsafe(false)
  let began = 0
  const slow = Tool.make("slow", { description: "Acts", execute: () => (began++, Effect.as(mayEnd.await, "acted")) })
  const sign = Tool.make("sign", { description: "Signs", needsApproval: true, execute: () => Effect.succeed("signed") })
  const agent = Agent.make("clerk", { tools: [slow, sign], onFailure: "escalate" })
  const runner = async () => {
    const options = { host: "127.0.0.1", port: await freePort(), agents: [agent], drainTimeout }
    const model = TestModel.layer({ clerk: [TestModel.call("slow"), TestModel.call("sign"), "done"] })
    const runtime = ManagedRuntime.make(Layer.provide(Durable.layerCluster(options), [postgres(url), model]))
    onTestFinished(() => (mayEnd.openUnsafe(), runtime.dispose()))
    await runtime.context()
    return runtime
  }

  const first = await runner()
  await sharing(url, 1)
  const runs = Array.from({ length: 24 }, (_, at) => `run-${at}`)
  const answers = runs.map((runId) =>
    first.runPromise(
      Effect.match(Durable.run(agent, "Hi", { runId }), { onSuccess: ({ text }) => text, onFailure: String })
    )
  )
  await eventually(() => expect(began).toBe(runs.length))
  // The tools are still at work when each runner has its whole share.
  for (const count of [2, 3]) {
    await runner()
    await sharing(url, count)
    await eventually(async () => {
      const held = `select min(count)::int as least from (select count(*) from pg_locks where locktype = 'advisory'
        and database = (select oid from pg_database where datname = current_database()) group by pid) counts`
      expect((await query<{ least: number }>(url, held))[0]?.least).toBeGreaterThanOrEqual(Math.floor(64 / count))
    })
  }
  mayEnd.openUnsafe()

  for (const runId of runs) first.runFork(Effect.flatMap(firstRequest(runId), (id) => Durable.answer(runId, id, true)))
  expect(await Promise.all(answers)).toEqual(runs.map(() => "done"))
  expect(began).toBe(runs.length)
  const workflows = "select count(distinct entity_id)::int as count from troupe_engine_messages"
  await eventually(async () => expect(await query(url, workflows)).toEqual([{ count: runs.length }]))
})
