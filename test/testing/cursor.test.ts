import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { assert, describe, expect, it, onTestFinished } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { Agent, Conversation, Message, Model, Tool } from "effect-troupe"
import { Durable, Thread } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"

const { call } = TestModel
const ask = (id: string) => call(`${id}_ask`, { message: "Hi" })
const chat = (scripts: TestModel.Scripts) => TestModel.layer(scripts, { strict: true, cursor: "conversation" })
const results = ({ messages }: Model.Request) =>
  messages
    .slice(messages.findLastIndex(({ role }) => role !== "tool") + 1)
    .map(({ parts }) => Message.toText(parts))
    .join(" ")

const wait = Tool.make("wait", { description: "Waits", execute: () => Effect.yieldNow })
const helper = Agent.make("helper", { tools: [wait] })
const lead = Agent.make("lead", { tools: [helper] })
const twoTurns = { lead: [ask("helper"), results, ask("helper"), results], helper: [call("wait"), "one", "two"] }

const say = (conversation: Conversation.Conversation, agent = lead) =>
  Effect.map(Agent.run(agent, "Hi", { conversation }), ({ text }) => text)

describe('cursor: "conversation"', () => {
  it.effect("reads on across turns, for sub-agents too, and starts each conversation at the top", () =>
    Effect.gen(function* () {
      const [a, b] = [Conversation.make(), Conversation.make()]
      const texts = yield* Effect.provide(Effect.all([say(a), say(b), say(a), say(b)]), chat(twoTurns))
      assert.deepStrictEqual(texts, ["one", "one", "two", "two"])
    })
  )

  it.effect("is not the default", () =>
    Effect.gen(function* () {
      const a = Conversation.make()
      assert.deepStrictEqual(yield* Effect.provide(Effect.all([say(a), say(a)]), TestModel.layer(twoTurns)), [
        "one",
        "one"
      ])
    })
  )

  it.effect("follows a rebuilt conversation past a failed turn and a refused answer", () =>
    Effect.gen(function* () {
      const agent = Agent.make("lead", { checkOutput: (text) => (text === "rude" ? "Be kind." : undefined) })
      const first = Conversation.make()
      yield* Effect.flip(say(first, agent))
      yield* Effect.flip(say(Conversation.make(), agent))
      const second = Conversation.make(JSON.parse(JSON.stringify(first.messages)))
      assert.strictEqual(yield* say(second, agent), "kind")
      assert.strictEqual(yield* say(Conversation.make(second.messages), agent), "Bye.")
    }).pipe(Effect.provide(chat({ lead: [new Error("down"), "rude", "kind", "Bye."] })))
  )

  it.effect("finds each agent's place in a history that another layer wrote, across handoffs", () =>
    Effect.gen(function* () {
      const triage = Agent.make("triage", { handoffs: [Agent.make("billing", { handoffs: ["triage"] })] })
      const scripts = { triage: [call("transfer_to_billing"), "Back."], billing: ["Paid.", call("transfer_to_triage")] }
      const conversation = Conversation.make()
      yield* Effect.provide(say(conversation, triage), TestModel.layer(scripts))
      assert.strictEqual(yield* Effect.provide(say(conversation, triage), chat(scripts)), "Back.")
    })
  )

  it.effect("gives each of two parallel calls its own part of a sub-agent's script", () =>
    Effect.gen(function* () {
      const model = chat({
        lead: [[ask("helper"), ask("helper")], results],
        helper: [call("wait"), "one", call("wait"), "two"]
      })
      assert.strictEqual(yield* Effect.provide(say(Conversation.make()), model), "one two")
    })
  )

  it.live("reads on in a thread, and after its runner restarts", () =>
    Effect.gen(function* () {
      const folder = mkdtempSync(join(tmpdir(), "cursor-"))
      onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
      const runner = (strict: boolean) =>
        Layer.provide(
          Durable.layerSqlite({ agents: [lead], filename: join(folder, "runs.db") }),
          TestModel.layer(twoTurns, { strict, cursor: "conversation" })
        )
      const turn = (id: string) => Effect.map(Thread.make(lead, { owner: "ann", id }).run("Hi"), ({ text }) => text)
      const before = yield* Effect.provide(Effect.all([turn("a"), turn("b"), turn("a")]), runner(false))
      assert.deepStrictEqual(before, ["one", "one", "two"])
      assert.strictEqual(yield* Effect.provide(turn("b"), runner(true)), "two")
    })
  )
})

describe("passthrough", () => {
  const real = (name: string) =>
    Model.make({ name, generate: () => Effect.succeed({ text: name, usage: { inputTokens: 1 } }) })
  const model = TestModel.layer({ lead: [ask("helper"), results] }, { strict: true, passthrough: ["helper"] })

  it.effect("leaves an agent its own model", () =>
    Effect.gen(function* () {
      const agent = Agent.make("lead", { tools: [Agent.make("helper", { model: real("own") })] })
      assert.strictEqual((yield* Effect.provide(Agent.run(agent, "Hi"), model)).text, "own")
    })
  )

  it.effect("leaves it the model of an outer layer, which its tokens are counted under", () =>
    Effect.gen(function* () {
      const run = Effect.provide(Agent.run(lead, "Hi"), model)
      const { text, usage } = yield* Effect.provide(run, Model.layer(real("outer")))
      assert.strictEqual(text, "outer")
      assert.sameMembers(Object.keys(usage.byModel), ["test", "outer"])
    })
  )

  it("says so if the agent has neither", () =>
    expect(Effect.runPromise(Effect.provide(Agent.run(lead, "Hi"), model))).rejects.toThrow(
      '"helper" is in passthrough, but has no model'
    ))
})

it.each([
  [{ cursor: "thread" }, 'cursor must be "run" or "conversation", not "thread"'],
  [{ strict: "yes" }, "strict must be true or false"],
  [{ passthrough: "judge" }, "passthrough must be a list"],
  [{ passthrough: ["lead"] }, '"lead" is in passthrough, and has a script too'],
  [{ stict: true }, 'there is no option "stict"']
])("TestModel.layer refuses %j", (options: object, message) => {
  expect(() => TestModel.layer({ lead: "Hi" }, options)).toThrow(message)
})
