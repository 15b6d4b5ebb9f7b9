import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Agent, Conversation, type Message } from "effect-troupe"
import { results } from "../../agent/kit.ts"
import { anthropicError } from "../../stand-ins/failures.ts"
import { httpError, raw, type Turn } from "../../stand-ins/index.ts"
import { type Json, objectOf, objectsOf } from "../../stand-ins/json.ts"
import { call, claude, delta, eventsOf, recorder, start, stop, streamOf } from "./kit.ts"

const use = (index: number, id: string, input: unknown = {}) =>
  start(index, { type: "tool_use", id, name: "look", input })
const json = (index: number, partial_json: string) => delta(index, { type: "input_json_delta", partial_json })
const streamed = (index: number, id: string) => [
  use(index, id),
  json(index, '{"to":'),
  json(index, '"ann"}'),
  stop(index)
]
const [ann, bob] = [{ to: "ann" }, { to: "bob" }]

const play = Effect.fnUntraced(function* (events: ReadonlyArray<Json>, reason: string | null = "tool_use") {
  const { inputs, tool } = recorder()
  const { model, sent } = yield* claude([eventsOf(events, reason), { text: "done" }])
  const { messages } = yield* Agent.run(Agent.make("a", { model, tools: [tool] }), "Go")
  return { inputs, messages, sent }
})

describe("a streamed call", () => {
  it.live.each<[string, Array<Json>, Array<object>]>([
    ["sent again under its id", [...streamed(0, "a"), use(0, "a", ann), stop(0)], [ann]],
    ["sent again at a new index", [...streamed(0, "a"), ...streamed(1, "a")], [ann]],
    ["announced empty, and then sent", [use(0, "a"), stop(0), ...streamed(1, "a")], [ann]],
    ["started again before each piece", [use(0, "a"), json(0, '{"to":'), use(0, "a"), json(0, '"ann"}')], [ann]],
    ["given whole and also as deltas", [use(0, "a", ann), json(0, '{"to": '), json(0, '"ann"}')], [ann]],
    ["given whole, with an empty delta", [use(0, "a", ann), json(0, "{}")], [ann]],
    ["given whole as text", [use(0, "a", '{"to":"ann"}')], [ann]],
    ["repeated in its last delta", [use(0, "a"), json(0, '{"to":'), json(0, '"ann"}'), json(0, '{"to":"ann"}')], [ann]],
    ["whose deltas have another index", [use(1, "a"), json(0, '{"to":'), json(0, '"ann"}')], [ann]],
    ["at the index of the call before", [...streamed(0, "a"), use(0, "b", bob), stop(0)], [ann, bob]],
    ["after one with no arguments at its index", [use(0, "a"), stop(0), ...streamed(0, "b")], [{}, ann]],
    ["with the arguments of another, and an id of its own", [...streamed(0, "a"), ...streamed(1, "b")], [ann, ann]],
    ["with the id of another, and arguments of its own", [...streamed(0, "a"), use(1, "a", bob)], [ann, bob]]
  ])("runs once when it is %s", ([, events, expected]) =>
    Effect.map(play(events), ({ inputs }) => expect(inputs).toEqual(expected))
  )

  it.live.each<[string, Array<Json>]>([
    ["its input and its deltas differ", [use(0, "a", bob), json(0, '{"to":'), json(0, '"ann"}')]],
    ["it is sent again with other arguments", [...streamed(0, "a"), use(0, "a", bob), stop(0)]]
  ])("does not run when %s, and the model is told", ([, events]) =>
    Effect.map(play(events), ({ inputs, messages }) => {
      expect(inputs).toEqual([])
      expect(results(messages)[0]).toContain("more than one way")
    })
  )

  it.live.each(["end_turn", "tool_calls", "stop", null])("runs after the stop reason %s", (reason) =>
    Effect.map(play(streamed(0, "a"), reason), ({ inputs }) => expect(inputs).toEqual([ann]))
  )

  it.live("does not run when it was left open, with no stop reason", () =>
    Effect.map(play([use(0, "a")], null), ({ inputs }) => expect(inputs).toEqual([]))
  )

  it.live("does not run with an integer that the SDK may have rounded", () =>
    Effect.map(play([use(0, "a", { id: 1e18 })]), ({ inputs }) => expect(inputs).toEqual([]))
  )

  it.live("goes back with the digits that the model wrote", () =>
    Effect.map(play([use(0, "a"), json(0, '{"id":1234567890123456789}')]), ({ inputs, sent }) =>
      expect([inputs, sent(1)[1]?.[0]?.input]).toEqual([[], { id: "1234567890123456789" }])
    )
  )
})

