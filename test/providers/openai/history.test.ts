import { Effect, Stream } from "effect"
import { Agent, Conversation, type Message, Model } from "effect-troupe"
import { OpenAiModel } from "effect-troupe/openai"
import { describe, expect, it } from "vitest"
import { httpError, insufficientQuota, type Script } from "../../stand-ins/index.ts"
import { isObject, objectsOf } from "../../stand-ins/json.ts"
import * as Strict from "../../stand-ins/strict.ts"
import { enforcing, holds, rule } from "../../stand-ins/strict.ts"
import { apis, call, deltas, setUp } from "./kit.ts"

const done = { text: "Done." }
const text = (text: string): Message.Part => ({ type: "text", text })
const user = (...parts: Array<Message.Part>): Message.Message => ({ role: "user", parts })
const said = (words: string): Message.Message => ({ role: "assistant", parts: [text(words)], toolCalls: [] })
const step = (id: string, parts = [text("Sunny")]): Array<Message.Message> => [
  { role: "assistant", parts: [], toolCalls: [{ id, name: "weather", arguments: "{}" }] },
  { role: "tool", toolCallId: id, name: "weather", parts, isError: false }
]
const calling = (fields: object = {}) => ({
  tool_calls: [{ index: 0, id: "a", function: { name: "weather", arguments: "{}" }, ...fields }]
})

const converse = async (script: Script, options: Partial<OpenAiModel.Options>, stored: Array<Message.Message> = []) => {
  const kit = await setUp(script, options)
  const conversation = Conversation.make(stored)
  const say = (input: string | Array<Message.Part>) => Effect.runPromise(Agent.run(kit.agent, input, { conversation }))
  const count = () => kit.standIn.requests.length
  return { ...kit, say, count, last: () => kit.sent(count() - 1) }
}

describe("a stored conversation goes on", () => {
  const eventful = [
    said("Welcome"),
    user(),
    { role: "assistant", parts: [], toolCalls: [] } as const,
    user(text("Well?")),
    said(" "),
    said("Sorry"),
    user(text("Weather")),
    user(text("Please")),
    ...step("toolu_01A09q90qw90lq917835lq9", []),
    ...step("call_1", [{ type: "file", mediaType: "image/png", base64: "AAAA" }])
  ]
  const messagesOf = (body: Record<string, unknown>) => objectsOf(body.messages)

  it.each([
    ["Mistral", Strict.mistral],
    ["a template that wants roles to alternate", [Strict.alternatingRoles]],
    ["DeepSeek, which wants reasoning that another model never gave", [Strict.deepSeek]],
    ["Gemini, which wants signatures that another model never gave", [Strict.gemini]],
    ["a server with short ids", [rule(holds("toolu_01A09q"), "tool_calls[0].id: string too long, maximum length 24")]],
    ["a gateway to Mistral", [Strict.throughGateway(holds('"call_1"'), "Tool call id must have a length of 9.")]],
    [
      "a server that refuses empty content",
      [rule((body) => messagesOf(body).some(({ content }) => content === ""), "text content blocks must be non-empty")]
    ],
    [
      "a server that refuses null content",
      [rule((body) => messagesOf(body).some(({ content }) => content === null), "content must not be null")]
    ]
  ])("at %s, and the next request extends the accepted one", async (_, rules) => {
    const { count, last, say } = await converse(
      enforcing(rules, () => done),
      { api: "chat" },
      eventful
    )
    expect((await say("Go")).messages.slice(0, eventful.length)).toEqual(eventful)
    const [accepted, asked] = [last(), count()]
    await say("More")

    expect(count()).toBe(asked + 1)
    expect(last().slice(0, accepted.length)).toEqual(accepted)
  })

  it("after an empty reply, with no refusal", async () => {
    const empty = rule(holds('"role":"assistant","content":""'), "No.")
    const { say } = await converse(enforcing([empty], [{}, done]), { api: "chat" })
    await say("Go")

    expect((await say("Well?")).text).toBe("Done.")
  })

  it("at Mistral, when it ends with a reply and there is no new input", async () => {
    const { say } = await converse(enforcing(Strict.mistral, [done]), { api: "chat" }, [user(text("Hi")), said("Yes")])

    expect((await say([])).text).toBe("Done.")
  })

  it("at llama.cpp's Responses API, which wants each message typed", async () => {
    const untyped = rule(holds('{"role":"assistant","content":"'), "Cannot determine type of 'item'")
    const { say } = await converse(enforcing([untyped], [done]), {}, [user(text("Hi")), said("Yes")])

    expect((await say("Go")).text).toBe("Done.")
  })

  it("at Gemini as a fallback in mid-turn, which still gets its own signatures", async () => {
    const signed = (thought_signature: string) => ({ extra_content: { google: { thought_signature } } })
    const first = await setUp([call({}), insufficientQuota(), insufficientQuota()], { api: "chat" })
    const script = enforcing([Strict.gemini], [deltas([calling(signed("own"))]), done])
    const second = await setUp(script, { api: "chat", model: "gemini-3-pro" })
    const model = Model.fallback([first.model, second.model])
    await Effect.runPromise(Agent.run(Agent.make("a", { model, tools: [first.weather] }), "Go"))

    expect(second.sent(2).flatMap(({ tool_calls }) => objectsOf(tool_calls))).toMatchObject([
      signed("skip_thought_signature_validator"),
      signed("own")
    ])
  })
})

