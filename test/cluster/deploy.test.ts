import { Effect, Layer, ManagedRuntime } from "effect"
import { Agent } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { expect, it, onTestFinished } from "vitest"
import { firstRequest, reaching } from "../durable/kit.ts"
import { launch } from "../launch.ts"
import { eventually, freePort, newDatabase, postgres, query, sharing } from "./kit.ts"

const setUp = async () => {
  const url = await newDatabase()
  const client = ManagedRuntime.make(Layer.provide(Durable.layerClient(), postgres(url)))
  onTestFinished(() => client.dispose())
  const runner = async (toolId: string, ...agents: Array<string>) => {
    const { child, ended, printed } = await launch("test/cluster/deployRunner.ts", [
      String(await freePort()),
      url,
      toolId,
      ...agents
    ])
    await printed(/(ready)/)
    /** Gives the runs whose refunds it made. */
    return async (signal: NodeJS.Signals = "SIGTERM") => (
      child.kill(signal),
      (await ended).stdout.match(/^run-\d+$/gm) ?? []
    )
  }
  const forAll = <A, E>(runs: Array<string>, act: (runId: string) => Effect.Effect<A, E, Durable.Durable>) =>
    client.runPromise(Effect.forEach(runs, act, { concurrency: "unbounded" }))
  return { url, runner, forAll }
}

const runs = Array.from({ length: 20 }, (_, at) => `run-${at}`)
const billing = Agent.make("billing", {})
const start = (runId: string) => Durable.start(billing, runId, { runId })
const approve = (runId: string) => Effect.flatMap(firstRequest(runId), (id) => Durable.answer(runId, id, true))
const answerOf = (runId: string) => Effect.map(Durable.run(billing, runId, { runId }), ({ text }) => text)

it("runs a new agent on the one runner that has it while the old ones stay up, and blocks none of its runs", async () => {
  const { forAll, runner, url } = await setUp()
  await Promise.all([runner("refund", "clerk"), runner("refund", "clerk")])
  await sharing(url, 2)
  // It has no shards yet when the runs start.
  const stopNew = await runner("refund", "clerk", "billing")

  // `Durable.run` would fail if its run were blocked, even for a moment.
  const answers = forAll(runs, answerOf)
  await forAll(runs, (runId) => Effect.andThen(start(runId), approve(runId)))
  expect(await answers).toEqual(runs.map(() => "done"))
  expect((await stopNew()).sort()).toEqual(runs.toSorted())

  const workflows = "select count(distinct entity_id)::int as count from troupe_engine_messages"
  await eventually(async () => expect(await query(url, workflows)).toEqual([{ count: runs.length }]))
})

it("blocks the runs of an agent that no runner has, and goes on when one that has it joins or replaces a killed one", async () => {
  const { forAll, runner } = await setUp()
  await runner("refund", "clerk")
  await forAll(runs, start)
  const [blocked] = await forAll(runs, (runId) => reaching(runId, "blocked"))
  expect(blocked?.error?.message).toContain("does not have the agent")

  const stopFirst = await runner("refund", "billing")
  await forAll(runs, firstRequest)
  await stopFirst("SIGKILL")
  const stopSecond = await runner("refund", "billing")
  await forAll(runs, (runId) => Effect.andThen(approve(runId), reaching(runId, "completed")))
  expect((await stopSecond()).sort()).toEqual(runs.toSorted())
})

it("tries a blocked run again when it moves to another runner", async () => {
  const { forAll, runner, url } = await setUp()
  const stopFirst = await runner("refund", "billing")
  await forAll(runs, (runId) => Effect.andThen(start(runId), firstRequest(runId)))
  await stopFirst()
  const stopBroken = await runner("renamed", "billing")
  await forAll(runs, (runId) => Effect.andThen(approve(runId), reaching(runId, "blocked")))

  const stopMended = await runner("refund", "billing")
  await sharing(url, 2)
  const states = "select distinct state from troupe_runs order by state"
  await eventually(async () => expect(await query(url, states)).toEqual([{ state: "blocked" }, { state: "completed" }]))
  expect(await stopBroken()).toEqual([])
  await forAll(runs, (runId) => reaching(runId, "completed"))
  expect((await stopMended()).sort()).toEqual(runs.toSorted())
})
