import { assert, describe, expect, expectTypeOf, it } from "@effect/vitest"
import { Clock, Context, Effect, Fiber, Latch, Layer, Schema, Stream } from "effect"
import { Agent, AgentEvent, Call, Catalog, Conversation, Executor, Message, Model, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { TestClock } from "effect/testing"
import { z } from "zod"
import { ask, inTime, report, results, spending, tool } from "./kit.ts"

const { call } = TestModel
const scripted = (scripts: Parameters<typeof TestModel.layer>[0]) => Effect.provide(TestModel.layer(scripts))
const ok = tool("ok", Effect.succeed("fine"))

describe("a run", () => {
  it.effect("goes from calls to an answer, and sums the whole tree's usage", () =>
    Effect.gen(function* () {
      const worker = Agent.make("worker", { instructions: "Work", tools: [ok] })
      const result = yield* Agent.run(Agent.make("lead", { tools: [worker] }), "Hi")

      expect(result).toMatchObject({ text: "fine", output: "fine", stopReason: "done" })
      expect(result.usage).toMatchObject({ inputTokens: 28, outputTokens: 2, byModel: { test: { inputTokens: 28 } } })
      expect(result.messages.map(({ role }) => role)).toEqual(["user", "assistant", "tool", "assistant"])
      expect((yield* TestModel.requests)[1]).toMatchObject({
        agentId: "worker",
        instructions: "Work",
        tools: [{ name: "ok" }]
      })
    }).pipe(scripted({ lead: [spending(10, ask("worker")), report], worker: [spending(20, call("ok")), report] }))
  )

  it.effect("lists an agent whose model gives no usage", () =>
    Effect.gen(function* () {
      const model = Model.make({ name: "quiet", generate: () => Effect.succeed({ text: "Hi" }) })
      expect((yield* Agent.run(Agent.make("a", { model }), "Hi")).usage.unreported).toEqual(["a"])
    })
  )

  it.effect("gives each of a model's mistakes back to it", () =>
    Effect.gen(function* () {
      let ran = 0
      const add = Tool.fromPromise("add", {
        description: "Adds",
        inputSchema: z.object({ n: z.number() }),
        execute: () => ++ran
      })
      const { messages } = yield* Agent.run(Agent.make("a", { tools: [add], onFailure: "escalate" }), "Hi")

      expect(results(messages)).toEqual(
        [/no such tool; use one of: add/, /not valid JSON/, /schema: n/, /cut off/].map((text) =>
          expect.stringMatching(text)
        )
      )
      assert.strictEqual(ran, 0)
    }).pipe(
      scripted({
        a: [
          [call("nope"), call("add", '{"n":'), call("add", { n: "1" })],
          { ...call("add", { n: 1 }), stopReason: "length" },
          "done"
        ]
      })
    )
  )

  it.effect("decodes typed input and output, and has an answer off its schema mended", () =>
    Effect.gen(function* () {
      const agent = Agent.make("a", {
        inputSchema: z.object({ city: z.string() }),
        outputSchema: Schema.Struct({ degrees: Schema.FiniteFromString })
      })
      const { messages, output } = yield* Agent.run(agent, { city: "Oslo" })

      expectTypeOf(output).toEqualTypeOf<{ readonly degrees: number }>()
      assert.deepStrictEqual(output, { degrees: 3 })
      assert.deepStrictEqual(messages[0]?.parts, [{ type: "data", data: { city: "Oslo" } }])
      assert.match(Message.toText(messages[4]!.parts), /cannot be used: degrees/)
      // @ts-expect-error The input is checked by the compiler too.
      expect((yield* Effect.flip(Agent.run(agent, { city: 1 }))).reason._tag).toBe("SchemaMismatch")
    }).pipe(scripted({ a: ["Cold", "{}", '```json\n{"degrees":"3"}\n```'] }))
  )

  it.effect("carries images in and out of tools, and cuts a long result between characters", () =>
    Effect.gen(function* () {
      const image = { type: "file", mediaType: "image/png", base64: "AA==" } as const
      const long = tool("long", Effect.succeed(Tool.content([{ type: "text", text: "ab👩‍🚀cd" }, image])))
      const { messages } = yield* Agent.run(Agent.make("a", { tools: [long], maxResultSize: 5 }), [image])

      assert.deepStrictEqual(messages[0]?.parts, [image])
      expect(results(messages)).toEqual(["ab\n[The result was cut: only 2 of its 9 characters are shown.]", image])
    }).pipe(scripted({ a: [call("long"), "done"] }))
  )

  it.effect("offers one tool list throughout, and checks `active` again at the call", () =>
    Effect.gen(function* () {
      const context = { open: true }
      const door = tool(
        "door",
        Effect.sync(() => (context.open = false)),
        { active: ({ open }) => open }
      )
      const { messages } = yield* Agent.run(Agent.make("a", { tools: [door] }), "Hi", { context })

      expect(results(messages)[1]).toMatch(/not active/)
      assert.strictEqual(new Set((yield* TestModel.requests).map(({ tools }) => tools)).size, 1)
    }).pipe(scripted({ a: [call("door"), call("door"), "done"] }))
  )

  it.effect("reports the faults of its whole team before any model call", () =>
    Effect.gen(function* () {
      const lead = Agent.make("lead", { tools: [Agent.make("worker", { tools: ["opz"] })] })
      const error = yield* Effect.flip(Agent.run(lead, "Hi"))

      assert.match(error.message, /"opz".*did you mean "ops"/)
      assert.isEmpty(yield* TestModel.requests)
    }).pipe(scripted({}), Effect.provide(Catalog.layer([{ id: "ops", description: "Ops", tools: [ok] }])))
  )

  it("requires a model, a catalog and its tools' services only when it needs them", () => {
    class Db extends Context.Service<Db, string>()("Db") {}
    const query = Tool.make("query", { description: "Queries", execute: () => Db })
    const model = Model.make({ name: "m", generate: () => Effect.succeed({}) })
    const bare = Agent.run(Agent.make("a", { model, tools: [ok] }), "")
    const needy = Agent.run(Agent.make("a", { tools: [query, "ops"] }), "")

    expectTypeOf<Effect.Services<typeof bare>>().toBeNever()
    expectTypeOf<Effect.Services<typeof needy>>().toEqualTypeOf<Db | Model.Model | Catalog.Catalog>()
    expect(() => Agent.make("a", { maxSteps: 0 })).toThrow(/maxSteps must be a whole number/)
  })
})

describe("limits", () => {
  it.effect("at 20 steps a run fails and keeps its work, or gets one last call", () =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(Agent.run(Agent.make("a", { tools: [ok] }), "Hi"))
      const answered = yield* Agent.run(Agent.make("a", { tools: [ok], maxSteps: 2, onLimit: "answer" }), "Hi")

      assert(error._tag === "RunError")
      expect(error.reason).toMatchObject({ _tag: "MaxSteps", maxSteps: 20 })
      expect(results(error.messages)).toHaveLength(20)
      expect(answered).toMatchObject({ text: "so far", stopReason: "maxSteps" })
    }).pipe(scripted({ a: ({ toolChoice }) => (toolChoice === "none" ? "so far" : call("ok")) }))
  )

  it.effect("no model call starts anywhere in the tree once the budget is spent", () =>
    Effect.gen(function* () {
      const tools = [Agent.make("worker", { tools: [ok] })]
      const error = yield* Effect.flip(Agent.run(Agent.make("lead", { tools }), "Hi", { tokenBudget: 100 }))
      expect(error).toMatchObject({ reason: { _tag: "BudgetSpent" }, usage: { inputTokens: 117, outputTokens: 3 } })
      expect(yield* TestModel.requests).toHaveLength(3)

      const last = yield* Agent.run(Agent.make("lead", { tools, tokenBudget: 100, onLimit: "answer" }), "Hi")
      expect(last).toMatchObject({ stopReason: "tokenBudget", text: expect.stringContaining("budget is spent") })
    }).pipe(scripted({ lead: [spending(40, ask("worker")), report], worker: spending(40, call("ok")) }))
  )

  it.effect("the deadline ends a sub-agent, which has no timeout of its own", () =>
    Effect.gen(function* () {
      const slow = tool("slow", Effect.sleep("100 seconds"))
      const lead = Agent.make("lead", { tools: [ok, Agent.make("worker", { tools: [slow] })] })
      const [error, at] = yield* inTime(
        Effect.all([Effect.flip(Agent.run(lead, "Hi", { timeout: "10 minutes" })), Clock.currentTimeMillis])
      )

      assert(error._tag === "RunError")
      assert.deepStrictEqual([error.reason._tag, at], ["TimedOut", 600_000])
      expect(results(error.messages)).toEqual(["fine", expect.stringContaining("cancelled")])
    }).pipe(scripted({ lead: [[call("ok"), ask("worker")]], worker: call("slow") }))
  )

  it.effect("agents that name each other cannot call in a circle, or nest past 8", () =>
    Effect.gen(function* () {
      const ids = Array.from({ length: 10 }, (_, n) => `n${n}`)
      const chain = ids.map((id, n) => Agent.make(id, { tools: ids.slice(n + 1, n + 2) }))
      const [a, b] = [Agent.make("a", { tools: ["b"] }), Agent.make("b", { tools: ["a"] })]
      const model = TestModel.layer(
        Object.fromEntries(
          [...ids, "a", "b"].map((id) => [id, [({ tools }) => ask(tools[0]!.name.slice(0, -4)), report]])
        )
      )
      const [circle, deep] = yield* Effect.all([Agent.run(a, "Hi"), Agent.run(chain[0]!, "Hi")]).pipe(
        Effect.provide(Layer.provideMerge(Catalog.layer([a, b, ...chain]), model))
      )
      assert.match(circle.text, /cycle \(a → b → a\)/)
      assert.match(deep.text, /"n8_ask".*depth of 8/)
    })
  )

  it.effect.each([
    [undefined, 32],
    [1, 1]
  ] as const)("with concurrency %s, %i of a tree's calls work at once", ([concurrency, expected]) =>
    Effect.gen(function* () {
      let [working, most] = [0, 0]
      const busy = tool(
        "busy",
        Effect.suspend(() => ((most = Math.max(most, ++working)), Effect.map(Effect.sleep(10), () => working--)))
      )
      const lead = Agent.make("lead", { tools: [Agent.make("worker", { tools: [busy] })] })
      const fiber = yield* Effect.forkChild(Agent.run(lead, "Hi", { concurrency }))
      while (fiber.pollUnsafe() === undefined)
        yield* Effect.andThen(Effect.repeat(Effect.yieldNow, { times: 20 }), TestClock.adjust(10))

      assert.strictEqual((yield* Fiber.join(fiber)).text, "done")
      assert.strictEqual(most, expected)
    }).pipe(scripted({ lead: [Array(5).fill(ask("worker")), "done"], worker: [Array(10).fill(call("busy")), "done"] }))
  )

  it.effect("a run inside a tool joins its tree", () =>
    Effect.gen(function* () {
      const inner = Agent.make("inner", { tools: [tool("where", Call.current)] })
      const nest = Tool.make("nest", {
        description: "Nests",
        execute: () => Effect.map(Agent.run(inner, "Hi"), ({ text }) => text)
      })
      const options = { timeout: 5000, metadata: { user: "7" }, concurrency: 1, tokenBudget: 50 }
      const { text, usage } = yield* Agent.run(Agent.make("outer", { tools: [nest] }), "Hi", options)

      expect(JSON.parse(text).data).toMatchObject({
        path: ["outer", "inner"],
        deadline: 5000,
        metadata: { user: "7" },
        tokensLeft: 40
      })
      assert.strictEqual(usage.inputTokens, 9)
    }).pipe(scripted({ outer: [call("nest"), report], inner: [spending(10, call("where")), report] }))
  )
})

