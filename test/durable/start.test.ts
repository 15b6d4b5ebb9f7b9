import { assert, describe, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Agent, Conversation, type Message, Model } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { tool } from "../agent/kit.ts"
import { database, runId } from "./storedRuns.ts"

const model = Model.make({ name: "test", generate: () => Effect.succeed({ text: "Done." }) })

/** The message with which `start` is refused. Nothing may have been stored. */
const refusalOf = Effect.fnUntraced(function* <A>(
  start: Effect.Effect<A, { reason: { _tag: string }; message: string }, Durable.Durable>
) {
  const outcome = yield* Effect.result(start)
  assert(outcome._tag === "Failure", "the run was accepted")
  assert.strictEqual(outcome.failure.reason._tag, "InvalidInput")
  assert.isEmpty(yield* Durable.list())
  return outcome.failure.message
})

describe("a durable run that could never work is refused at its start:", () => {
  const lead = Agent.make("lead", { model })
  const parts = [{ type: "text", text: "Hello" }] as const
  const result: Message.Message = { role: "tool", toolCallId: "c0", name: "look", parts, isError: false }
  const holding = (messages: ReadonlyArray<Message.Message>) => ({ messages, usage: Conversation.make().usage })

  it.live.each<[string, Array<Message.Message>, RegExp]>([
    ["begins with a tool's result", [result], /follows no open call/],
    ["has a result for no call", [{ role: "assistant", parts, toolCalls: [] }, result], /follows no open call/],
    ["has a malformed message", JSON.parse('[{ "role": "system", "parts": [] }]'), /conversation/]
  ])("one whose conversation %s", ([, messages, why]) =>
    Effect.gen(function* () {
      assert.match(yield* refusalOf(Durable.start(lead, "Go", { conversation: holding(messages) })), why)
    }).pipe(database().withRunner(lead))
  )

  it.live("one whose input is neither text nor parts", () =>
    Effect.gen(function* () {
      assert.match(yield* refusalOf(Durable.start(lead, JSON.parse("42"))), /string/)
    }).pipe(database().withRunner(lead))
  )

  it.live("one whose input does not fit the agent's inputSchema, which leaves its id free", () => {
    const typed = Agent.make("typed", { model, inputSchema: Schema.Struct({ amount: Schema.FiniteFromString }) })
    return Effect.gen(function* () {
      assert.match(yield* refusalOf(Durable.start(typed, { amount: "much" }, { runId })), /amount/)
      assert.strictEqual((yield* Durable.run(typed, { amount: "5" }, { runId })).text, "Done.")
    }).pipe(database().withRunner(typed))
  })
})

describe("an agent that has the id of a runner's agent", () => {
  const define = (instructions: string, ...ids: Array<string>) =>
    Agent.make("lead", { model, instructions, tools: ids.map((id) => tool(id, Effect.void)) })
  const registered = define("Be brief.", "look", "pay")

  it.live.each([
    ["other instructions", define("Be thorough.", "look", "pay"), ["instructions"]],
    ["a tool more", define("Be brief.", "look", "pay", "ship"), ["tools"]],
    ["a tool less", define("Be brief.", "look"), ["tools"]],
    ["another tool", define("Be brief.", "look", "ship"), ["tools"]],
    ["other instructions and tools", define("Be thorough."), ["instructions", "tools"]]
  ] as const)("is refused if it has %s, and the error says what differs", ([, other, differences]) =>
    Effect.gen(function* () {
      for (const message of [
        yield* refusalOf(Durable.start(other, "Go")),
        yield* refusalOf(Durable.run(other, "Go"))
      ]) {
        assert.deepStrictEqual(
          ["instructions", "tools"].filter((word) => message.includes(word)),
          [...differences]
        )
      }
    }).pipe(database().withRunner(registered))
  )

  it.live("runs if it is defined in the same way, though it is another object", () =>
    Effect.gen(function* () {
      assert.strictEqual((yield* Durable.run(define("Be brief.", "look", "pay"), "Go")).text, "Done.")
    }).pipe(database().withRunner(registered))
  )
})
