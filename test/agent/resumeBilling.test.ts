import { assert, describe, it } from "@effect/vitest"
import { Effect } from "effect"
import { Agent, AgentClient, AgentServer, Call, Conversation, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { ask, spending, suspended, tokens, tool } from "./kit.ts"

const { call } = TestModel

const refund = tool("refund", Effect.succeed("refunded"), { needsApproval: true })
const clerk = Agent.make("clerk", { tools: [refund] })

const scripted = Effect.provide(
  TestModel.layer({
    lead: [spending(1, ask("clerk")), spending(10)],
    boss: [spending(1, call("work")), spending(10)],
    clerk: [spending(100, call("refund")), spending(1000)],
    writer: spending(100)
  })
)

describe("a resume bills each token once", () => {
  it.effect("when the sub-agent that waited may no longer be called", () =>
    Effect.gen(function* () {
      const gated = clerk.tools.map((skill) => ({ ...skill, active: (context: unknown) => context === "open" }))
      const lead = Agent.make("lead", { tools: gated })
      const { load, state, yes } = yield* suspended(Agent.run(lead, "Hi", { onInput: "suspend", context: "open" }))
      const conversation = load()
      const result = yield* Agent.resume(lead, state, yes, { conversation, context: "closed" })

      assert.deepStrictEqual([conversation, result].map(tokens), [10, 111])
    }).pipe(scripted)
  )

  it.effect("when a tool that runs again asks a model something else, and the budget knows of both", () =>
    Effect.gen(function* () {
      let drafts = 0
      const draft = Effect.suspend(() => Agent.run(Agent.make("writer"), `Draft ${++drafts}`))
      const work = Tool.make("work", { description: "Works", execute: () => Effect.andThen(draft, Call.ask("Send?")) })
      const boss = Agent.make("boss", { tools: [work] })
      const { load, state, yes } = yield* suspended(Agent.run(boss, "Hi", { onInput: "suspend" }))
      const conversation = load()
      const result = yield* Agent.resume(boss, state, yes, { conversation })
      const error = yield* Effect.flip(Agent.resume(boss, state, yes, { tokenBudget: 201 }))

      assert.deepStrictEqual([conversation, result].map(tokens), [110, 211])
      assert.strictEqual(error.reason._tag, "BudgetSpent")
    }).pipe(scripted)
  )

  it.effect("to the tree that it runs in", () =>
    Effect.gen(function* () {
      const { state, yes } = yield* suspended(Agent.run(clerk, "Hi", { onInput: "suspend" }))
      const result = yield* Agent.resume(clerk, state, yes)

      assert.deepStrictEqual([result, yield* Call.current].map(tokens), [1100, 1100])
    }).pipe(Call.within({}), scripted)
  )

  it.live("when a remote agent asks twice", () =>
    Effect.gen(function* () {
      const { address } = yield* AgentServer.AgentServer
      const lead = Agent.make("lead", { tools: [yield* AgentClient.connect(address)] })
      const conversation = Conversation.make()
      const answered: Array<string> = []
      const options = {
        conversation,
        onEvent: (event) => event._tag === "InputAnswered" && answered.push(event.requestId)
      } satisfies Agent.ResumeOptions
      const first = yield* suspended(Agent.run(lead, "Hi", { ...options, onInput: "suspend" }))
      const idle = yield* suspended(Agent.resume(lead, first.state, {}, options))
      const second = yield* suspended(Agent.resume(lead, idle.state, first.yes, options))
      assert.strictEqual(tokens(conversation), 201)
      const result = yield* Agent.resume(lead, second.state, second.yes, options)

      assert.deepStrictEqual([conversation, result].map(tokens), [1211, 1211])
      assert.deepStrictEqual(conversation.usage, result.usage)
      assert.deepStrictEqual(answered, Object.keys({ ...first.yes, ...second.yes }))
    }).pipe(
      Effect.provide(AgentServer.layer(clerk, { port: 0, host: "127.0.0.1" })),
      Effect.provide(
        TestModel.layer({
          lead: [spending(1, ask("clerk")), spending(10)],
          clerk: [spending(100, call("refund")), spending(100, call("refund")), spending(1000)]
        })
      )
    )
  )
})
