import { describe, expect, it } from "vitest"
import { anthropicClient, openaiClient } from "./clients.ts"
import { type ApiName, type StandIn, startStandIn } from "./index.ts"
import { type Json, objectsOf } from "./json.ts"

const post = (standIn: StandIn, api: ApiName, body: Json) =>
  api === "anthropic"
    ? anthropicClient(standIn).post<Json>("/v1/messages", {
        body: { model: "claude-opus-5-5", max_tokens: 99, ...body }
      })
    : openaiClient(standIn).post<Json>(api === "chat" ? "/chat/completions" : "/responses", {
        body: { model: "gpt-5.5", ...body }
      })

/** A rule that is only suspected has "?" at the end of its name. */
type Case = [what: string, complaint: string, bad: Json, good: Json]

const refuses = (api: ApiName, cases: Array<Case>) =>
  it.each(cases)("%s", async (what, complaint, bad, good) => {
    await using pedantic = await startStandIn({ script: [{ text: "ok" }] })
    await using lenient = await startStandIn({ script: [{ text: "ok" }], pedantic: false })
    await expect(post(pedantic, api, bad)).rejects.toMatchObject({
      status: 400,
      message: expect.stringContaining(complaint)
    })
    await post(pedantic, api, good)
    expect(pedantic.rejections).toHaveLength(1)
    const passes = await post(lenient, api, bad).then(
      () => true,
      () => false
    )
    expect(passes).toBe(what.endsWith("?"))
  })

const user = (content: unknown = "hi") => ({ role: "user", content })
const schema = { type: "object", properties: {} }

describe("Chat Completions refuses", () => {
  const chat = (...messages: Array<Json>) => ({ messages: [user(), ...messages] })
  const call = (id = "a", fn: Json = {}) => ({ id, type: "function", function: { name: "f", arguments: "{}", ...fn } })
  const asks = (...tool_calls: Array<Json>) => ({ role: "assistant", content: null, tool_calls })
  const result = (tool_call_id = "a", content: unknown = "") => ({ role: "tool", tool_call_id, content })
  const round = (id: string) => chat(asks(call(id)), result(id))
  const tools = (rest: Json, name = "f") => ({ ...chat(), tools: [{ type: "function", function: { name } }], ...rest })
  const image = [{ type: "image_url", image_url: { url: "data:image/png;base64,AA==" } }]

  refuses("chat", [
    ["a bad tool", "does not match pattern", tools({}, "a.b"), tools({})],
    ["empty tools?", "empty array", tools({ tools: [] }), chat()],
    [
      "tool_choice without tools?",
      "only allowed when",
      { ...chat(), tool_choice: "none" },
      tools({ tool_choice: "none" })
    ],
    ["empty tool_calls", "empty array", chat(asks()), round("a")],
    [
      "a call with no result",
      "response messages: b",
      chat(asks(call(), call("b")), result()),
      chat(asks(call(), call("b")), result("b"), result())
    ],
    [
      "text between a call and its result",
      "must be followed",
      chat(asks(call()), user(), result()),
      chat(asks(call()), result(), user())
    ],
    ["a result with no call?", "must be a response", chat(result()), round("a")],
    ["a call id over 40 characters", "too long", round("a".repeat(41)), round("a".repeat(40))],
    ["a bad name in a replayed call?", "pattern", chat(asks(call("a", { name: "a b" })), result()), round("a")],
    [
      "arguments as an object",
      "expected a string",
      chat(asks(call("a", { arguments: {} })), result()),
      chat(asks(call("a", { arguments: "{" })), result())
    ],
    ["an image in a result", "not allowed for role 'tool'", chat(asks(call()), result("a", image)), chat(user(image))],
    ["a null result?", "Invalid type", chat(asks(call()), result("a", null)), round("a")],
    [
      "an assistant message with nothing in it",
      "Invalid type",
      chat({ role: "assistant", content: null }),
      chat({ role: "assistant", content: "" })
    ],
    [
      "tools on gpt-5.6 with reasoning left on",
      "reasoning_effort",
      tools({ model: "gpt-5.6-sol" }),
      tools({ model: "gpt-5.6-sol", reasoning_effort: "none" })
    ],
    ["tools on gpt-6-sol", "reasoning_effort", tools({ model: "gpt-6-sol" }), { ...chat(), model: "gpt-6-sol" }],
    ["tools on other gpt-6 models?", "reasoning_effort", tools({ model: "gpt-6-luna" }), tools({})],
    [
      "tools on gpt-5.4 with an effort",
      "reasoning_effort",
      tools({ model: "gpt-5.4", reasoning_effort: "low" }),
      tools({ model: "gpt-5.4" })
    ],
    ["a lone surrogate?", "surrogate", chat(user("\ud83d")), chat(user("😀"))]
  ])
})

