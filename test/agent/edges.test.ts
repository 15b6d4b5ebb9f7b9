import { assert, describe, expect, it } from "@effect/vitest"
import { Clock, Effect, Fiber, Stream } from "effect"
import { Agent, Call, Conversation, Executor, Model, ModelError, Supervision, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { TestClock } from "effect/testing"
import { z } from "zod"
import { ask, inTime, report, results, spending, tool } from "./kit.ts"

const { call } = TestModel
const scripted = (scripts: Parameters<typeof TestModel.layer>[0]) => Effect.provide(TestModel.layer(scripts))
const ok = tool("ok", Effect.succeed("fine"))
const asked = Effect.map(TestModel.requests, (requests) => requests.map(({ agentId }) => agentId))

describe("the budget", () => {
  it.effect("stops a retry too, once a sibling has spent it", () =>
    Effect.gen(function* () {
      const lead = Agent.make("lead", { tools: [Agent.make("limited"), Agent.make("spender")] })
      const error = yield* inTime(Effect.flip(Agent.run(lead, "Hi", { tokenBudget: 100 })))

      assert.strictEqual(error.reason._tag, "BudgetSpent")
      assert.deepStrictEqual(yield* asked, ["lead", "limited", "spender"])
    }).pipe(
      scripted({
        lead: [[ask("limited"), ask("spender")]],
        limited: [ModelError.of("RateLimited", { retryAfter: 5000 }), "late"],
        spender: spending(100)
      })
    )
  )

  it.effect("is not a fault that a restart could mend, so the supervisor still gets its last call", () =>
    Effect.gen(function* () {
      const tools = [Agent.make("worker", { tools: [ok] })]
      const lead = Agent.make("lead", { tools, onFailure: Supervision.restart(), onLimit: "answer" })
      const result = yield* inTime(Agent.run(lead, "Hi", { tokenBudget: 100 }))

      expect(result).toMatchObject({ stopReason: "tokenBudget", text: expect.stringContaining("budget is spent") })
    }).pipe(scripted({ lead: [ask("worker"), report], worker: spending(100, call("ok")) }))
  )

  it.effect("counts a reply that a slow reader has yet to see", () =>
    Effect.gen(function* () {
      const onEvent = ({ _tag }: { _tag: string }) => (_tag === "TextDelta" ? Effect.never : Effect.void)
      const error = yield* inTime(Effect.flip(Agent.run(Agent.make("a"), "Hi", { onEvent, timeout: 1000 })))

      expect(error).toMatchObject({ reason: { _tag: "TimedOut" }, usage: { inputTokens: 9, outputTokens: 1 } })
    }).pipe(scripted({ a: spending(10) }))
  )

  it.effect("counts a reply that an executor gives from its records", () =>
    Effect.gen(function* () {
      const records = new Map<string, Effect.Effect<never>>()
      const journal = Executor.layer((step, run) =>
        step.kind !== "model"
          ? run
          : (records.get(step.key) ??
            Effect.tap(run, (a) => Effect.sync(() => records.set(step.key, Effect.succeed(a as never)))))
      )
      const run = Effect.provide(Agent.run(Agent.make("a"), "Hi"), journal)

      assert.deepStrictEqual([(yield* run).usage.inputTokens, (yield* run).usage.inputTokens], [9, 9])
      assert.deepStrictEqual(yield* asked, ["a"])
    }).pipe(scripted({ a: spending(10) }))
  )
})

describe("a tool that misbehaves", () => {
  const circle: Record<string, unknown> = {}
  circle.self = circle
  const promised = (execute: () => unknown) => Tool.fromPromise("bad", { description: "Bad", execute })

  it.effect.each([
    ["throws", promised(() => JSON.parse("{")), /JSON/],
    ["rejects with no error", promised(() => Promise.reject(undefined)), /failed: undefined/],
    ["interrupts itself", tool("bad", Effect.interrupt), /cancelled/],
    ["never ends", tool("bad", Effect.never), /timed out after 2m/],
    ["returns a circle", promised(() => circle), /it ran, but its result is not JSON/],
    ["returns a function", promised(() => () => 1), /it ran, but its result is not JSON/],
    [
      "returns content that is not JSON",
      promised(() => Tool.content([{ type: "data", data: 1n as never }])),
      /not JSON/
    ],
    ["returns content that is not parts", promised(() => Tool.content("text" as never)), /not a list of parts/]
  ] as const)("and %s is reported to the model", ([, bad, message]) =>
    Effect.gen(function* () {
      const fiber = yield* Effect.forkChild(Agent.run(Agent.make("a", { tools: [bad] }), "Hi"))
      yield* Effect.repeat(Effect.yieldNow, { times: 10 })
      yield* TestClock.adjust("2 minutes")
      assert.match((yield* Fiber.join(fiber)).text, message)
    }).pipe(scripted({ a: [call("bad"), report] }))
  )
})

describe("a conversation", () => {
  it.effect.each([[[{ role: "user", content: "Hi" }]], [["Hi"]], [[null]], [42]])(
    "stays clean after the input %j",
    ([input]) =>
      Effect.gen(function* () {
        const conversation = Conversation.make()
        const error = yield* Effect.flip(Agent.run(Agent.make("a"), input as never, { conversation }))

        assert.strictEqual(error.reason._tag, "SchemaMismatch")
        assert.isEmpty(conversation.messages)
      }).pipe(scripted({ a: "done" }))
  )

  it.effect("says that a call made at the last step did not run", () =>
    Effect.gen(function* () {
      const { messages } = yield* Agent.run(Agent.make("a", { tools: [ok], maxSteps: 1, onLimit: "answer" }), "Hi")
      expect(results(messages)).toEqual(["fine", expect.stringContaining("did not run")])
    }).pipe(scripted({ a: call("ok") }))
  )

  it.effect("gives `providerData` back to the model, and keeps the work of a run whose model fails", () =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(Agent.run(Agent.make("a", { tools: [ok] }), "Hi"))

      assert(error._tag === "RunError")
      expect((yield* TestModel.requests)[1]?.messages[1]).toMatchObject({ providerData: { signature: "s" } })
      assert.deepStrictEqual([results(error.messages), error.usage.inputTokens], [["fine"], 9])
    }).pipe(
      scripted({
        a: [spending(10, { ...call("ok"), providerData: { signature: "s" } }), ModelError.of("ContextOverflow")]
      })
    )
  )
})