describe("a refusal", () => {
  it("is mended with no retry and no event", async () => {
    const { agent } = await setUp(enforcing(Strict.mistral, [call({}), done]), { api: "chat" })
    const events = await Effect.runPromise(Stream.runCollect(Agent.stream(agent, "Go")))

    expect(events.filter(({ _tag }) => _tag === "Retrying")).toEqual([])
    expect(events.at(-1)).toMatchObject({ result: done })
  })

  it("is reported in the server's words when no remedy helps, and changes no later request", async () => {
    const rules = [rule(holds("Bad"), "Tool call id is invalid.")]
    const { agent, count, last, say } = await converse(enforcing(rules, [done]), { api: "chat" }, step("call_1"))
    await expect(say("Bad")).rejects.toThrow("Tool call id is invalid.")
    expect(count()).toBe(2)
    await Effect.runPromise(Agent.run(agent, "Good", { conversation: Conversation.make(step("call_1")) }))

    expect(JSON.stringify(last())).toContain("call_1")
  })

  it("is not sent again when the remedy would change nothing", async () => {
    const { count, say } = await converse(() => httpError(400, { error: "Tool call id is invalid." }), { api: "chat" })

    await expect(say("Go")).rejects.toThrow("invalid")
    expect(count()).toBe(1)
  })
})

describe.each(apis)("over %s, a call id that is unusual", (api) => {
  const id = "functions.weather:0"
  const script = [{ calls: [{ id, name: "weather", arguments: {} }] }, done, done]

  it("goes back unchanged to the model that made it, and to no other", async () => {
    const { client, run, sent } = await setUp(script, { api })
    const conversation = Conversation.make((await run()).messages)
    const model = OpenAiModel.make({ api, client, model: "gpt-4o" })
    await Effect.runPromise(Agent.run(Agent.make("a", { model }), "More", { conversation }))

    expect([1, 2].map((index) => JSON.stringify(sent(index)).split(id).length - 1)).toEqual([2, 0])
  })

  it("is replaced when the server refuses it after all", async () => {
    const { run } = await setUp(enforcing([rule(holds(id), "Invalid 'call_id': string too long.")], script), { api })

    expect((await run()).text).toBe("Done.")
  })
})

describe("reasoning", () => {
  const thinking = deltas([{ reasoning_content: "Hm.", channel: "analysis" }, calling()])

  it.each([
    ["Groq", rule(holds("reasoning_content"), "'messages.2' : property 'reasoning_content' is unsupported")],
    ["Mistral", Strict.mistral[0]!],
    ["a server that gives no reason", (body) => (holds("Hm.")(body) ? httpError(400, "") : undefined)]
  ] satisfies Array<[string, Strict.Rule]>)("is left out for %s, which refuses it", async (_, refusing) => {
    const { count, say } = await converse(enforcing([refusing], [thinking, done, done]), { api: "chat" })
    expect((await say("Go")).text).toBe("Done.")
    const asked = count()
    await say("More")

    expect(count()).toBe(asked + 1)
  })

  it("is kept when the server refuses only another of its own fields", async () => {
    const rules = [rule(holds("channel"), "property 'channel' is unsupported")]
    const { last, say } = await converse(enforcing(rules, [thinking, done]), { api: "chat" })
    await say("Go")

    expect(last()[2]?.reasoning_content).toBe("Hm.")
  })

  const piece = (index: number, fields: object) => ({ type: "reasoning.text", index, ...fields })
  const sealed = (data: string) => ({ type: "reasoning.encrypted", index: 0, data })
  const pieces = [
    piece(0, { text: "Let ", signature: "" }),
    piece(0, { text: "me." }),
    piece(0, { signature: "one" }),
    piece(0, { text: "Again.", signature: "two" }),
    piece(1, { text: "More." }),
    sealed("x"),
    sealed("y")
  ]
  const blocks = [piece(0, { text: "Let me.", signature: "one" }), ...pieces.slice(3)]

  it("goes back to OpenRouter in whole blocks", async () => {
    const streamed = deltas([...pieces.map((detail) => ({ reasoning_details: [detail] })), calling()])
    const { last, say } = await converse([streamed, done], { api: "chat" })
    await say("Go")

    expect(last()[2]?.reasoning_details).toEqual(blocks)
  })

  it("is joined when it was stored in pieces", async () => {
    const providerData = JSON.parse(
      JSON.stringify({ openaiChat: { model: "gpt-5.5", message: { reasoning_details: pieces }, calls: [] } })
    )
    const stored = [user(text("Hi")), { ...said("Yes"), providerData }]
    const { last, say } = await converse([done], { api: "chat" }, stored)
    await say("Go")

    expect(last()[2]?.reasoning_details).toEqual(blocks)
  })

  it("is left out once its signature is refused", async () => {
    const rules = [Strict.throughGateway(holds("stale"), "Invalid `signature` in `thinking` block")]
    const signed = deltas([{ reasoning_details: [piece(0, { text: "Hm.", signature: "stale" })] }, calling()])

    expect((await (await setUp(enforcing(rules, [signed, done]), { api: "chat" })).run()).text).toBe("Done.")
  })

  it("is left out where it cannot be decrypted, and later reasoning is kept", async () => {
    const first = await setUp([{ reasoning: "Old.", text: "Yes" }])
    const stored = JSON.parse(JSON.stringify((await first.run()).messages).replace("gAAAAA", "other"))
    const { last, say, standIn } = await converse([{ reasoning: "New.", ...call({}) }, done], {}, stored)
    await say("More")

    expect(standIn.rejections).toMatchObject([{ code: "invalid_encrypted_content" }])
    expect(last().filter(({ type }) => type === "reasoning")).toMatchObject([{ summary: [{ text: "New." }] }])
  })
})