describe("people", () => {
  const team = (work: Tool.Tool) => Agent.make("lead", { tools: [Agent.make("worker", { tools: [work] })] })
  const script = scripted({ lead: [ask("worker"), report], worker: [call("work"), report] })
  const refund = tool("work", Effect.succeed("refunded"), { needsApproval: true })

  it.effect("approve from any depth, however long they take", () =>
    Effect.gen(function* () {
      const requests: Array<Call.InputRequest> = []
      const onInput = (request: Call.InputRequest) => (
        requests.push(request),
        Effect.as(Effect.sleep("50 minutes"), true)
      )

      assert.strictEqual((yield* inTime(Agent.run(team(refund), "Hi", { onInput }))).text, "refunded")
      expect(requests).toMatchObject([{ kind: "approval", tool: "work", path: ["lead", "worker"] }])
    }).pipe(script)
  )

  it.effect("are waited for between two events, the second of which holds their answer", () =>
    Effect.gen(function* () {
      const events: Array<AgentEvent> = []
      const onEvent = (event: AgentEvent) => event._tag.startsWith("Input") && events.push(event)
      const onInput = () => Effect.as(Effect.sleep("1 minute"), "too dear")
      yield* inTime(Agent.run(team(refund), "Hi", { onInput, onEvent }))
      yield* Agent.run(team(refund), "Hi", { onEvent })

      const [requested] = events
      assert(requested?._tag === "InputRequested")
      expect(events).toMatchObject([
        { at: 0 },
        { _tag: "InputAnswered", key: requested.key, requestId: requested.request.id, answer: "too dear", at: 60_000 },
        { _tag: "InputRequested" },
        { _tag: "InputAnswered", answer: null }
      ])
    }).pipe(script)
  )

  it.effect("are needed for an approval, while a question can go to the calling model", () =>
    Effect.gen(function* () {
      assert.match((yield* Agent.run(team(refund), "Hi")).text, /approval was denied/)
      const curious = team(tool("work", Call.ask("Which order?")))
      assert.match((yield* Agent.run(curious, "Hi")).text, /nobody answered.*Which order\?/)
      assert.strictEqual((yield* Agent.run(curious, "Hi", { onInput: () => "42" })).text, "42")
    }).pipe(script)
  )
})