const words = (index: number, text: string) => delta(index, { type: "text_delta", text })
const blank = (index: number) => start(index, { type: "text", text: "" })

it.live.each<[string, Array<Json>]>([
  ["each piece starts its block again", [blank(0), words(0, "It is "), blank(0), words(0, "four.")]],
  ["a block reuses an index", [blank(0), words(0, "It is "), stop(0), blank(0), words(0, "four.")]],
  ["a block has no start", [words(0, "It is "), words(0, "four.")]],
  [
    "the first event holds content",
    [{ type: "message_start", message: { content: [{ type: "text", text: "It is four." }] } }]
  ]
])("no text is lost when %s", ([, events]) =>
  Effect.map(play(events, "end_turn"), ({ messages }) =>
    expect(messages[1]?.parts).toEqual([{ type: "text", text: "It is four." }])
  )
)

const counts = { input_tokens: 20, output_tokens: 5 }

it.live.each<[string, Json, Json, Json]>([
  ["comes with message_stop", {}, {}, { usage: counts }],
  ["is inside the delta", {}, { delta: { stop_reason: "end_turn", usage: counts } }, {}],
  ["is beside the message", { usage: counts }, {}, {}],
  ["is zero at the end", { message: { usage: counts } }, { usage: { input_tokens: 0, output_tokens: 0 } }, {}],
  ["has OpenAI's names", {}, { usage: { prompt_tokens: 20, completion_tokens: 5 } }, {}],
  ["is text", {}, { usage: { input_tokens: "20", output_tokens: "5" } }, {}],
  [
    "moves to the cache at the end",
    { message: { usage: counts } },
    { usage: { input_tokens: 0, cache_read_input_tokens: 20, prompt_tokens: 20 } },
    {}
  ]
])("usage is counted when it %s", ([, first, second, last]) =>
  Effect.gen(function* () {
    const chunks = [
      { type: "message_start", message: {}, ...first },
      start(0, { type: "text", text: "Hi" }),
      { type: "message_delta", delta: { stop_reason: "end_turn" }, ...second },
      { type: "message_stop", ...last }
    ]
    const { model } = yield* claude([raw({ chunks })])
    const { usage } = yield* Agent.run(Agent.make("a", { model }), "Go")
    expect(usage).toMatchObject({ inputTokens: 20, outputTokens: 5 })
  })
)

const refuse = (message: string) => httpError(400, anthropicError("invalid_request_error", message))
const blocksIn = ({ body }: Pick<Turn, "body">) => objectsOf(body.messages).flatMap(({ content }) => objectsOf(content))
const tools = [recorder().tool]