describe("Responses refuses", () => {
  const input = (...items: Array<Json>) => ({ input: [user(), ...items] })
  const call = (call_id = "a") => ({ type: "function_call", call_id, name: "f", arguments: "{}" })
  const output = (call_id = "a", output: unknown = "") => ({ type: "function_call_output", call_id, output })
  const round = (id: string) => input(call(id), output(id))
  const said = (type: string, id = "msg_1") => ({
    type: "message",
    id,
    role: "assistant",
    content: [{ type, text: "a" }]
  })
  const image = [{ type: "input_image", image_url: "data:image/png;base64,AA==" }]
  const tool = { type: "function", name: "f", parameters: schema, strict: false }

  refuses("responses", [
    [
      "a tool in Chat's shape",
      "tools[0].name",
      { ...input(), tools: [{ type: "function", function: tool }] },
      { ...input(), tools: [tool] }
    ],
    [
      "a required call without tools?",
      "must be specified",
      { ...input(), tool_choice: "required" },
      { ...input(), tools: [tool], tool_choice: "required" }
    ],
    ["a call with no output", "No tool output", input(call()), round("a")],
    ["an output with no call", "No tool call", input(output()), round("a")],
    ["two outputs for a call", "Duplicate function call output", input(call(), output(), output()), round("a")],
    ["a call id over 64 characters", "too long", round("a".repeat(65)), round("a".repeat(64))],
    ["an empty call id", "empty string", round(""), round("a")],
    [
      "a repeated item id",
      "Duplicate item",
      input(said("output_text"), said("output_text")),
      input(said("output_text"), said("output_text", "msg_2"))
    ],
    [
      "an item id of another kind?",
      "begins with 'fc'",
      input({ ...call(), id: "a" }, output()),
      input({ ...call(), id: "fc_a" }, output())
    ],
    ["input text from the assistant", "Supported values", input(said("input_text")), input(said("output_text"))],
    [
      "an image from the assistant",
      "Supported values",
      input({ role: "assistant", content: image }),
      input(call(), output("a", image))
    ],
    ["an error flag", "is_error", input(call(), { ...output(), is_error: true }), round("a")],
    ["an unknown previous response", "not found", { ...input(), previous_response_id: "resp_1" }, input()]
  ])

  const start = async (store: boolean) => {
    const standIn = await startStandIn({
      script: () => ({ reasoning: "hm", calls: [{ id: "a", name: "f", arguments: {} }] })
    })
    const first = await post(standIn, "responses", { ...input(), store })
    const [reasoning = {}, made = {}] = objectsOf(first.output)
    return { standIn, id: first.id, reasoning, made }
  }

  it.each<[string, string, (reasoning: Json, made: Json) => Json]>([
    ["a call without its reasoning", "required 'reasoning' item", (_, made) => input(made, output())],
    ["reasoning without its follower", "required following item", (reasoning) => input(reasoning, user())],
    [
      "an unstored id alone",
      "not persisted",
      (reasoning, made) => input({ ...reasoning, encrypted_content: null }, made, output())
    ],
    [
      "partial encrypted content",
      "could not be verified",
      (reasoning, made) => input({ ...reasoning, encrypted_content: "gAAAAA" }, made, output())
    ]
  ])("%s", async (_what, complaint, replay) => {
    const { reasoning, made, ...started } = await start(false)
    await using standIn = started.standIn
    await expect(post(standIn, "responses", { ...replay(reasoning, made), store: false })).rejects.toThrow(complaint)
    await post(standIn, "responses", { ...input(reasoning, made, output()), store: false })
  })

  it("history that previous_response_id already holds", async () => {
    const { reasoning, made, id, ...started } = await start(true)
    await using standIn = started.standIn
    const next = (...input: Array<Json>) => post(standIn, "responses", { input, previous_response_id: id })
    await expect(next(reasoning, made, output())).rejects.toThrow("Duplicate item")
    await expect(next(output())).resolves.toMatchObject({ previous_response_id: id })
  })
})