describe("a conversation", () => {
  it.effect("keeps finished results after an interrupt, closes open calls, and can be stored and continued", () =>
    Effect.gen(function* () {
      let finalized = false
      const hang = tool(
        "hang",
        Effect.ensuring(
          Effect.never,
          Effect.sync(() => (finalized = true))
        )
      )
      const agent = Agent.make("a", { tools: [ok, hang] })
      const conversation = Conversation.make()
      const fiber = yield* Effect.forkChild(Agent.run(agent, "Hi", { conversation }))
      yield* TestClock.adjust(1)
      const busy = yield* Effect.flip(Agent.run(agent, "Me too", { conversation }))
      assert.strictEqual(conversation.usage.inputTokens, 9)
      yield* Fiber.interrupt(fiber)

      assert.strictEqual(busy.reason._tag, "ConversationBusy")
      assert.isTrue(finalized)
      expect(results(conversation.messages)).toEqual([expect.stringContaining("cancelled"), "fine"])
      const restored = Conversation.make(JSON.parse(JSON.stringify(conversation.messages)))
      const { messages } = yield* Agent.run(agent, "Again", { conversation: restored }).pipe(scripted({ a: "done" }))
      assert.deepStrictEqual(messages.slice(0, 4), conversation.messages)
      assert.lengthOf(messages, 6)
    }).pipe(scripted({ a: spending(10, { toolCalls: [...call("hang").toolCalls!, ...call("ok").toolCalls!] }) }))
  )

  it("closes a stored call that has no result, and names what it cannot read", () => {
    const open = { role: "assistant", parts: [], toolCalls: [{ id: "1", name: "t", arguments: "" }] } as const
    const stray = { role: "tool", toolCallId: "2", name: "t", parts: [], isError: false } as const

    expect(Conversation.make([open]).messages[1]).toMatchObject({ toolCallId: "1", isError: true })
    expect(() => Conversation.make([open, stray])).toThrow(/result at \[1\] follows no open call "2"/)
    expect(() => Conversation.make(JSON.parse('[{"role":"user","content":"Hi"}]'))).toThrow(/parts/)
  })
})