describe("a tree", () => {
  it.effect("works on with one permit while a call waits for a person", () =>
    Effect.gen(function* () {
      const tools = [tool("curious", Call.ask("Which?")), tool("time", Effect.map(Clock.currentTimeMillis, String))]
      const onInput = () => Effect.as(Effect.sleep("10 minutes"), "that")
      const { text } = yield* inTime(Agent.run(Agent.make("a", { tools }), "Hi", { concurrency: 1, onInput }))
      assert.strictEqual(text, "that | 0")
    }).pipe(scripted({ a: [[call("curious"), call("time")], report] }))
  )

  it.effect("awaits the finalizers of its deepest calls when it is interrupted", () =>
    Effect.gen(function* () {
      const slow = tool("slow", Effect.ensuring(Effect.never, Effect.sleep(700)))
      const lead = Agent.make("lead", { tools: [Agent.make("worker", { tools: [slow] })] })
      const run = Effect.timeoutOption(Stream.runDrain(Agent.stream(lead, "Hi")), 1000)
      const fiber = yield* Effect.forkChild(Effect.andThen(run, Clock.currentTimeMillis))
      for (const millis of [0, 1000, 700, 1000])
        yield* Effect.andThen(TestClock.adjust(millis), Effect.repeat(Effect.yieldNow, { times: 20 }))
      assert.strictEqual(yield* Fiber.join(fiber), 1700)
    }).pipe(scripted({ lead: [ask("worker")], worker: [call("slow")] }))
  )

  it.effect("starts each step from the first model of a fallback, and sums cache and reasoning counts", () =>
    Effect.gen(function* () {
      let tries = 0
      const first = Model.make({ name: "first", generate: () => (tries++, ModelError.of("QuotaExhausted")) })
      const usage = { inputTokens: 5, outputTokens: 3, cacheReadTokens: 4, cacheWriteTokens: 1, reasoningTokens: 2 }
      const second = Model.make({
        name: "second",
        generate: ({ messages }) => Effect.succeed({ ...(messages.length === 1 && call("ok")), usage })
      })
      const result = yield* Agent.run(Agent.make("a", { tools: [ok], model: Model.fallback([first, second]) }), "Hi")

      assert.strictEqual(tries, 2)
      expect(result.usage).toMatchObject({
        inputTokens: 10,
        cacheReadTokens: 8,
        cacheWriteTokens: 2,
        reasoningTokens: 4
      })
    })
  )
})

describe("an agent's tools", () => {
  it.effect("are resolved for the stage of the agent at work, unless the run names one", () =>
    Effect.gen(function* () {
      const stage = Tool.make("stage", {
        description: "Stage",
        resolve: (_, { stageId }) => stageId,
        execute: (id) => Effect.succeed(id)
      })
      const lead = Agent.make("lead", { tools: [Agent.make("worker", { tools: [stage] })] })

      assert.strictEqual((yield* Agent.run(lead, "Hi")).text, "worker")
      assert.strictEqual((yield* Agent.run(lead, "Hi", { stageId: "review" })).text, "review")
    }).pipe(scripted({ lead: [ask("worker"), report], worker: [call("stage"), report] }))
  )

  it.effect("go behind a search with `toolSearch`", () =>
    Effect.gen(function* () {
      yield* Agent.run(Agent.make("a", { tools: [ok], toolSearch: true }), "Hi")
      expect((yield* TestModel.requests)[0]?.tools.map(({ name }) => name)).toEqual(["find_tools", "call_tool"])
    }).pipe(scripted({ a: "done" }))
  )

  it.effect("include agents, which are called with their own input schema and answer with data", () =>
    Effect.gen(function* () {
      const typed = Agent.make("typed", {
        inputSchema: z.object({ n: z.number() }),
        outputSchema: z.object({ twice: z.number() })
      })
      const { messages } = yield* Agent.run(Agent.make("lead", { tools: [typed] }), "Hi")

      expect(results(messages)).toEqual([expect.stringContaining("schema"), { type: "data", data: { twice: 4 } }])
      assert.strictEqual(yield* Agent.call(typed, "ask", { n: 2 }), '{"twice":4}')
    }).pipe(scripted({ lead: [[ask("typed"), call("typed_ask", { n: 2 })], "done"], typed: '{"twice":4}' }))
  )
})
