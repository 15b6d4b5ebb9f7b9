import type Anthropic from "@anthropic-ai/sdk"
import { type BaseMessage, HumanMessage, SystemMessage, ToolMessage } from "@langchain/core/messages"
import { ChatOpenAI } from "@langchain/openai"
import type OpenAI from "openai"
import { describe, expect, it } from "vitest"
import { anthropicClient, openaiClient } from "./clients.ts"
import { type Answer, type StandIn, startStandIn, type Turn } from "./index.ts"

const schema = { type: "object" as const, properties: { path: { type: "string" } } }
const read = { name: "read", description: "Reads a file" }
const asking: Answer = {
  reasoning: "Both files matter.",
  text: "Looking 👀",
  calls: [
    { id: "a", name: "read", arguments: { path: "é😀.txt" } },
    { id: "b", name: "read", arguments: {} }
  ],
  usage: { input: 100, cached: 60, output: 30, reasoning: 10 }
}

/** Asks for two calls, then repeats their results, and notes what it saw. */
const start = async () => {
  const turns: Array<Turn> = []
  const standIn = await startStandIn({
    script: (turn) => {
      turns.push(turn)
      return turn.results.length === 0
        ? asking
        : { text: turn.results.map(({ id, text }) => `${id}=${text}`).join(" ") }
    }
  })
  return { ...standIn, turns }
}

const seen = { instructions: "Be brief", userText: "hi", tools: [{ ...read, schema }] }
const echoed = 'a={"path":"é😀.txt"} b={}'

