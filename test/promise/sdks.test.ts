import type Anthropic from "@anthropic-ai/sdk"
import { HumanMessage, ToolMessage } from "@langchain/core/messages"
import { DynamicStructuredTool } from "@langchain/core/tools"
import { ChatOpenAI } from "@langchain/openai"
import {
  buildAgentTools,
  defineSkill,
  executeAnthropicToolUse,
  executeAnthropicToolUses,
  executeOpenAIResponsesCalls,
  executeOpenAIToolCall,
  executeOpenAIToolCalls,
  toAnthropicTools,
  toLangChainTools,
  ToolError,
  toOpenAIResponsesTools,
  toOpenAITools
} from "effect-troupe"
import type OpenAI from "openai"
import { describe, expect, it, onTestFinished } from "vitest"
import { z } from "zod"
import argumentCases from "../fixtures/arguments.json" with { type: "json" }
import schemaCases from "../fixtures/schemas.json" with { type: "json" }
import { anthropicClient, openaiClient } from "../stand-ins/clients.ts"
import { type Script, startStandIn } from "../stand-ins/index.ts"
import { aborted, gate, serve } from "./serve.ts"

const standInFor = async (script: Script) => {
  const standIn = await startStandIn({ script })
  onTestFinished(() => standIn.close())
  return standIn
}

const chatModel = ({ apiKey, openaiUrl }: { apiKey: string; openaiUrl: string }) =>
  new ChatOpenAI({ model: "gpt-4o", apiKey, configuration: { baseURL: openaiUrl }, maxRetries: 0 })

const setUp = async () => {
  const readFile = defineSkill("readFile", ({ path }) => `text of ${path}`, {
    description: "Reads a file",
    inputSchema: z.object({ path: z.string(), limit: z.number().optional() })
  })
  const { card } = await serve("tool-agent", [readFile], { name: "Tool Agent" })
  const calls = [
    { name: "tool-agent_readFile", arguments: { path: "a.txt", limit: null } },
    { name: "tool-agent_readFile", arguments: { path: 1 } },
    { name: "invented", arguments: {} }
  ]
  const standIn = await standInFor(({ results }) =>
    results.length === 0 ? { calls } : { text: results.map(({ text }) => text).join("\n") }
  )
  return { ...buildAgentTools([card]), standIn }
}

const threeResults = /^text of a\.txt\n.*schema: path.*\n.*no such tool; use one of: tool-agent_readFile$/

describe.each([false, true])("a whole turn, with strict %s", (strict) => {
  it("runs through Chat Completions", async () => {
    const { standIn, tools } = await setUp()
    const openai = openaiClient(standIn)
    const messages: Array<OpenAI.ChatCompletionMessageParam> = [{ role: "user", content: "Read it" }]
    const request = { model: "gpt-4o", messages, tools: toOpenAITools(tools, { strict }) }
    const { message } = (await openai.chat.completions.create(request)).choices[0]!

    expect(await executeOpenAIToolCall(tools, message.tool_calls![0]!)).toBe("text of a.txt")
    await expect(executeOpenAIToolCall(tools, message.tool_calls![1]!)).rejects.toBeInstanceOf(ToolError)
    messages.push(message, ...(await executeOpenAIToolCalls(tools, message.tool_calls)))
    expect(await openai.chat.completions.stream(request).finalContent()).toMatch(threeResults)
  })

  it("runs through Responses", async () => {
    const { standIn, tools } = await setUp()
    const openai = openaiClient(standIn)
    const request = { model: "gpt-6-sol", tools: toOpenAIResponsesTools(tools, { strict }) }
    const first = await openai.responses.create({ ...request, input: "Read it" })
    const input = await executeOpenAIResponsesCalls(tools, first.output)
    const second = await openai.responses.create({ ...request, previous_response_id: first.id, input })

    expect(second.output_text).toMatch(threeResults)
  })

  it("runs through Anthropic Messages", async () => {
    const { standIn, tools } = await setUp()
    const anthropic = anthropicClient(standIn)
    const messages: Array<Anthropic.MessageParam> = [{ role: "user", content: "Read it" }]
    const request = {
      model: "claude-sonnet-5-6",
      max_tokens: 1024,
      messages,
      tools: toAnthropicTools(tools, { strict })
    }
    const response = await anthropic.messages.create(request)
    const toolUse = response.content.find((block) => block.type === "tool_use")
    const results = await executeAnthropicToolUses(tools, response.content)

    expect(await executeAnthropicToolUse(tools, toolUse!)).toBe("text of a.txt")
    expect(results.map((result) => result.is_error)).toEqual([undefined, true, true])
    messages.push({ role: "assistant", content: response.content }, { role: "user", content: results })
    expect(await anthropic.messages.stream(request).finalText()).toMatch(threeResults)
  })
})

it("LangChain gets real tools, whose failures are error messages", async () => {
  const { standIn, tools } = await setUp()
  const langchainTools = toLangChainTools(tools)
  const [tool] = langchainTools
  const response = await chatModel(standIn)
    .bindTools(langchainTools)
    .invoke([new HumanMessage("Read it")])
  const good = await tool!.invoke(response.tool_calls![0]!)

  expect(tool).toBeInstanceOf(DynamicStructuredTool)
  expect(good).toBeInstanceOf(ToolMessage)
  expect(good).toMatchObject({ content: "text of a.txt", status: "success", tool_call_id: response.tool_calls![0]!.id })
  expect(await tool!.invoke(response.tool_calls![1]!)).toMatchObject({
    status: "error",
    content: expect.stringContaining("path")
  })
  expect(await tool!.invoke({ path: "b" })).toBe("text of b")
  await expect(tool!.invoke({})).rejects.toMatchObject({ reason: { _tag: "SchemaMismatch" } })
  await expect(tool!.invoke({ path: "b" }, { signal: AbortSignal.abort() })).rejects.toThrow(/abort/)
})