describe("a stream", () => {
  const team = Agent.make("lead", {
    tools: [Agent.make("worker", { tools: [tool("work", Call.progress("halfway"))] })]
  })
  const script = scripted({ lead: [ask("worker"), "done"], worker: [call("work"), "worked"] })

  it.effect("has every level's events as plain JSON, and ends with the result", () =>
    Effect.gen(function* () {
      const events = yield* Stream.runCollect(Agent.stream(team, "Hi"))

      assert.deepStrictEqual(
        events.map(({ _tag, key, parentKey = "-", path }) => `${_tag} ${key} ${parentKey} ${path.join()}`),
        [
          "AgentStarted 0 - lead",
          "ToolStarted 0/0.0.0 0 lead,worker",
          "AgentStarted 0/0.0.0 0 lead,worker",
          "ToolStarted 0/0.0.0/0.0.0 0/0.0.0 lead,worker",
          "Progress 0/0.0.0/0.0.0 0/0.0.0 lead,worker",
          "ToolFinished 0/0.0.0/0.0.0 0/0.0.0 lead,worker",
          "StepFinished 0/0.0.0/0.0 0/0.0.0 lead,worker",
          "TextDelta 0/0.0.0/0.1 0/0.0.0 lead,worker",
          "StepFinished 0/0.0.0/0.1 0/0.0.0 lead,worker",
          "AgentFinished 0/0.0.0 0 lead,worker",
          "ToolFinished 0/0.0.0 0 lead,worker",
          "StepFinished 0/0.0 0 lead",
          "TextDelta 0/0.1 0 lead",
          "StepFinished 0/0.1 0 lead",
          "AgentFinished 0 - lead"
        ]
      )
      expect(events.at(-1)).toMatchObject({ result: yield* Agent.run(team, "Hi") })
      expect(Schema.decodeUnknownSync(Schema.Array(AgentEvent.AgentEvent))(JSON.parse(JSON.stringify(events)))).toEqual(
        events
      )
    }).pipe(script)
  )

  it.effect("slows the producer for a slow reader without timing it out, and ends it when the reader leaves", () =>
    Effect.gen(function* () {
      let [sent, stopped] = [0, false]
      const flood = Effect.forever(
        Effect.suspend(() => Call.progress(String(sent++))),
        { disableYield: true }
      )
      const agent = Agent.make("worker", {
        tools: [
          tool(
            "work",
            Effect.onInterrupt(flood, () => Effect.sync(() => (stopped = true)))
          )
        ]
      })
      const away = Latch.makeUnsafe(false)
      const reader = yield* Agent.stream(agent, "Hi").pipe(
        Stream.tap(() => away.await),
        Stream.take(500),
        Stream.runCollect,
        Effect.forkChild
      )
      yield* Effect.repeat(Effect.yieldNow, { times: 50 })
      yield* TestClock.adjust("1 hour")
      assert.isBelow(sent, 50)
      yield* away.open

      expect((yield* Fiber.join(reader)).at(-1)).toMatchObject({ _tag: "Progress", text: "497" })
      assert.isTrue(stopped)
    }).pipe(script)
  )

  it.effect("has steps whose keys are positions, whatever ids the model gives", () =>
    Effect.gen(function* () {
      const steps: Array<string> = []
      const spy = Executor.layer((step, run) => (steps.push(`${step.kind} ${step.key}`), run))
      const { messages } = yield* Agent.run(Agent.make("a", { tools: [ok] }), "Hi").pipe(Effect.provide(spy))

      assert.deepStrictEqual(steps, [
        "agent 0",
        "decision 0/0:tools",
        "model 0/0.0",
        "tool 0/0.0.0",
        "tool 0/0.0.1",
        "model 0/0.1"
      ])
      expect(messages.slice(2, 4)).toMatchObject([{ toolCallId: "same" }, { toolCallId: "call_1_1" }])
    }).pipe(scripted({ a: [{ toolCalls: Array(2).fill({ id: "same", name: "ok", arguments: "" }) }, "done"] }))
  )
})
