import { Effect, Stream } from "effect"
import { Agent, Conversation, Tool } from "effect-troupe"
import { OpenAiModel } from "effect-troupe/openai"
import { describe, expect, it } from "vitest"
import type { Reply } from "../../stand-ins/index.ts"
import { type Json, objectsOf } from "../../stand-ins/json.ts"
import { call, deltas, setUp } from "./kit.ts"

const done = { text: "Done." }
const oslo = '{"city":"Oslo"}'
const rome = '{"city":"Rome"}'
const both = [{ city: "Oslo" }, { city: "Rome" }]

const opening = (input: unknown, fields: Json = { index: 0, id: "a" }) => ({
  tool_calls: [{ type: "function", ...fields, function: { name: "weather", arguments: input } }]
})
const more = (input: string, fields: Json = {}) => ({ tool_calls: [{ ...fields, function: { arguments: input } }] })

/** Runs the replies and a last answer, and gives the tool's inputs and the first reply as it was sent back. */
const play = async (...replies: Array<Reply>) => {
  const { inputs, run, sent } = await setUp([...replies, done], { api: "chat" })
  const result = await run()
  expect(result.text).toBe("Done.")
  return { inputs, result, replayed: sent(1)[2], last: sent(replies.length) }
}

describe("Gemini", () => {
  it("tells calls apart when deltas have no index", async () => {
    const pieces = [opening('{"city":', { id: "a" }), more('"Oslo"}'), opening(rome, { id: "b" })]

    expect((await play(deltas(pieces))).inputs).toEqual(both)
  })

  it("runs calls although the stream finishes with stop", async () => {
    expect((await play(deltas([opening(oslo)], "stop"))).inputs).toEqual([{ city: "Oslo" }])
  })

  it.each(["google", "vertex"])("echoes a %s signature, even one in a delta of its own", async (vendor) => {
    const signed = (thought_signature: string) => ({ extra_content: { [vendor]: { thought_signature } } })
    const pieces = [
      opening(oslo, { id: "a", ...signed("one") }),
      opening(rome, { id: "b" }),
      { tool_calls: [signed("two")] }
    ]

    expect((await play(deltas(pieces))).replayed?.tool_calls).toMatchObject([signed("one"), signed("two")])
  })

  it("gets names that start with a letter or an underscore", async () => {
    const { model } = await setUp(({ tools }) => ({ text: tools[0]?.name ?? "" }), { api: "chat" })
    const tools = [Tool.make("3d_print", { description: "Prints", execute: () => Effect.void })]
    const result = await Effect.runPromise(Agent.run(Agent.make("a", { instructions: "", model, tools }), "Go"))

    expect(result.text).toBe("_3d_print")
  })
})

describe("various servers", () => {
  it.each([[{}], [{ id: "" }], [{ id: "", index: 0 }]])("answers calls that come with only %j", async (fields) => {
    const { inputs, replayed } = await play(deltas([opening(oslo, fields), opening(rome, fields)]))

    expect(inputs).toEqual(both)
    expect(new Set(objectsOf(replayed?.tool_calls).map(({ id }) => id)).size).toBe(2)
  })

  it("keeps ids apart that repeat across turns, and joins deltas whose id is blank", async () => {
    const turn = (city: string) => deltas([opening('{"city":'), more(`"${city}"}`, { index: 0, id: "" })])
    const { inputs, last } = await play(turn("Oslo"), turn("Rome"))

    expect(inputs).toEqual(both)
    expect(new Set(last.flatMap(({ tool_call_id }) => tool_call_id ?? [])).size).toBe(2)
  })

  it("joins interleaved deltas that repeat the id and the name", async () => {
    const second = { index: 1, id: "b" }
    const pieces = [opening('{"city":'), opening('{"city":', second), opening('"Oslo"}'), opening('"Rome"}', second)]

    expect((await play(deltas([...pieces, opening("")]))).inputs).toEqual(both)
  })

  it("reads empty arguments as none, and sends them back as an object", async () => {
    const { inputs, replayed } = await play(deltas([opening("")]))

    expect(inputs).toEqual([{}])
    expect(replayed?.tool_calls).toMatchObject([{ function: { arguments: "{}" } }])
  })

  it("lists an agent as unreported when the server gives no usage", async () => {
    expect((await play(deltas([opening(oslo)]))).result.usage.unreported).toEqual(["guide"])
  })
})