it("LangChain never runs a tool's pattern, which could hang it", async () => {
  const inputSchema = { type: "object", properties: { text: { type: "string", pattern: "^(a+)+$" } } }
  const [tool] = toLangChainTools([
    { name: "echo", description: "Echoes", inputSchema, execute: async () => "reached" }
  ])

  expect(await tool!.invoke({ text: "b" })).toBe("reached")
})

it("a call that the token limit cut off never runs", async () => {
  const { tools } = await setUp()
  const name = "tool-agent_readFile"
  const content = ["a", "b"].map((id) => ({ type: "tool_use", id, name, input: { path: id } }))
  const item = { type: "function_call", call_id: "c", name, arguments: '{"path":"c"}', status: "incomplete" }

  const uses = await executeAnthropicToolUses(tools, { content, stop_reason: "max_tokens" })
  expect(uses.map((use) => use.content)).toEqual(["text of a", expect.stringContaining("cut off")])
  expect((await executeOpenAIResponsesCalls(tools, [item]))[0]?.output).toContain("cut off")
})

it("a turn's calls run at once, and an abort rejects it after they have stopped", async () => {
  const bothStarted = gate()
  let started = 0
  const stops: Array<Promise<unknown>> = []
  const wait = defineSkill("wait", (_, { signal }) => {
    if (++started === 2) bothStarted.open()
    return stops[stops.push(aborted(signal)) - 1]
  })
  const { tools } = buildAgentTools([(await serve("a", [wait])).card])
  const call = (id: string) => ({ id, function: { name: "a_wait", arguments: '{"message":"x"}' } })
  const controller = new AbortController()
  const turn = executeOpenAIToolCalls(tools, [call("1"), call("2")], { signal: controller.signal })
  await bothStarted.opened
  controller.abort(new Error("user left"))

  await expect(turn).rejects.toMatchObject({ reason: { _tag: "Aborted" }, cause: { message: "user left" } })
  expect(await Promise.all(stops)).toHaveLength(2)
})

describe("awkward but ordinary cases, over the wire", () => {
  const echoing = async (cases: ReadonlyArray<{ id: string; schema: Record<string, unknown> }>) => {
    const skills = cases.map(({ id, schema }) => defineSkill(id, (got) => ({ got }), { inputSchema: schema }))
    return buildAgentTools([(await serve("cases", skills)).card]).tools
  }

  it("every schema is accepted in every format, and only valid input reaches the handler, unchanged", async () => {
    const tools = await echoing(schemaCases)
    const standIn = await standInFor(() => ({ text: "ok" }))
    const messages = [{ role: "user" as const, content: "Hi" }]
    for (const strict of [false, true]) {
      const [openai, model] = [openaiClient(standIn), "gpt-4o"]
      await openai.chat.completions.create({ model, messages, tools: toOpenAITools(tools, { strict }) })
      await openai.responses.create({ model, input: "Hi", tools: toOpenAIResponsesTools(tools, { strict }) })
      const request = { model: "claude-sonnet-5-6", max_tokens: 9, messages }
      await anthropicClient(standIn).messages.create({ ...request, tools: toAnthropicTools(tools, { strict }) })
    }
    await chatModel(standIn).bindTools(toLangChainTools(tools)).invoke("Hi")
    expect(standIn.rejections).toEqual([])

    for (const [index, { id, invalid, valid }] of schemaCases.entries()) {
      for (const input of valid) expect(JSON.parse(await tools[index]!.execute(input)), id).toEqual({ got: input })
      for (const input of invalid) {
        await expect(tools[index]!.execute(input), id).rejects.toMatchObject({ reason: { _tag: "SchemaMismatch" } })
      }
    }
  })

  it("arguments are read as models send them", async () => {
    const tools = await echoing(argumentCases)
    const errors = { InvalidJson: "invalid_json", NotAnObject: "not_an_object", SchemaMismatch: "schema_mismatch" }
    for (const { expect: expected, id, raw } of argumentCases) {
      const outcome = await executeOpenAIToolCall(tools, {
        id,
        function: { name: `cases_${id}`, arguments: raw }
      }).then(
        (text) => ({ input: JSON.parse(text).got }),
        (error) => ({ error: errors[error.reason._tag as keyof typeof errors] })
      )
      expect(outcome, id).toEqual(expected)
    }
  })
})

it("a call whose integer an SDK may have rounded does not run, and one with an ordinary float does", async () => {
  const echo = defineSkill("echo", ({ id }) => String(id), {
    description: "Echoes",
    inputSchema: z.object({ id: z.number() })
  })
  const { card } = await serve("ids", [echo], { name: "Ids" })
  const { tools } = buildAgentTools([card])
  const uses = ["1234567890123456789", "1000000000000000001", "6.02e23"].map((id) => ({
    type: "tool_use",
    id,
    name: "ids_echo",
    input: JSON.parse(`{"id":${id}}`)
  }))
  const tooLarge = expect.stringContaining("id: is too large")
  const results = await executeAnthropicToolUses(tools, uses)
  expect(results.map(({ content }) => content)).toEqual([tooLarge, tooLarge, "6.02e+23"])
})
