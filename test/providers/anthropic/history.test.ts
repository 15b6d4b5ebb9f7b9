import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Agent, Conversation, type Message } from "effect-troupe"
import { isObject } from "../../stand-ins/json.ts"
import { prefixesOf, sign } from "../../stand-ins/thinking.ts"
import { call, claude, recorder, streamOf } from "./kit.ts"

const text = (text: string): Message.Part => ({ type: "text", text })
const user = (...parts: Array<Message.Part>): Message.Message => ({ role: "user", parts })
const said = (words: string, ...toolCalls: Array<Message.ToolCall>): Message.Message => ({
  role: "assistant",
  parts: [text(words)],
  toolCalls
})
const result = (toolCallId: string, parts: Array<Message.Part>, isError = false): Message.Message => ({
  role: "tool",
  toolCallId,
  name: "look",
  parts,
  isError
})
const look = (id: string, json = "{}") => ({ id, name: "look", arguments: json })

/** What the API is sent for a history. */
const wire = Effect.fnUntraced(function* (messages: ReadonlyArray<Message.Message>) {
  const { model, sent } = yield* claude([{ text: "done" }], { cache: false })
  yield* model.generate({
    agentId: "a",
    instructions: "\ud83d",
    messages,
    tools: [],
    toolChoice: "none",
    outputSchema: undefined,
    emit: () => Effect.void
  })
  return sent(0)
})

describe("files", () => {
  const files: Array<Message.Part> = [
    { type: "file", mediaType: "image/PNG; x=1", base64: "AAAA" },
    { type: "file", mediaType: "image/jpeg", url: "https://example.com/a.jpg" },
    { type: "file", mediaType: "application/pdf", filename: "a.pdf", base64: "BBBB" },
    { type: "file", mediaType: "text/csv", base64: btoa("a,b") },
    { type: "file", mediaType: "image/tiff", filename: "a.tiff", base64: "CCCC" },
    { type: "file", mediaType: "image/png", url: "file:///a.png" },
    { type: "data", data: { a: 1 } }
  ]
  const blocks = [
    { type: "image", source: { type: "base64", media_type: "image/png", data: "AAAA" } },
    { type: "image", source: { type: "url", url: "https://example.com/a.jpg" } },
    { type: "document", title: "a.pdf", source: { type: "base64", media_type: "application/pdf", data: "BBBB" } },
    { type: "document", source: { type: "text", media_type: "text/plain", data: "a,b" } },
    text("[file: a.tiff, image/tiff] (its content cannot be sent to this model)"),
    text("[file: image/png, file:///a.png] (its content cannot be sent to this model)"),
    text('{"a":1}')
  ]

  it.live("travel in messages and results, or become a note", () =>
    Effect.gen(function* () {
      const sent = yield* wire([
        user(...files),
        said("", look("1"), look("2")),
        result("1", files),
        result("2", files, true)
      ])
      expect(sent[0]).toEqual(blocks)
      expect(sent[2]).toMatchObject([
        { content: blocks },
        { is_error: true, content: [{ text: expect.stringContaining("a.pdf") }] }
      ])
    })
  )
})

describe("a history from elsewhere", () => {
  it.live("loses its blank messages, and starts and ends with the user", () =>
    Effect.gen(function* () {
      const sent = yield* wire([
        said("Hello"),
        user(text("a"), text(" \n")),
        said(" "),
        user(),
        user(text("b")),
        said("Bye")
      ])
      expect(sent).toEqual([
        [text("Continue.")],
        [text("Hello")],
        [text("a"), text("b")],
        [text("Bye")],
        [text("Continue.")]
      ])
    })
  )

  it.live("has its ids, inputs, empty results and lone surrogates mended", () =>
    Effect.gen(function* () {
      const sent = yield* wire([
        user(text("a\ud83d")),
        said("", look("fn.look:0", '{"\\ud83d":["\\udc00"]}'), look("1", "[1]")),
        result("fn.look:0", [text("")]),
        result("1", [], true),
        said("", look("1", "{")),
        result("1", [text("\udc00")]),
        user(text("Go"))
      ])
      expect(sent.flat().flatMap(({ input }) => input ?? [])).toEqual([{ "\ufffd": ["\ufffd"] }, {}, {}])
      expect(sent[2]?.map(({ content }) => content)).toEqual([undefined, [text("The call failed.")]])
    })
  )

  it.live.each([{ openai: [{ type: "reasoning" }] }, { anthropic: { turns: 1 } }, "anthropic", null])(
    "may hold the providerData %j",
    (providerData) =>
      Effect.gen(function* () {
        const sent = yield* wire([
          user(text("a")),
          { role: "assistant", parts: [text("b")], toolCalls: [], providerData }
        ])
        expect(sent[1]).toEqual([text("b")])
      })
  )
})