describe("thinking", () => {
  const unsigned = { type: "thinking", thinking: "Look first.", signature: "" }
  const reply = streamOf([unsigned, { type: "tool_use", id: "t", name: "look", input: {} }], {
    stop_reason: "tool_use"
  })

  it.live("with no signature goes back to its server, and is left out if the server refuses it", () =>
    Effect.gen(function* () {
      const { model, sent } = yield* claude([reply, { text: "done" }], {}, [expect.stringContaining("signature")])
      const { text } = yield* Agent.run(Agent.make("a", { model, tools }), "Go")
      expect([text, sent(1)[1]?.[0], sent(2)[1]?.length]).toEqual(["done", unsigned, 1])
    })
  )

  it.live("whose signature is refused is left out from then on, and later thinking is kept", () =>
    Effect.gen(function* () {
      const first = yield* claude([{ reasoning: "Old", text: "Hi" }])
      const { messages } = yield* Agent.run(Agent.make("a", { model: first.model, tools }), "Go")
      const { api, model } = yield* claude((turn) => {
        if (blocksIn(turn).some(({ thinking }) => thinking === "Old"))
          return refuse("messages.1.content.0: Invalid `signature` in `thinking` block")
        return turn.results.length === 0 ? { reasoning: "New", ...call("look") } : { text: "done" }
      })
      yield* Agent.run(Agent.make("a", { model, tools }), "More", { conversation: Conversation.make(messages) })
      const thoughts = api.requests.map((request) => blocksIn(request).flatMap(({ thinking }) => thinking ?? []))
      expect(thoughts).toEqual([["Old"], [], ["New"]])
    })
  )

  it.live.each([
    "messages.1.content.0.type: Expected `thinking` or `redacted_thinking`, but found `tool_use`.",
    "thinking is enabled but reasoning_content is missing in assistant tool call message at index 2",
    "The `content[].thinking` in the thinking mode must be passed back to the API."
  ])("is turned off for a history that has none, and only for that, after: %s", (refusal) =>
    Effect.gen(function* () {
      const messages: Array<Message.Message> = [
        { role: "user", parts: [{ type: "text", text: "Go" }] },
        { role: "assistant", parts: [], toolCalls: [{ id: "t", name: "look", arguments: "{}" }] },
        { role: "tool", toolCallId: "t", name: "look", parts: [], isError: false }
      ]
      const { api, model } = yield* claude(
        ({ body }) =>
          objectsOf(body.messages).length > 1 && objectOf(body.thinking).type !== "disabled"
            ? refuse(refusal)
            : { text: "done" },
        { model: "kimi", params: { thinking: { type: "adaptive" } } }
      )
      yield* Agent.run(Agent.make("a", { model, tools }), "More", { conversation: Conversation.make(messages) })
      yield* Agent.run(Agent.make("a", { model, tools }), "Go")
      expect(api.requests.map(({ body }) => objectOf(body.thinking).type)).toEqual(["adaptive", "disabled", "adaptive"])
    })
  )
})

describe("an outputSchema beside tools", () => {
  const outputSchema = { type: "object", properties: { found: { type: "string" } }, required: ["found"] }

  it.live.each([
    ["refuses the format", "claude-opus-5-5", refuse("output_config.format cannot be used together with tools")],
    ["holds the whole reply to the format", "qwen", { text: '{"found":"made up"}' }]
  ] as const)("gets what the tool found from a server that %s", ([, name, withFormat]) =>
    Effect.gen(function* () {
      const { inputs, tool } = recorder()
      const { api, model } = yield* claude(
        ({ body, results: [result] }) =>
          body.output_config ? withFormat : result ? { text: `{"found":"${result.text}"}` } : call("look"),
        { model: name }
      )
      const { output } = yield* Agent.run(Agent.make("a", { model, outputSchema, tools: [tool] }), "Go")
      expect([output, inputs]).toEqual([{ found: "seen" }, [{}]])
      expect(JSON.stringify(api.requests.at(-1)?.body.system)).toContain("found")
    })
  )

  it.live("and with none is told to a model whose server may ignore the format", () =>
    Effect.gen(function* () {
      const { api, model } = yield* claude([{ text: '{"found":"it"}' }], { model: "qwen" })
      yield* Agent.run(Agent.make("a", { model, outputSchema }), "Go")
      expect(api.requests[0]?.body).toMatchObject({
        system: [{ text: expect.stringContaining("found") }],
        output_config: { format: { type: "json_schema" } }
      })
    })
  )
})

it.live("a text file goes as text to a server that knows no documents", () =>
  Effect.gen(function* () {
    const { model } = yield* claude((turn) =>
      blocksIn(turn).some(({ type }) => type === "document")
        ? refuse("unknown variant `document`, expected one of `text`, `image`")
        : { text: turn.userText }
    )
    const file: Message.Part = { type: "file", mediaType: "text/csv", base64: btoa("a,b") }
    expect((yield* Agent.run(Agent.make("a", { model }), [file])).text).toContain("a,b")
  })
)
