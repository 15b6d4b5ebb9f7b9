import { assert, it } from "@effect/vitest"
import { Deferred, Effect, Layer } from "effect"
import { Agent, AgentClient, AgentServer, Call, type Tool } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { report, tool } from "../agent/kit.ts"
import { firstRequest, reaching, scratchFile } from "./kit.ts"

const runId = "run-1"
const model = TestModel.layer({ lead: [TestModel.call("far_work"), report] })

const leadOver = Effect.fnUntraced(function* (work: Tool.Tool) {
  const server = yield* AgentServer.make(Agent.fromTools("far", { tools: [work] }), { limits: { orphanTimeout: 1 } })
  yield* Effect.addFinalizer(() => server.shutdown({ timeout: 0 }))
  const headers = { authorization: "Bearer hush" }
  const lead = Agent.make("lead", { tools: [yield* AgentClient.connect(server.address, { headers })] })
  const layer = Durable.layerSqlite({ filename: scratchFile(), agents: [lead], drainTimeout: 10 })
  return { lead, server, life: Effect.provide(Layer.provide(layer, model)) }
})

const asksTwice = (log: Array<string>) =>
  tool(
    "work",
    Effect.gen(function* () {
      log.push("started")
      return [yield* Call.ask("First?"), yield* Call.ask("Second?")].join()
    }).pipe(Effect.onInterrupt(() => Effect.sync(() => log.push("cancelled")))),
    { needsApproval: true }
  )

it.live("a suspended run answers a remote agent's requests, whose handler runs once", () =>
  Effect.gen(function* () {
    const log: Array<string> = []
    const { lead } = yield* leadOver(asksTwice(log))
    let run = Agent.run(lead, "Hi", { onInput: "suspend" })
    for (const answer of [true, "same", "same"]) {
      const { reason } = yield* Effect.flip(run)
      assert(reason._tag === "Suspended")
      assert.notInclude(JSON.stringify(reason.state), "hush")
      run = Agent.resume(lead, reason.state, { [reason.pending[0]!.id]: answer })
    }
    assert.deepStrictEqual([(yield* run).text, log], ["same,same", ["started"]])
  }).pipe(Effect.provide(model))
)

it.live("a durable run re-attaches to the task that was at work when its runner stopped", () =>
  Effect.gen(function* () {
    let starts = 0
    const [started, finish] = [Deferred.makeUnsafe<void>(), Deferred.makeUnsafe<string>()]
    const work = Effect.suspend(
      () => (starts++, Effect.andThen(Deferred.succeed(started, undefined), Deferred.await(finish)))
    )
    const { lead, life } = yield* leadOver(tool("work", work))
    yield* life(Effect.andThen(Durable.start(lead, "Hi", { runId }), Deferred.await(started)))

    const { text } = yield* life(Effect.andThen(Deferred.succeed(finish, "built"), Durable.run(lead, "Hi", { runId })))
    assert.deepStrictEqual([text, starts], ["built", 1])
  })
)

it.live("cancelling a waiting run from a later process cancels its remote task", () =>
  Effect.gen(function* () {
    const log: Array<string> = []
    const { lead, life } = yield* leadOver(asksTwice(log))
    const approval = yield* life(Effect.andThen(Durable.start(lead, "Hi", { runId }), firstRequest(runId)))
    yield* life(Effect.andThen(Durable.answer(runId, approval, true), reaching(runId, "waiting")))
    assert.deepStrictEqual(log, ["started"])

    yield* life(Durable.cancel(runId))
    assert.deepStrictEqual(log, ["started", "cancelled"])
  })
)

it.live("a remote task that is gone is not started again", () =>
  Effect.gen(function* () {
    const log: Array<string> = []
    const { lead, server } = yield* leadOver(asksTwice(log))
    const { reason } = yield* Effect.flip(Agent.run(lead, "Hi", { onInput: "suspend" }))
    assert(reason._tag === "Suspended")
    yield* server.shutdown({ timeout: 0 })
    yield* AgentServer.make(
      Agent.fromTools("far", {
        tools: [
          tool(
            "work",
            Effect.sync(() => log.push("again"))
          )
        ]
      }),
      { port: server.port }
    )

    assert.match(
      (yield* Agent.resume(lead, reason.state, { [reason.pending[0]!.id]: true })).text,
      /outcome is unknown/
    )
    assert.isEmpty(log)
  }).pipe(Effect.provide(model))
)
