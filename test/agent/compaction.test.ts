import { assert, describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Agent, Conversation, type Message, type Model, ModelError } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { storedRuns } from "../durable/storedRuns.ts"
import { tool } from "./kit.ts"
import { ship } from "./teams.ts"
import { collect, lines, said, watched } from "./watch.ts"

const { call } = TestModel
const overflow = ModelError.of("ContextOverflow")
const read = (length: number) => tool("read", Effect.succeed("x".repeat(length)))
const sizeOf = ({ instructions, messages }: Model.Request) =>
  Math.ceil((instructions + lines(messages).join()).length / 4)

/** A model with a window, which makes `reads` calls and then gives the replies of `then`. */
const reader = (window: number, reads: number, then: Array<string | Model.Reply> = ["Done"]) => {
  let steps = 0
  return watched((request) => {
    const usage = { inputTokens: sizeOf(request), outputTokens: 5 }
    if (usage.inputTokens > window) return overflow
    const reply = request.purpose === "compaction" ? "So far, so good." : steps++ < reads ? call("read") : then.shift()
    return { ...(typeof reply === "string" ? { text: reply } : reply), usage }
  })
}

const summaries = (messages: ReadonlyArray<Message.Message>) =>
  messages.filter((message) => message.role === "user" && message.compaction !== undefined)

const chat = (turns: number, length = 400): Array<Message.Message> =>
  Array.from({ length: turns }, (_, turn): Array<Message.Message> => [
    { role: "user", parts: [{ type: "text", text: `Question ${turn} ${"q".repeat(length)}` }] },
    { role: "assistant", parts: [{ type: "text", text: `Answer ${turn}` }], toolCalls: [] }
  ]).flat()

it.effect("a long run stays under `at`, keeps its whole history and counts the summariser", () =>
  Effect.gen(function* () {
    const [{ model, requests }, { events, onEvent }] = [reader(1100, 40), collect()]
    const agent = Agent.make("a", { model, tools: [read(400)], maxSteps: 41, compaction: { at: 1000, keep: 3 } })
    const { messages, usage } = yield* Agent.run(agent, "Read", { onEvent })
    assert.isAtMost(Math.max(...requests.map(sizeOf)), 1000)
    assert.isAbove(summaries(messages).length, 2)
    assert.lengthOf(messages, 82 + summaries(messages).length)
    assert.lengthOf(
      events.filter(({ _tag }) => _tag === "Compacted"),
      summaries(messages).length
    )
    expect([usage.inputTokens, said(events)]).toEqual([requests.map(sizeOf).reduce((a, b) => a + b), "Done"])

    // The three that are kept would begin with a result, so its call is kept too.
    const after = requests.find(({ messages }) => summaries(messages).length > 0)
    expect(after?.messages.map(({ role }) => role)).toEqual(["user", "assistant", "tool", "assistant", "tool"])
    assert.include(lines(after?.messages)[0], "So far, so good.")
  })
)

it.effect("a later run on the stored history is sent the summary, and does not summarise again", () =>
  Effect.gen(function* () {
    const [main, small] = [reader(10_000, 0, ["One", "Two"]), reader(1000, 0)]
    const agent = Agent.make("a", { model: main.model, compaction: { at: 1000, keep: 2, model: small.model } })
    const { messages } = yield* Agent.run(agent, "First", { conversation: Conversation.make(chat(50)) })
    const asked = small.requests.length
    yield* Agent.run(agent, "Second", { conversation: Conversation.make(JSON.parse(JSON.stringify(messages))) })
    expect(lines(main.requests[1]?.messages).slice(1)).toEqual([
      "assistant: Answer 49",
      "user: First",
      "assistant: One",
      "user: Second"
    ])
    assert.lengthOf(small.requests, asked)
    // The history is five windows long, and the summariser has read all of it.
    const transcript = small.requests.flatMap(({ messages }) => lines(messages)).join()
    expect([0, 25, 49].map((turn) => transcript.includes(`Question ${turn} `))).toEqual([true, true, true])
    assert.isAtMost(Math.max(...small.requests.map(sizeOf)), 1000)
  })
)