describe("Anthropic refuses", () => {
  const chat = (...messages: Array<Json>) => ({ messages: [user(), ...messages] })
  const assistant = (...content: ReadonlyArray<Json>) => ({ role: "assistant", content })
  const text = (text = "a") => ({ type: "text", text })
  const use = (rest: Json = {}) => ({ type: "tool_use", id: "a", name: "f", input: {}, ...rest })
  const result = (rest: Json = {}) => ({ type: "tool_result", tool_use_id: "a", ...rest })
  const answered = (...blocks: Array<Json>) => chat(assistant(use()), user(blocks))
  const round = (id: string) => [assistant(use({ id })), user([result({ tool_use_id: id })])]
  const image = (media_type = "image/png") => ({ type: "image", source: { type: "base64", media_type, data: "AA==" } })
  const tools = (rest: Json, name = "f") => ({ ...chat(), tools: [{ name, input_schema: schema }], ...rest })
  const cache_control = { type: "ephemeral" }
  const marked = (count: number) => chat(user(Array.from({ length: count }, () => ({ ...text(), cache_control }))))
  const older = { model: "claude-haiku-4-5" }
  const forced = { tool_choice: { type: "any" } }
  const disabled = { ...chat(), thinking: { type: "disabled" } }

  refuses("anthropic", [
    ["a bad tool", "tools.0.custom.name", tools({}, "a.b"), tools({ tools: [] })],
    ["no max_tokens", "max_tokens", { ...chat(), max_tokens: undefined }, chat()],
    ["a call with no result", "without `tool_result`", answered(text()), answered(result())],
    ["text ahead of a result", "without `tool_result`", answered(text(), result()), answered(result(), text())],
    ["a result with no call", "unexpected `tool_use_id`", chat(user([result()])), answered(result())],
    ["two results for a call?", "single result", answered(result(), result()), answered(result({ content: "" }))],
    ["a repeated call id", "must be unique", chat(...round("a"), ...round("a")), chat(...round("a"), ...round("b"))],
    ["a colon in a call id", "should match pattern", chat(...round("f:0")), chat(...round("f_0"))],
    [
      "input as a string",
      "valid dictionary",
      chat(assistant(use({ input: "{}" })), user([result()])),
      answered(result())
    ],
    [
      "a replayed name over 200 characters",
      "200",
      chat(assistant(use({ name: "a".repeat(201) })), user([result()])),
      chat(assistant(use({ name: "a b" })), user([result()]))
    ],
    ["a blank text block", "non-whitespace", chat(user([text(" \n")])), chat(user([text()]))],
    ["an empty message?", "non-empty content", chat(assistant(), user()), chat(assistant(text()), user())],
    [
      "an empty error",
      "cannot be empty",
      answered(result({ is_error: true, content: "" })),
      answered(result({ is_error: true, content: "no" }))
    ],
    [
      "an image in an error",
      "must be type `text`",
      answered(result({ is_error: true, content: [image()] })),
      answered(result({ content: [image()] }))
    ],
    [
      "status beside is_error",
      "`status`",
      answered(result({ status: "completed", is_error: false })),
      answered(result({ status: "completed" }))
    ],
    ["an SVG image", "media_type", answered(result({ content: [image("image/svg+xml")] })), chat(user([image()]))],
    ["an image from the assistant", "only be in `user`", chat(assistant(image()), user()), chat(user([image()]))],
    ["five cache markers", "maximum of 4", marked(5), marked(4)],
    ["a forced call on Opus 5.5", "not supported", tools(forced), tools({ ...forced, ...older })],
    [
      "a forced call on its siblings?",
      "not supported",
      tools({ ...forced, model: "claude-sonnet-5-6" }),
      tools({ tool_choice: { type: "none" } })
    ],
    ["disabled thinking on Opus 5.5", "not supported", disabled, { ...disabled, ...older }],
    [
      "tool_choice without tools?",
      "providing tools",
      { ...chat(), tool_choice: { type: "auto" } },
      tools({ tool_choice: { type: "auto" } })
    ],
    ["prefill on new models", "prefill", chat(assistant(text())), { ...chat(assistant(text())), ...older }],
    ["a lone surrogate", "surrogate", chat(user("\ud83d")), chat(user("😀"))]
  ])

  const script = () => ({ reasoning: "hm", calls: [{ id: "a", name: "f", arguments: {} }] })
  const replay = (...blocks: ReadonlyArray<Json>) => chat(assistant(...blocks), user([result()]))
  const moved = (thinking: Json) => ({ ...replay(thinking, use()), system: "new" })
  const optOut = { thinking: { type: "adaptive", block_binding: { prefix_mismatch_behavior: "drop_block" } } }
  type Replay = (thinking: Json) => Json

  it.each<[string, string, bad: Replay, good: Replay]>([
    [
      "edited thinking",
      "Invalid `signature`",
      (block) => replay({ ...block, thinking: "x" }, use()),
      (block) => replay(block, use())
    ],
    ["dropped thinking", "cannot be modified", () => replay(use()), () => ({ ...replay(use()), system: "new" })],
    ["thinking under a new system prompt", "different conversation", moved, (block) => ({ ...moved(block), ...older })],
    [
      "thinking under new tools",
      "different conversation",
      (block) => tools(replay(block, use())),
      (block) => ({ ...moved(block), ...optOut })
    ],
    [
      "thinking after an edited message",
      "different conversation",
      (block) => ({ messages: replay(block, use()).messages.with(0, user("bye")) }),
      (block) => ({ messages: replay(block, use()).messages.with(0, user([{ ...text("hi"), cache_control }])) })
    ]
  ])("%s", async (_what, complaint, bad, good) => {
    await using standIn = await startStandIn({ script })
    const [thinking = {}] = objectsOf((await post(standIn, "anthropic", chat())).content)
    await expect(post(standIn, "anthropic", bad(thinking))).rejects.toThrow(complaint)
    await post(standIn, "anthropic", good(thinking))
  })

  it("prefill, but not a paused turn that is sent back", async () => {
    await using standIn = await startStandIn({ script: [{ text: "a", stop: "pause_turn" }, { text: "b" }] })
    await post(standIn, "anthropic", chat())
    await expect(post(standIn, "anthropic", chat(assistant(text())))).resolves.toMatchObject({
      stop_reason: "end_turn"
    })
  })
})
