import { Effect, Fiber, Schema, Stream } from "effect"
import { Agent, Conversation, type Message, Tool } from "effect-troupe"
import { OpenAiModel } from "effect-troupe/openai"
import { AzureOpenAI } from "openai"
import { describe, expect, it } from "vitest"
import { launch } from "../../launch.ts"
import { hangs, stalls } from "../../stand-ins/index.ts"
import { apis, call, setUp } from "./kit.ts"

const text = (text: string): Message.Part => ({ type: "text", text })
const png: Message.Part = { type: "file", mediaType: "image/png", base64: "AAAA" }
const pdf: Message.Part = { type: "file", mediaType: "application/pdf", filename: "a.pdf", base64: "BBBB" }

describe.each(apis)("over %s", (api) => {
  it("runs a tool and answers", async () => {
    const { body, inputs, run } = await setUp([call({ city: "Oslo" }), { text: "Sunny." }], { api })

    expect(await run()).toMatchObject({ text: "Sunny.", stopReason: "done" })
    expect(inputs).toEqual([{ city: "Oslo" }])
    expect(body(0)).toMatchObject({ model: "gpt-5.5", stream: true })
    expect(JSON.stringify(body(1))).toMatch(/Be brief.*Sunny in Oslo/)
  })

  it("streams the text in pieces", async () => {
    const answer = "It is sunny in Oslo, and it will be tomorrow."
    const { agent } = await setUp([{ text: answer }], { api })
    const events = await Effect.runPromise(Stream.runCollect(Agent.stream(agent, "Go")))
    const pieces = events.flatMap((event) => (event._tag === "TextDelta" ? [event.text] : []))

    expect(pieces.length).toBeGreaterThan(1)
    expect(pieces.join("")).toBe(answer)
  })

  it("reports usage with cached and reasoning counts", async () => {
    const usage = { input: 100, output: 20, cached: 60, cacheWrite: 10, reasoning: 5 }
    const { run } = await setUp([{ text: "Hi", usage }], { api })

    expect((await run()).usage.byModel).toEqual({
      "gpt-5.5": { inputTokens: 100, outputTokens: 20, cacheReadTokens: 60, cacheWriteTokens: 10, reasoningTokens: 5 }
    })
  })

  it.each([
    ["before the headers", hangs()],
    ["in mid-reply", stalls({ text: "It is" })]
  ])("aborts its request when interrupted %s", async (_, reply) => {
    const { agent, standIn } = await setUp([reply], { api })
    const fiber = Effect.runFork(Agent.run(agent, "Go"))
    const request = await standIn.received()
    await Effect.runPromise(Fiber.interrupt(fiber))

    expect(await request.hungUp).toBe(true)
  })

  it("sends params, and nothing about tools when there are none", async () => {
    const params = { temperature: 0.2, parallel_tool_calls: false }
    const { body, model } = await setUp([{ text: "Hi" }], { api, params })
    await Effect.runPromise(Agent.run(Agent.make("plain", { instructions: "", model }), "Go"))

    expect(body(0).temperature).toBe(0.2)
    expect(body(0)).not.toHaveProperty("tools")
    expect(body(0)).not.toHaveProperty("tool_choice")
  })

  it("keeps the tool list on the last call, which may use none", async () => {
    const { body, model, weather } = await setUp([call({}), { text: "Sunny." }], { api })
    const agent = Agent.make("guide", { instructions: "", model, tools: [weather], maxSteps: 1, onLimit: "answer" })
    await Effect.runPromise(Agent.run(agent, "Go"))

    expect(body(0).tools).toHaveLength(1)
    expect(body(1)).toMatchObject({ tool_choice: "none", tools: body(0).tools })
  })

  it("makes tools strict when asked, and reads their nulls as absent", async () => {
    const { body, inputs, run } = await setUp([call({ city: null }), { text: "Sunny." }], { api, strict: true })
    await run()

    expect(JSON.stringify(body(0).tools)).toContain('"strict":true')
    expect(inputs).toEqual([{}])
  })

  it.each([
    [
      true,
      Schema.Struct({ n: Schema.Finite, note: Schema.optionalKey(Schema.String) }),
      { n: 1, note: null },
      { n: 1 }
    ],
    [true, Schema.Array(Schema.Finite), { input: [1] }, [1]],
    [false, Schema.Record(Schema.String, Schema.Finite), { a: 1 }, { a: 1 }]
  ])("asks for JSON that fits the output schema (strict: %s, %#)", async (strict, schema, written, output) => {
    const { body, model } = await setUp([{ text: JSON.stringify(written) }], { api })
    const outputSchema: Schema.Codec<unknown> = schema
    const result = await Effect.runPromise(Agent.run(Agent.make("a", { instructions: "", model, outputSchema }), "Go"))
    const format = { name: "output", strict, schema: { type: "object" } }

    expect(result.output).toEqual(output)
    expect(body(0)).toMatchObject(
      api === "chat"
        ? { response_format: { type: "json_schema", json_schema: format } }
        : { text: { format: { type: "json_schema", ...format } } }
    )
  })

  it.each(["refusal", "content_filter"])("ends with a refusal on %s", async (stop) => {
    const { run } = await setUp([{ text: "No.", stop }], { api })

    expect(await run()).toMatchObject({ text: "No.", stopReason: "refusal" })
  })

  it("says in the text of a failed call's result that it is an error", async () => {
    const { model, sent } = await setUp([call({}, "boom"), { text: "Oh." }], { api })
    const boom = Tool.make("boom", { description: "Fails", execute: () => Effect.fail("no fuel") })
    await Effect.runPromise(Agent.run(Agent.make("a", { instructions: "", model, tools: [boom] }), "Go"))
    const result = sent(1).at(-1)

    expect(result?.output ?? result?.content).toMatch(/^Error\b(?!.*Error:).*no fuel/)
  })

  it("continues a history that another provider wrote", async () => {
    const { agent, sent } = await setUp([{ text: "Fine." }], { api })
    const id = `functions.look:${"0".repeat(70)}`
    const turn = (input: string): Array<Message.Message> => [
      {
        role: "assistant",
        parts: [text("Half a pair: \ud83d")],
        toolCalls: [{ id, name: "look up!", arguments: input }],
        providerData: { anthropic: [{ type: "thinking", signature: "secret" }] }
      },
      { role: "tool", toolCallId: id, name: "look up!", parts: [], isError: false }
    ]
    const conversation = Conversation.make([
      { role: "user", parts: [] },
      ...turn(""),
      ...turn('{"a":'),
      { role: "assistant", parts: [], toolCalls: [], providerData: { openaiResponses: 1, openaiChat: [] } }
    ])

    expect((await Effect.runPromise(Agent.run(agent, "Go", { conversation }))).text).toBe("Fine.")
    expect(JSON.stringify(sent(0))).not.toContain("secret")
  })

  it("carries images and PDFs, gives text files as text and names what it cannot carry", async () => {
    const { agent, sent } = await setUp([{ text: "Seen." }], { api })
    const parts: Array<Message.Part> = [
      png,
      pdf,
      { type: "file", mediaType: "image/jpeg", url: "https://example.com/a.jpg" },
      { type: "file", mediaType: "text/csv; charset=utf-8", base64: btoa("a,b") },
      { type: "file", mediaType: "video/mp4", filename: "a.mp4", base64: "CCCC" }
    ]
    await Effect.runPromise(Agent.run(agent, parts))
    const file = { filename: "a.pdf", file_data: "data:application/pdf;base64,BBBB" }
    const image = (url: string) => ({ image_url: api === "chat" ? { url } : url })

    expect(sent(0).at(-1)?.content).toMatchObject([
      image("data:image/png;base64,AAAA"),
      api === "chat" ? { file } : file,
      image("https://example.com/a.jpg"),
      { text: "[file: text/csv]\na,b" },
      { text: "[file: a.mp4, video/mp4] (its content cannot be sent to this model)" }
    ])
  })

  it("carries the images in tool results", async () => {
    const { agent, sent } = await setUp([{ text: "Seen." }], { api })
    const ids = ["a", "b"]
    const conversation = Conversation.make([
      { role: "assistant", parts: [], toolCalls: ids.map((id) => ({ id, name: "shot", arguments: "{}" })) },
      ...ids.map((toolCallId): Message.Message => {
        return { role: "tool", toolCallId, name: "shot", parts: [text("Here"), png], isError: false }
      })
    ])
    await Effect.runPromise(Agent.run(agent, "Go", { conversation }))
    const url = "data:image/png;base64,AAAA"
    const attached = (id: string) => [{ text: `Files from the result of shot (${id}):` }, { image_url: { url } }]

    expect(sent(0).slice(2, -1)).toMatchObject(
      api === "chat"
        ? [...ids.map((tool_call_id) => ({ tool_call_id })), { role: "user", content: ids.flatMap(attached) }]
        : ids.map((call_id) => ({ call_id, output: [{ text: "Here" }, { image_url: url }] }))
    )
  })

  it("takes an Azure client", async () => {
    const { standIn } = await setUp([{ text: "Hi" }])
    const client = new AzureOpenAI({
      baseURL: standIn.openaiUrl,
      // The stand-in has no deployments in its paths.
      fetch: (url, init) => fetch(new Request(url).url.replace("/deployments/deployment", ""), init),
      apiKey: standIn.apiKey,
      apiVersion: "preview",
      organization: null,
      project: null,
      defaultHeaders: { authorization: `Bearer ${standIn.apiKey}` }
    })
    const model = OpenAiModel.make({ api, client, model: "deployment" })

    expect((await Effect.runPromise(Agent.run(Agent.make("a", { instructions: "", model }), "Go"))).text).toBe("Hi")
    expect(standIn.requests[0]?.headers["api-key"]).toBe(standIn.apiKey)
  })
})

it("refuses a missing model id or an unknown API at once", () => {
  expect(() => OpenAiModel.make({ model: "" })).toThrow("needs a model id")
  // @ts-expect-error There is no such API.
  expect(() => OpenAiModel.make({ model: "m", api: "completions" })).toThrow('"responses" or "chat"')
})

it("makes a client from the SDK's defaults on first use, or says which key or package is missing", async () => {
  const { standIn } = await setUp([{ text: "Hi" }])
  const env = { OPENAI_BASE_URL: standIn.openaiUrl }
  const { ended } = await launch("test/providers/defaultClient.ts", ["openai", standIn.apiKey], env)

  expect((await ended).stdout.trim().split("\n")).toEqual([
    expect.stringMatching(/^Unauthenticated: .*key is missing.*OPENAI_API_KEY/),
    "Hi",
    expect.stringMatching(/^Failed: .*npm install openai/)
  ])
})