it.effect("`true` compacts after an overflow, within the same step", () =>
  Effect.gen(function* () {
    const [{ model }, steps] = [reader(1500, 0), new Array<number>()]
    const agent = Agent.make("a", {
      model,
      compaction: true,
      maxSteps: 1,
      beforeStep: ({ step }) => void steps.push(step)
    })
    const { messages, text } = yield* Agent.run(agent, "Next", { conversation: Conversation.make(chat(100)) })
    expect([text, steps, summaries(messages).length]).toEqual(["Done", [0], 1])
  })
)

it.effect.each([true, { at: 900 }])(
  "with %j, a result that cannot fit is cut for the model, and stays whole in the log",
  (compaction) =>
    Effect.gen(function* () {
      const { model, requests } = reader(1000, 1)
      const { messages } = yield* Agent.run(Agent.make("a", { model, tools: [read(50_000)], compaction }), "Read")
      assert.include(lines(requests.at(-1)?.messages).at(-1), "The result was cut")
      assert.isAbove(lines(messages)[2]?.length ?? 0, 50_000)
    })
)

it.effect("one message that can never fit fails as an overflow, and the next run gets past it", () =>
  Effect.gen(function* () {
    const [agent, conversation] = [
      Agent.make("a", { model: reader(1000, 0).model, compaction: true }),
      Conversation.make()
    ]
    const { reason } = yield* Effect.flip(Agent.run(agent, "x".repeat(20_000), { conversation }))
    expect(reason).toMatchObject({ reason: { _tag: "ContextOverflow" } })
    assert.strictEqual((yield* Agent.run(agent, "Shorter", { conversation })).text, "Done")
  })
)

it.effect.each([new Error("down"), ""])("a summariser that gives %j leaves the history as it was", (failure) =>
  Effect.gen(function* () {
    const conversation = Conversation.make(chat(20))
    const agent = Agent.make("a", {
      model: reader(10_000, 0).model,
      compaction: { at: 500, model: watched(() => failure).model }
    })
    assert.strictEqual((yield* Effect.flip(Agent.run(agent, [], { conversation }))).reason._tag, "ModelError")
    expect(conversation.messages).toEqual(chat(20))
  })
)

it.effect("a refused answer does not reach the summariser", () =>
  Effect.gen(function* () {
    const { model, requests } = watched(["It is 4242", call("read"), call("read"), overflow, "Summary", "Hidden"])
    const checkOutput = (text: string) => (text.includes("4242") ? "no" : undefined)
    yield* Agent.run(Agent.make("a", { model, tools: [read(100)], checkOutput, compaction: { keep: 2 } }), "Card?")
    expect([requests[4]?.purpose, lines(requests[4]?.messages).join()]).toEqual([
      "compaction",
      expect.not.stringContaining("4242")
    ])
  })
)

describe.each(storedRuns)("a %s run", (_, newRun) => {
  it.live.each([true, { at: 900 }])("with %j does not summarise again after a wait", (compaction) =>
    Effect.gen(function* () {
      const [run, { model, requests }] = [newRun(), reader(1000, 12, [call("ship"), "Sent"])]
      const agent = Agent.make("a", { model, tools: [read(400), ship], compaction })
      yield* run.start(agent)
      const before = requests.length
      const { result } = yield* run.resume(agent, { ship: true })
      expect([result?.text, requests.length, summaries(result?.messages ?? []).length]).toEqual(["Sent", before + 1, 1])
      expect(requests.at(-1)?.messages.slice(0, -2)).toEqual(requests.at(-2)?.messages)
      assert.strictEqual(
        result?.usage.inputTokens,
        requests
          .map(sizeOf)
          .filter((size) => size <= 1000)
          .reduce((a, b) => a + b)
      )
    })
  )
})

it.effect("a refusal that the model has yet to read outlasts a summary, though a note has come after it", () =>
  Effect.gen(function* () {
    const { model, requests } = watched([call("read"), "It is 4242", overflow, "Summary", "Hidden"])
    const agent = Agent.make("a", {
      model,
      tools: [read(100)],
      beforeStep: ({ step }) => ({ note: `Note ${step}` }),
      checkOutput: (text) => (text.includes("4242") ? "no cards" : undefined),
      compaction: { keep: 1 }
    })
    yield* Agent.run(agent, "Card?")
    expect(lines(requests.at(-1)?.messages).slice(1)).toEqual([
      "assistant: It is 4242",
      "user: Your answer was refused: no cards\nAnswer again.",
      "user: Note 2"
    ])
  })
)