describe.each([{ stream: false }, { stream: true }])("with stream $stream", ({ stream }) => {
  const chat = (standIn: StandIn, messages: Array<OpenAI.ChatCompletionMessageParam>) => {
    const { completions } = openaiClient(standIn).chat
    const body = {
      model: "gpt-5.5",
      messages,
      tools: [{ type: "function" as const, function: { ...read, parameters: schema } }]
    }
    return stream
      ? completions.stream({ ...body, stream_options: { include_usage: true } }).finalChatCompletion()
      : completions.create(body)
  }

  const respond = (standIn: StandIn, input: OpenAI.Responses.ResponseInput): Promise<OpenAI.Responses.Response> => {
    const { responses } = openaiClient(standIn)
    const tools = [{ type: "function" as const, ...read, parameters: schema, strict: false }]
    const body = { model: "gpt-6-sol", instructions: "Be brief", input, tools, store: false }
    return stream ? responses.stream(body).finalResponse() : responses.create(body)
  }

  const message = (standIn: StandIn, messages: Array<Anthropic.MessageParam>): Promise<Anthropic.Message> => {
    const api = anthropicClient(standIn).messages
    const body = {
      model: "claude-opus-5-5",
      max_tokens: 99,
      system: "Be brief",
      messages,
      tools: [{ ...read, input_schema: schema }]
    }
    return stream ? api.stream(body).finalMessage() : api.create(body)
  }

  const hi = { role: "user" as const, content: "hi" }

  it("the OpenAI client runs a tool loop on Chat Completions", async () => {
    await using standIn = await start()
    const opening = [{ role: "system" as const, content: "Be brief" }, hi]
    const first = await chat(standIn, opening)
    const asked: OpenAI.ChatCompletionMessage = first.choices[0]!.message
    const results = asked
      .tool_calls!.filter((call) => call.type === "function")
      .map((call) => ({ role: "tool" as const, tool_call_id: call.id, content: call.function.arguments }))
    const second = await chat(standIn, [...opening, asked, ...results])

    expect(first).toMatchObject({
      choices: [{ finish_reason: "tool_calls", message: { content: asking.text } }],
      usage: {
        total_tokens: 130,
        prompt_tokens_details: { cached_tokens: 60 },
        completion_tokens_details: { reasoning_tokens: 10 }
      }
    })
    expect(second.choices).toMatchObject([{ finish_reason: "stop", message: { content: echoed } }])
    expect(standIn.turns[1]).toMatchObject({ ...seen, api: "chat", model: "gpt-5.5" })
  })

  it("the OpenAI client runs a tool loop on Responses", async () => {
    await using standIn = await start()
    const first = await respond(standIn, [hi])
    const items = first.output.filter(
      (item) => item.type === "reasoning" || item.type === "message" || item.type === "function_call"
    )
    const results = items
      .filter((item) => item.type === "function_call")
      .map((call) => ({ type: "function_call_output" as const, call_id: call.call_id, output: call.arguments }))
    const second = await respond(standIn, [hi, ...items, ...results])

    expect(items[0]).toMatchObject({ summary: [{ text: asking.reasoning }], encrypted_content: expect.any(String) })
    expect(first.usage).toMatchObject({
      total_tokens: 130,
      input_tokens_details: { cached_tokens: 60 },
      output_tokens_details: { reasoning_tokens: 10 }
    })
    expect(second).toMatchObject({ status: "completed", output: [{ content: [{ text: echoed }] }] })
    expect(standIn.turns[1]).toMatchObject({ ...seen, api: "responses" })
  })

  it("the Anthropic client runs a tool loop", async () => {
    await using standIn = await start()
    const first = await message(standIn, [hi])
    const results = first.content
      .filter((block) => block.type === "tool_use")
      .map(({ id, input }) => ({
        type: "tool_result" as const,
        tool_use_id: id,
        content: JSON.stringify(input),
        is_error: id === "b"
      }))
    const second = await message(standIn, [
      hi,
      { role: "assistant", content: first.content },
      { role: "user", content: results }
    ])

    expect(first.content[0]).toMatchObject({ type: "thinking", thinking: asking.reasoning })
    expect(first).toMatchObject({
      stop_reason: "tool_use",
      usage: { input_tokens: 40, cache_read_input_tokens: 60, output_tokens: 30 }
    })
    expect(second).toMatchObject({ stop_reason: "end_turn", content: [{ text: echoed }] })
    expect(standIn.turns[1]).toMatchObject({
      ...seen,
      api: "anthropic",
      results: [{ isError: false }, { isError: true }]
    })
  })

  it.each(["chat", "responses"])("LangChain runs a tool loop on %s", async (api) => {
    await using standIn = await start()
    const model = new ChatOpenAI({
      model: "gpt-5.5",
      apiKey: standIn.apiKey,
      configuration: { baseURL: standIn.openaiUrl, organization: null, project: null },
      maxRetries: 0,
      useResponsesApi: api === "responses"
    }).bindTools([{ type: "function", function: { ...read, parameters: schema } }])
    // Not `streaming: true`, with which `invoke` downloads a tokenizer.
    const ask = async (messages: Array<BaseMessage>) => {
      if (!stream) return model.invoke(messages)
      const chunks = []
      for await (const chunk of await model.stream(messages)) chunks.push(chunk)
      return chunks.reduce((whole, chunk) => whole.concat(chunk))
    }
    const opening: Array<BaseMessage> = [new SystemMessage("Be brief"), new HumanMessage("hi")]
    const first = await ask(opening)
    const results = first.tool_calls!.map(({ id, args }) => new ToolMessage(JSON.stringify(args), id!))
    const second = await ask([...opening, first, ...results])

    expect(second.text).toBe(echoed)
    expect(standIn.turns[1]).toMatchObject({ ...seen, api })
    expect(standIn.turns[1]?.body.stream).toBe(stream)
  })

  it("a call cut by the token limit is reported in each API's own way", async () => {
    await using standIn = await startStandIn({
      script: () => ({ calls: [{ name: "read", arguments: '{"path":"a' }], stop: "length" })
    })
    expect((await chat(standIn, [hi])).choices).toMatchObject([{ finish_reason: "length" }])
    expect(await respond(standIn, [hi])).toMatchObject({
      incomplete_details: { reason: "max_output_tokens" },
      output: [{ status: "incomplete", arguments: '{"path":"a' }]
    })
    expect(await message(standIn, [hi])).toMatchObject({ stop_reason: "max_tokens", content: [{ input: {} }] })
  })

  it("a refusal is reported in each API's own way", async () => {
    await using standIn = await startStandIn({ script: () => ({ text: "No way", stop: "refusal" }) })
    expect((await chat(standIn, [hi])).choices).toMatchObject([{ message: { content: null, refusal: "No way" } }])
    expect((await respond(standIn, [hi])).output).toMatchObject([{ content: [{ type: "refusal", refusal: "No way" }] }])
    expect(await message(standIn, [hi])).toMatchObject({ stop_reason: "refusal", stop_details: { type: "refusal" } })
  })
})
