import { assert, it } from "@effect/vitest"
import { Deferred, Effect, Layer, Stream } from "effect"
import { Agent, Call, Model, ModelError } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { ask, report, tool } from "../../agent/kit.ts"
import { reaching, scratchFile } from "../kit.ts"

const { call } = TestModel
const runId = "run-1"

const lives = (agent: Agent.ModelAgent<string, string, Model.Model>, model: Layer.Layer<Model.Model>) =>
  Effect.provide(
    Layer.provide(Durable.layerSqlite({ filename: scratchFile(), agents: [agent], drainTimeout: 10 }), model)
  )

const events = Stream.runCollect(Durable.events(runId))

const fail = (emit: Model.Request["emit"]) =>
  Effect.andThen(emit("wrong"), ModelError.of("RateLimited", { detail: "busy", retryAfter: 1 }))

it.live.each([
  ["says nothing", ""],
  ["is retried again", "right"]
])("what a model had streamed before its runner stopped is voided if it then %s", ([, text]) =>
  Effect.gen(function* () {
    const cut = Deferred.makeUnsafe<void>()
    const attempts: Array<Model.Model["generate"]> = [
      ({ emit }) => fail(emit),
      ({ emit }) => emit("stale").pipe(Effect.andThen(Deferred.succeed(cut, undefined)), Effect.andThen(Effect.never)),
      ({ emit }) => (text ? fail(emit) : Effect.succeed({ text })),
      () => Effect.succeed({ text })
    ]
    const lead = Agent.make("lead")
    const life = lives(lead, Model.layer(Model.make({ name: "m", generate: (request) => attempts.shift()!(request) })))
    yield* life(Effect.andThen(Durable.start(lead, "Hi", { runId }), Deferred.await(cut)))

    const shown = (yield* life(events)).reduce(
      (said, event) => (event._tag === "Retrying" ? "" : event._tag === "TextDelta" ? said + event.text : said),
      ""
    )
    assert.strictEqual(shown, text)
  })
)

it.live("every call that an escalation cancels has its ToolFinished", () => {
  const tools = [tool("fails", Effect.delay(Effect.fail("broken"), 100)), tool("hangs", Effect.never)]
  const lead = Agent.make("lead", { tools, onFailure: "escalate" })
  return Effect.gen(function* () {
    yield* Effect.flip(Durable.run(lead, "Hi", { runId }))
    assert.deepStrictEqual(
      (yield* events).flatMap((event) => (event._tag === "ToolFinished" ? [event.error] : [])),
      ["Failed", "Cancelled", "Cancelled", "Cancelled"]
    )
  }).pipe(lives(lead, TestModel.layer({ lead: [[call("fails"), call("hangs"), call("hangs"), call("hangs")]] })))
})

it.live("a tool with two questions gets both answers, though the run goes to sleep between them", () => {
  const [answered, again] = [Deferred.makeUnsafe<void>(), Deferred.makeUnsafe<void>()]
  const heard = () => Deferred.succeed(Deferred.isDoneUnsafe(answered) ? again : answered, undefined)
  const first = Effect.tap(Call.ask("First?"), heard)
  const asks = tool("asks", Effect.all([first, Call.ask("Second?")], { concurrency: 2 }))
  const lead = Agent.make("lead", { tools: [asks, tool("side", Deferred.await(answered))] })
  const life = lives(lead, TestModel.layer({ lead: [[call("asks"), call("side")], report] }))
  return Effect.gen(function* () {
    yield* Durable.start(lead, "Hi", { runId })
    const { pending } = yield* Effect.repeat(reaching(runId, "waiting"), { until: (run) => run.pending.length === 2 })
    const ids = pending.map(({ id }) => id).sort()
    yield* Durable.answer(runId, ids[0]!, "one")
    yield* Deferred.await(again)
    yield* Durable.answer(runId, ids[1]!, "two")
    assert.include((yield* Durable.run(lead, "Hi", { runId })).text, '["one","two"]')
  }).pipe(life)
})

it.live("a request is no longer pending once an escalation has cancelled its call", () => {
  const [asked, movedOn] = [Deferred.makeUnsafe<void>(), Deferred.makeUnsafe<void>()]
  const fails = tool("fails", Effect.andThen(Deferred.await(asked), Effect.fail("broken")))
  const tools = [fails, tool("refund", Effect.void, { needsApproval: true })]
  const lead = Agent.make("lead", { tools: [Agent.make("clerk", { tools, onFailure: "escalate" })] })
  const thinks = Effect.andThen(Deferred.succeed(movedOn, undefined), Effect.never)
  return Effect.gen(function* () {
    yield* Effect.andThen(Durable.start(lead, "Hi", { runId }), reaching(runId, "waiting"))
    yield* Effect.andThen(Deferred.succeed(asked, undefined), Deferred.await(movedOn))
    const { pending, status } = yield* Durable.status(runId)
    assert.deepStrictEqual([status, pending], ["running", []])
  }).pipe(lives(lead, TestModel.layer({ lead: [ask("clerk"), thinks], clerk: [[call("fails"), call("refund")]] })))
})
