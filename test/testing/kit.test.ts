import { assert, describe, expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import {
  Agent,
  AgentClient,
  buildAgentTools,
  Call,
  Catalog,
  type CatalogError,
  Model,
  type RunError,
  Tool
} from "effect-troupe"
import { Faults, MockAgent, TestModel } from "effect-troupe/testing"
import { z } from "zod"
import { ask, inTime, report, tool } from "../agent/kit.ts"

const never = Effect.die("the real one ran")
const review = Tool.make("review", {
  description: "Reviews",
  inputSchema: z.object({ diff: z.string() }),
  execute: () => never
})
const real = Agent.fromTools("reviewer", { tools: [review] })

describe("MockAgent", () => {
  const script = TestModel.layer({
    lead: [[TestModel.call("reviewer_review", { diff: "+1" }), TestModel.call("reviewer_review", { diff: 1 })], report]
  })

  it.effect.each([
    ["by value", [real], Layer.empty],
    ["through the catalog", ["reviewer"], Catalog.layer([real])]
  ] as const)("replaces an agent %s, behind its real schema", ([, tools, catalog]) =>
    Effect.gen(function* () {
      const mock = MockAgent.make("reviewer", { review: ({ diff }) => `${diff} is fine` })
      const { text } = yield* Agent.run(Agent.make("lead", { tools: [...tools] }), "Hi", {
        metadata: { user: "7" }
      }).pipe(Effect.provide([catalog, MockAgent.layer([mock]), script]))
      assert.match(text, /^\+1 is fine \| .*schema: diff/)
      assert.deepStrictEqual(mock.calls, [
        { skill: "review", input: { diff: "+1" }, metadata: { user: "7" }, interrupted: false }
      ])
    })
  )

  it.effect("stands in for an id that no catalog has, a plain tool, a remote agent and a nested run", () =>
    Effect.gen(function* () {
      const remote = yield* AgentClient.fromCard({
        agentId: "far",
        skills: [{ name: "ask" }],
        endpoint: { address: "a2a://127.0.0.1:1" }
      })
      const nest = Tool.make("nest", {
        description: "Nests",
        execute: () => Effect.map(Agent.run(Agent.make("inner"), "Hi"), ({ text }) => text)
      })
      const lead = Agent.make("lead", { tools: ["absent", tool("plain", never), remote, nest] })
      const mocks = ["absent", "plain", "far", "inner"].map((id) => MockAgent.make(id, { ask: id }))
      const calls = [ask("absent"), TestModel.call("plain"), ask("far"), TestModel.call("nest")]
      const { text } = yield* Agent.run(lead, "Hi").pipe(
        Effect.provide([MockAgent.layer(mocks), TestModel.layer({ lead: [calls, report] })])
      )

      assert.strictEqual(text, "absent | plain | far | inner")
    })
  )

  it.effect("answers from a list, meets the real timeout and never falls through to the real agent", () =>
    Effect.gen(function* () {
      const mock = MockAgent.make("reviewer", {
        review: [Effect.never, new Error("no"), async () => ({ ok: true }), "last"]
      })
      const outcome = (mock: MockAgent.MockAgent) =>
        Agent.call(real, "review", { diff: "" }).pipe(
          Effect.catch((error) => Effect.succeed(error.reason._tag)),
          Effect.provide(MockAgent.layer([mock])),
          inTime
        )

      assert.deepStrictEqual(yield* Effect.replicateEffect(outcome(mock), 5), [
        "TimedOut",
        "Failed",
        '{"ok":true}',
        "last",
        "last"
      ])
      assert.deepStrictEqual(
        mock.calls.map(({ interrupted }) => interrupted),
        [true, false, false, false, false]
      )
      const partial = MockAgent.layer([MockAgent.make("reviewer", { other: "" })])
      const error = yield* Effect.flip(Agent.call(real, "review", { diff: "" }).pipe(Effect.provide(partial)))
      assert.include(error.message, 'no answer for "review"')
    })
  )

  it.live("is served on a port for Promise code, with a real agent's schemas if it is like one", () =>
    Effect.gen(function* () {
      const mock = MockAgent.make("reviewer", { review: Effect.as(Call.progress("reading"), "fine") }, { like: real })
      const progress: Array<string> = []
      const { card } = yield* MockAgent.serve(mock)
      const [served] = buildAgentTools([card], { parentStream: { send: ({ text }) => progress.push(text) } }).tools

      assert.strictEqual(yield* Effect.promise(() => served!.execute({ diff: "+1" })), "fine")
      yield* Effect.promise(() => expect(served!.execute({})).rejects.toThrow(/diff/))
      assert.deepStrictEqual([progress, mock.calls.length], [["reading"], 1])
    })
  )
})

describe("TestModel", () => {
  it.effect(
    "answers for an agent with its own model, from the start in each run, and says when its script is short",
    () =>
      Effect.gen(function* () {
        const agent = Agent.make("a", { model: Model.make({ name: "real", generate: () => never }) })
        const texts = yield* Effect.replicateEffect(
          Effect.map(Agent.run(agent, "Hi"), ({ text }) => text),
          2
        )

        assert.deepStrictEqual(texts, ["first", "first"])
        assert.include((yield* Effect.flip(Agent.run(Agent.make("b"), "Hi"))).message, 'script of "b" ended after 1')
        assert.include((yield* Effect.flip(Agent.run(Agent.make("c"), "Hi"))).message, 'no script for "c"')
      }).pipe(Effect.provide(TestModel.layer({ a: ["first", "second"], b: [TestModel.call("x")] })))
  )
})

it.effect("a script keeps its place in a run that went on under another layer meanwhile", () =>
  Effect.gen(function* () {
    const agent = Agent.make("a", { tools: [tool("pay", Effect.void, { needsApproval: true })] })
    const script = { a: [TestModel.call("pay"), TestModel.call("pay"), "done"] }
    const approve = ({ reason }: RunError | CatalogError) => {
      assert(reason._tag === "Suspended")
      return Agent.resume(agent, reason.state, { [reason.pending[0]!.id]: true })
    }
    const { text } = yield* Effect.flip(Agent.run(agent, "Hi", { onInput: "suspend" })).pipe(
      Effect.flatMap((first) => Effect.provide(Effect.flip(approve(first)), TestModel.layer(script))),
      Effect.flatMap(approve),
      Effect.provide(TestModel.layer(script))
    )
    assert.strictEqual(text, "done")
  })
)

describe("Faults", () => {
  const outcomes = (seed: number, mockFirst: boolean) => {
    const layers = [
      MockAgent.layer([MockAgent.make("reviewer", { review: "fine" })]),
      Faults.layer({ seed, fail: 0.3, hang: 0.2, delay: 1000 })
    ] as const
    return Agent.call(real, "review", { diff: "" }).pipe(
      Effect.catch((error) => Effect.succeed(error.reason._tag)),
      (call) => Effect.replicateEffect(call, 30, { concurrency: "unbounded" }),
      Effect.provide(mockFirst ? Layer.merge(layers[0], layers[1]) : Layer.merge(layers[1], layers[0])),
      inTime
    )
  }

  it.effect("replay from their seed, and reach mocks in either order of layers", () =>
    Effect.gen(function* () {
      const first = yield* outcomes(1, true)
      assert.sameMembers([...new Set(first)], ["fine", "Failed", "TimedOut"])
      assert.deepStrictEqual(yield* outcomes(1, false), first)
      assert.notDeepEqual(yield* outcomes(2, true), first)
    })
  )

  it.effect("overload a model, which is retried", () =>
    Effect.gen(function* () {
      let retries = 0
      const error = yield* Agent.run(Agent.make("a"), "Hi", {
        onEvent: ({ _tag }) => _tag === "Retrying" && retries++
      }).pipe(Effect.provide([TestModel.layer({ a: "fine" }), Faults.layer({ fail: 1 })]), Effect.flip, inTime)
      expect([error.reason, retries]).toMatchObject([{ reason: { _tag: "Overloaded" } }, 3])
      expect(() => Faults.layer({ fail: 30 })).toThrow(/chance from 0 to 1/)
    })
  )
})