describe("Ollama", () => {
  it("tells apart whole calls that all have index 0", async () => {
    expect((await play(deltas([opening(oslo), opening(rome, { index: 0, id: "b" })]))).inputs).toEqual(both)
  })

  it("is never sent broken arguments, though the conversation keeps them", async () => {
    const { replayed, result } = await play(call('{"city":'))

    expect(replayed?.tool_calls).toMatchObject([{ function: { arguments: "{}" } }])
    expect(result.messages[1]).toMatchObject({ toolCalls: [{ arguments: '{"city":' }] })
  })
})

describe("llama.cpp and vLLM", () => {
  it.each([
    ["an object", { city: "Oslo" }],
    ["JSON encoded twice", JSON.stringify(oslo)]
  ])("reads arguments that come as %s, and sends them back as a string", async (_, input) => {
    const { inputs, replayed } = await play(deltas([opening(input)]))

    expect(inputs).toEqual([{ city: "Oslo" }])
    expect(replayed?.tool_calls).toMatchObject([{ function: { arguments: oslo } }])
  })

  it("reads a nested value that comes as a string", async () => {
    const { model } = await setUp([call({ to: oslo }, "go"), done], { api: "chat" })
    const place = { type: "object", properties: { city: { type: "string" } } }
    const inputSchema = { type: "object", properties: { to: { $ref: "#/$defs/place" } }, $defs: { place } }
    const inputs: Array<unknown> = []
    const go = Tool.make("go", { description: "Goes", inputSchema, execute: (to) => Effect.succeed(inputs.push(to)) })
    await Effect.runPromise(Agent.run(Agent.make("a", { instructions: "", model, tools: [go] }), "Go"))

    expect(inputs).toEqual([{ to: { city: "Oslo" } }])
  })

  it("does not run a call that used up the token limit, whatever the finish reason", async () => {
    const cut = deltas([opening('{"city":"Os"}')], "tool_calls", { prompt_tokens: 9, completion_tokens: 16 })
    const { inputs, run, sent } = await setUp([cut, done], { api: "chat", params: { max_tokens: 16 } })
    await run()

    expect(inputs).toEqual([])
    expect(sent(1).at(-1)?.content).toMatch(/cut/)
  })

  it("does not run a call that was cut by a limit of the server's own", async () => {
    expect((await play(deltas([opening('{"city":"Os')]))).inputs).toEqual([])
  })
})

describe("DeepSeek", () => {
  const thinking = deltas([{ reasoning_content: "Let me " }, { reasoning_content: "look." }, opening(oslo)])

  it("streams reasoning, and sends all of it back", async () => {
    const { agent, sent } = await setUp([thinking, done], { api: "chat" })
    const events = await Effect.runPromise(Stream.runCollect(Agent.stream(agent, "Go")))

    expect(events.flatMap((event) => (event._tag === "ReasoningDelta" ? event.text : []))).toEqual(["Let me ", "look."])
    expect(sent(1)[2]?.reasoning_content).toBe("Let me look.")
  })

  it.each([
    ["deepseek-reasoner", "Let me look."],
    ["llama-4", undefined]
  ])("sends stored reasoning on only within the family: %s", async (next, reasoning) => {
    const { client, run, sent } = await setUp([thinking, done, done], { api: "chat", model: "deepseek-chat" })
    const conversation = Conversation.make(JSON.parse(JSON.stringify((await run()).messages)))
    const model = OpenAiModel.make({ api: "chat", client, model: next })
    await Effect.runPromise(Agent.run(Agent.make("a", { instructions: "", model }), "More", { conversation }))

    expect(sent(2)[1]).toHaveProperty("tool_calls")
    expect(sent(2)[1]?.reasoning_content).toBe(reasoning)
  })

  it("gets names of at most 64 characters", async () => {
    const { model } = await setUp(({ tools }) => ({ text: tools[0]?.name ?? "" }), { api: "chat" })
    const tools = [Tool.make("long".repeat(20), { description: "Long", execute: () => Effect.void })]
    const result = await Effect.runPromise(Agent.run(Agent.make("a", { instructions: "", model, tools }), "Go"))

    expect(result.text).toMatch(/^long\w{1,60}$/)
  })
})