describe("thinking", () => {
  const tools = [recorder().tool]
  const thoughts = (sent: ReadonlyArray<ReadonlyArray<Record<string, unknown>>>) =>
    sent.flat().flatMap(({ thinking }) => thinking ?? [])

  /** A finished conversation, as a database that reorders keys gives it back. */
  const stored = Effect.gen(function* () {
    const { model } = yield* claude([
      { reasoning: "One", ...call("look") },
      { reasoning: "", text: "done" }
    ])
    const { messages } = yield* Agent.run(Agent.make("a", { model, tools }), "Go")
    const reordered: Array<Message.Message> = JSON.parse(JSON.stringify(messages), (_key, value) =>
      isObject(value) ? Object.fromEntries(Object.entries(value).toReversed()) : value
    )
    return reordered
  })

  it.live("goes back intact and in order, redacted or between calls", () =>
    Effect.gen(function* () {
      let blocks: Array<object> = []
      const { model, sent } = yield* claude(({ body, results }) => {
        if (results.length > 0) return { text: "done" }
        const prefix = prefixesOf(body).at(-1) ?? ""
        blocks = [
          { type: "redacted_thinking", data: sign("", prefix) },
          text("First"),
          { type: "tool_use", id: "t1", name: "look", input: { a: 1 } },
          { type: "thinking", thinking: " next ", signature: sign(" next ", prefix) },
          text("Second"),
          { type: "tool_use", id: "t2", name: "look", input: {} }
        ]
        return streamOf(blocks, { stop_reason: "tool_use" })
      })
      yield* Agent.run(Agent.make("a", { model, tools }), "Go")
      expect(sent(1)[1]).toEqual(blocks)
    })
  )

  it.live("survives being stored, even with no text", () =>
    Effect.gen(function* () {
      const { model, sent } = yield* claude([{ text: "again" }], { cache: false })
      yield* Agent.run(Agent.make("a", { model, tools }), "More", { conversation: Conversation.make(yield* stored) })
      expect(thoughts(sent(0))).toEqual(["One", ""])
    })
  )

  it.live.each([
    { what: "tools", agent: { tools: [...tools, recorder("other").tool] }, kept: [] },
    { what: "instructions", agent: { instructions: "Be brief" }, kept: [] },
    { what: "model", options: { model: "claude-sonnet-5-6" }, kept: [] },
    { what: "first message", edit: 0, kept: [] },
    { what: "result", edit: 2, kept: ["One"] },
    { what: "reply itself", edit: 3, kept: ["One"] }
  ])("is left out after a change of the $what, and new thinking is kept", ({ agent, edit, kept, options }) =>
    Effect.gen(function* () {
      const messages = (yield* stored).map((message, at) =>
        at === edit ? { ...message, parts: [text("Edited")] } : message
      )
      const { model, sent } = yield* claude([{ reasoning: "New", ...call("look") }, { text: "again" }], options)
      yield* Agent.run(Agent.make("a", { model, tools, ...agent }), "More", {
        conversation: Conversation.make(messages)
      })
      expect(thoughts(sent(1))).toEqual([...kept, "New"])
    })
  )

  it.live("is left out when it was cut before its signature, or was the whole reply", () =>
    Effect.gen(function* () {
      const cut = streamOf([text("So"), { type: "thinking", thinking: "Half", signature: "" }], {
        stop_reason: "max_tokens"
      })
      const { model, sent } = yield* claude([cut, { reasoning: "Only", stop: "length" }, { text: "done" }])
      const conversation = Conversation.make()
      for (const input of ["a", "b", "c"]) yield* Agent.run(Agent.make("a", { model }), input, { conversation })
      expect(sent(2).map((blocks) => blocks.map((block) => block.text))).toEqual([["a"], ["So"], ["b", "c"]])
    })
  )
})
