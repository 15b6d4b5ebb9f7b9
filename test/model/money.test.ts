import { assert, describe, expect, it } from "@effect/vitest"
import { Effect, Latch } from "effect"
import { Agent, AgentClient, AgentServer, Call, Conversation, Model, ModelError } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { ask, inTime, suspended, tool } from "../agent/kit.ts"
import { ship } from "../agent/teams.ts"
import { watched } from "../agent/watch.ts"
import { database, runId } from "../durable/storedRuns.ts"

const { call } = TestModel
/** A reply of 9 tokens in and 1 out costs 0.1. */
const price = { input: 10_000, output: 10_000 }
const tools = [tool("look", Effect.succeed("found")), ship]
const looking = () => watched(({ toolChoice }) => (toolChoice === "none" ? "Done" : call("look")), { price })

it.effect.each([
  [{ input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75 }, 0.3 + 0.18 + 1.125 + 1.5],
  [{ input: 3, output: 15 }, 3 + 1.5],
  [undefined, undefined]
] as const)("the price %j gives the cost", ([price, cost]) =>
  Effect.gen(function* () {
    const usage = { inputTokens: 1e6, outputTokens: 1e5, cacheReadTokens: 6e5, cacheWriteTokens: 3e5 }
    const result = yield* Agent.run(
      Agent.make("a", { model: watched([{ text: "Hi", usage }], price && { price }).model }),
      "Hi"
    )
    expect(result.usage.cost).toEqual(cost && expect.closeTo(cost, 9))
  })
)

it.each([-1, NaN, Infinity, "3", undefined])("%s is refused as a price", (input) =>
  assert.throws(() => watched([], { price: { input: input as number, output: 1 } }), /input price of "watched" must be/)
)

it.each([-1, NaN])("%s is refused as a costBudget", (costBudget) =>
  assert.throws(() => Agent.make("a", { costBudget }), "costBudget must be")
)

describe("a costBudget", () => {
  it.effect.each(["run", "agent", "tree"])("on the %s stops the model once it is spent", (place) =>
    Effect.gen(function* () {
      const [{ model, requests }, on] = [looking(), (where: string) => (where === place ? { costBudget: 0.3 } : {})]
      const error = yield* Effect.flip(
        Call.within(on("tree"))(Agent.run(Agent.make("a", { model, tools, ...on("agent") }), "Hi", on("run")))
      )
      expect([error, requests.length]).toMatchObject([{ reason: { _tag: "BudgetSpent" }, usage: { cost: 0.3 } }, 3])
      assert.include(error.message, "raise costBudget")
    })
  )

  it.effect('leaves one last call with onLimit "answer"', () =>
    Effect.map(
      Agent.run(Agent.make("a", { model: looking().model, tools, costBudget: 0.1, onLimit: "answer" }), "Hi"),
      (result) => expect(result).toMatchObject({ text: "Done", stopReason: "costBudget", usage: { cost: 0.2 } })
    )
  )

  it.effect("refuses a fallback with no price before it is called", () =>
    Effect.gen(function* () {
      const free = watched(["Hi"], { name: "free" })
      const model = Model.fallback([watched([new Error("down")], { price }).model, free.model])
      const error = yield* Effect.flip(Agent.run(Agent.make("a", { model }), "Hi", { costBudget: 1 }))
      expect([error.message, free.requests]).toEqual([expect.stringMatching(/"free".*no price/), []])
    })
  )

  it.effect("holds through a suspension, and a resume may raise it", () =>
    Effect.gen(function* () {
      const agent = Agent.make("a", {
        model: watched((_, count) => (count === 0 ? call("ship") : "Sent"), { price }).model,
        tools
      })
      const { state, yes } = yield* suspended(Agent.run(agent, "Hi", { costBudget: 0.1, onInput: "suspend" }))
      assert.strictEqual((yield* Effect.flip(Agent.resume(agent, state, yes))).reason._tag, "BudgetSpent")
      assert.strictEqual((yield* Agent.resume(agent, state, yes, { costBudget: 1 })).usage.cost, 0.2)
    })
  )

  it.live("reaches a remote agent, whose cost is in the sum", () =>
    Effect.gen(function* () {
      const { model, requests } = looking()
      const server = yield* AgentServer.make(Agent.make("clerk", { model, tools }), { port: 0 })
      const remote = yield* AgentClient.fromCard(server.card)
      const lead = Agent.make("lead", { model: watched([ask("clerk")], { price }).model, tools: [remote] })
      const error = yield* Effect.flip(Agent.run(lead, "Hi", { costBudget: 0.3 }))
      expect([error, requests.length]).toMatchObject([{ reason: { _tag: "BudgetSpent" }, usage: { cost: 0.3 } }, 2])
    })
  )
})

it.effect.each([
  ["is cancelled", Effect.never, ["a"]],
  ["ends early", ModelError.of("Incomplete"), ["a"]],
  ["is refused", ModelError.of("InvalidRequest"), []]
] as const)("a call that %s gives the unreported agents", ([, reply, unreported]) =>
  Effect.gen(function* () {
    const [model, conversation] = [
      Model.make({ name: "m", price, maxRetries: 0, generate: () => reply }),
      Conversation.make()
    ]
    yield* Effect.flip(inTime(Agent.run(Agent.make("a", { model }), "Hi", { conversation, timeout: 1000 })))
    expect(conversation.usage.unreported).toEqual(unreported)
  })
)

it.live("a call that is cut off as its runner stops leaves its agent unreported", () =>
  Effect.gen(function* () {
    const [{ withRunner }, began] = [database(), Latch.makeUnsafe()]
    const agentWith = (reply: Effect.Effect<Model.Reply>) =>
      Agent.make("a", { model: Model.make({ name: "m", price, generate: () => reply }) })
    const first = agentWith(Effect.andThen(began.open, Effect.never))
    yield* Effect.andThen(Durable.start(first, "Hi", { runId }), began.await).pipe(withRunner(first))
    const second = agentWith(Effect.succeed({ text: "Done", usage: { inputTokens: 9, outputTokens: 1 } }))
    const { usage } = yield* Durable.run(second, "Hi", { runId }).pipe(withRunner(second))
    expect(usage).toMatchObject({ cost: 0.1, unreported: ["a"] })
  })
)