describe.each(apis)("over %s", (api) => {
  const image = (base64: string): Message.Part => ({ type: "file", mediaType: "image/png", base64 })
  const seen = (request: unknown) => JSON.stringify(request).match(/(?<=base64,)\w+|provider refused/g)

  it("a refused file becomes a note, and the others are still sent", async () => {
    const script = enforcing([rule(holds("BBBB"), "You uploaded an unsupported image.")], () => done)
    const { count, last, say } = await converse(script, { api })
    const parts = [image("AAAA"), image("BBBB"), image("CCCC")]
    expect((await say(parts)).messages[0]?.parts).toEqual(parts)
    const asked = count()
    await say([image("DDDD")])

    expect(count()).toBe(asked + 1)
    expect(seen(last())).toEqual(["AAAA", "provider refused", "CCCC", "DDDD"])
  })

  it.each([
    [500, "image input is not supported - hint: you may need to provide the mmproj"],
    [404, "No endpoints found that support image input"],
    [400, "unsupported content[].type"],
    [400, "Output of tool call should be 'Input text'"],
    [400, "messages[1].content must be a string"]
  ])("a model that takes no images goes on after a %i: %s", async (status, message) => {
    const script = enforcing([rule(holds("base64,"), message, status)], [done])
    const { last, say } = await converse(script, { api }, [user(image("AAAA")), ...step("a", [image("BBBB")])])
    await say("Go")

    expect(seen(last())).toEqual(["provider refused", "provider refused"])
  })

  it("the oldest images give way when there are too many", async () => {
    const limit = rule((body) => JSON.stringify(body).split("base64,").length > 3, "At most 2 image(s) may be provided")
    const { last, say } = await converse(enforcing([limit], [done]), { api })
    await say([image("AAAA"), image("BBBB"), image("CCCC")])

    expect(seen(last())).toEqual(["provider refused", "BBBB", "CCCC"])
  })

  it("a file that was refused once is tried again when it is sent anew", async () => {
    const { agent, sent } = await setUp([httpError(400, { error: "Timeout while downloading" }), done, done], { api })
    for (const _ of [1, 2]) await Effect.runPromise(Agent.run(agent, [image("AAAA")]))

    expect(seen(sent(2))).toEqual(["AAAA"])
  })

  it("a request is the same, byte for byte, after a database has reordered keys", async () => {
    const extras = { reasoning: "Hm.", reasoning_details: [{ type: "reasoning.text", text: "Hm." }] }
    const reply = api === "chat" ? deltas([extras, calling({ b: 1, a: 2 })]) : { reasoning: "Hm.", ...call({}) }
    const { agent, body, run } = await setUp([reply, done, done, done], { api })
    const stored = JSON.stringify([...(await run()).messages, user({ type: "data", data: { temp: 18, city: "Oslo" } })])
    const reorder = (_: string, value: unknown) =>
      isObject(value) ? Object.fromEntries(Object.entries(value).toReversed()) : value
    for (const messages of [JSON.parse(stored), JSON.parse(stored, reorder)])
      await Effect.runPromise(Agent.run(agent, "More", { conversation: Conversation.make(messages) }))

    expect(JSON.stringify(body(3))).toBe(JSON.stringify(body(2)))
  })
})
