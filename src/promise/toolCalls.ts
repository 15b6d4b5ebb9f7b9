/**
 * Carries out the tool calls in a model's reply. The types are structural, so the SDKs' own fit without their packages.
 */
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import { NotFound, ToolError, toToolError, Truncated } from "../errors/ToolError.ts"
import { loadMessages, loadTools } from "../providers/langchain/load.ts"
import { holdsDoubtful, writeParsed } from "../schema/numbers.ts"
import type { AgentTool, CallOptions } from "../tool/agentTool.ts"
import { checkTools, toOpenAIResponsesTools } from "../tool/formats.ts"
import { read } from "../tool/pipeline.ts"

type Tools = ReadonlyArray<AgentTool>

interface ModelCall {
  readonly name: string
  readonly arguments: unknown
  readonly truncated?: boolean
}

/** Rejects with a `ToolError`, whatever went wrong in the call. */
const executeCall = async (tools: Tools, call: ModelCall, options: CallOptions | undefined): Promise<string> => {
  checkTools(tools, "execute")
  const tool = tools.find(({ name }) => name === call.name)
  if (tool === undefined) {
    throw new ToolError({ tool: String(call.name), reason: new NotFound({ known: tools.map(({ name }) => name) }) })
  }
  if (call.truncated) throw new ToolError({ tool: tool.name, reason: new Truncated() })
  try {
    const given = holdsDoubtful(call.arguments) ? writeParsed(call.arguments) : call.arguments
    return await tool.execute(Result.getOrThrow(read(tool.name, tool.inputSchema, given)), options)
  } catch (thrown) {
    throw thrown instanceof ToolError ? thrown : toToolError(tool.name, thrown)
  }
}

interface Outcome {
  readonly text: string
  readonly isError: boolean
}

/** A call's result as a provider takes it: a failure is text too. Only an abort or a mistake in the program rejects. */
const settle = (result: Promise<string>): Promise<Outcome> =>
  result.then(
    // Anthropic refuses a request that holds half of a surrogate pair.
    (text) => ({ text: text.toWellFormed(), isError: false }),
    (error: unknown) =>
      error instanceof ToolError && error.reason._tag !== "Aborted"
        ? { text: error.message.toWellFormed(), isError: true }
        : Promise.reject(error)
  )

/** Runs a turn's calls at once. After an abort it waits until all of them have stopped. */
const executeTurn = async <C extends ModelCall, A>(
  tools: Tools,
  calls: ReadonlyArray<C>,
  options: CallOptions | undefined,
  toResult: (call: C, outcome: Outcome) => A
): Promise<Array<A>> => {
  const results = calls.map(async (call) => toResult(call, await settle(executeCall(tools, call, options))))
  await Promise.allSettled(results)
  return Promise.all(results)
}

/** One of `message.tool_calls` from Chat Completions. */
interface OpenAIToolCall {
  readonly id: string
  readonly type?: string | undefined
  readonly function?: { readonly name: string; readonly arguments?: unknown } | undefined
  readonly custom?: { readonly name: string; readonly input?: unknown } | undefined
}

const fromOpenAI = (call: OpenAIToolCall): ModelCall & { readonly id: string } => ({
  id: call.id,
  name: call.function?.name ?? call.custom?.name ?? "",
  arguments: call.function ? call.function.arguments : call.custom?.input
})

/** Carries out one Chat Completions tool call. Resolves to its result, or rejects with a `ToolError`. */
export const executeOpenAIToolCall = (tools: Tools, toolCall: OpenAIToolCall, options?: CallOptions): Promise<string> =>
  executeCall(tools, fromOpenAI(toolCall), options)

/** Carries out `message.tool_calls` at once. Resolves to one `tool` message for each, in order, and rejects only on abort. */
export const executeOpenAIToolCalls = (
  tools: Tools,
  toolCalls: ReadonlyArray<OpenAIToolCall> | null | undefined,
  options?: CallOptions
): Promise<Array<{ role: "tool"; tool_call_id: string; content: string }>> =>
  executeTurn(tools, (toolCalls ?? []).map(fromOpenAI), options, ({ id }, { text }) => ({
    role: "tool",
    tool_call_id: id,
    content: text
  }))

/** An item of `response.output` from the Responses API. */
interface OpenAIResponsesItem {
  readonly type: string
  readonly call_id?: string | null | undefined
  readonly name?: string | null | undefined
  readonly arguments?: unknown
  readonly input?: unknown
  readonly status?: string | null | undefined
}

/** The answer to a call in the Responses API. */
type OpenAIResponsesOutput =
  | { type: "function_call_output"; call_id: string; output: string }
  | { type: "custom_tool_call_output"; call_id: string; output: string }

/** Carries out the calls in `response.output` at once. Resolves to one output for each, in order, and rejects only on abort. */
export const executeOpenAIResponsesCalls = (
  tools: Tools,
  output: ReadonlyArray<OpenAIResponsesItem>,
  options?: CallOptions
): Promise<Array<OpenAIResponsesOutput>> => {
  const calls = output
    .filter(({ type }) => type === "function_call" || type === "custom_tool_call")
    .map((item) => ({
      item,
      name: item.name ?? "",
      arguments: item.arguments ?? item.input,
      truncated: item.status === "incomplete"
    }))
  return executeTurn(tools, calls, options, ({ item }, { text }) => ({
    type: item.type === "function_call" ? "function_call_output" : "custom_tool_call_output",
    call_id: item.call_id ?? "",
    output: text
  }))
}

/** A block of `message.content` from Anthropic. */
interface AnthropicBlock {
  readonly type?: string | undefined
  readonly id?: string | undefined
  readonly name?: string | undefined
  readonly input?: unknown
}

/** Carries out one `tool_use` block. Resolves to its result, or rejects with a `ToolError`. */
export const executeAnthropicToolUse = (
  tools: Tools,
  toolUse: AnthropicBlock,
  options?: CallOptions
): Promise<string> => executeCall(tools, { name: toolUse.name ?? "", arguments: toolUse.input }, options)

/**
 * Carries out the `tool_use` blocks of a message at once. Resolves to one `tool_result` for each, in order, and rejects
 * only on abort. Pass the whole message rather than its `content`, and a call cut off by `max_tokens` does not run.
 */
export const executeAnthropicToolUses = (
  tools: Tools,
  message:
    | ReadonlyArray<AnthropicBlock>
    | { readonly content: ReadonlyArray<AnthropicBlock>; readonly stop_reason?: string | null | undefined },
  options?: CallOptions
): Promise<Array<{ type: "tool_result"; tool_use_id: string; content: string; is_error?: boolean }>> => {
  const { content, stop_reason } = "content" in message ? message : { content: message, stop_reason: undefined }
  const cutShort = Predicate.isNotNullish(stop_reason) && stop_reason !== "tool_use" && stop_reason !== "end_turn"
  const calls = content
    .filter(({ type }) => type === "tool_use")
    .map((block) => ({
      id: block.id ?? "",
      name: block.name ?? "",
      arguments: block.input,
      truncated: stop_reason === "schema_enforcement_failed" || (cutShort && block === content.at(-1))
    }))
  return executeTurn(tools, calls, options, ({ id }, { isError, text }) => ({
    type: "tool_result",
    tool_use_id: id,
    // Anthropic refuses text that is all white space.
    content: text !== "" && text.trim() === "" ? JSON.stringify(text) : text,
    ...(isError && { is_error: true })
  }))
}

// oxlint-disable-next-line typescript/ban-ts-comment
/** @ts-ignore The published types must compile for users who have not installed this optional peer. */
type LangChainTool = import("@langchain/core/tools").DynamicStructuredTool

/**
 * Makes LangChain `DynamicStructuredTool`s, loading `@langchain/core` on first use. Invoked with a tool call, one
 * answers with a `ToolMessage`, whose status is `"error"` if it failed. Invoked with plain input, it throws a `ToolError`.
 */
export const toLangChainTools = (tools: ReadonlyArray<AgentTool>): Array<LangChainTool> => {
  const { DynamicStructuredTool } = loadTools()
  const { ToolMessage } = loadMessages()

  return toOpenAIResponsesTools(tools).map(({ description, name, parameters }) => {
    const tool: LangChainTool = new DynamicStructuredTool({
      name,
      description,
      schema: parameters,
      func: async (input, _, config?: import("@langchain/core/tools").ToolRunnableConfig) => {
        const result = executeCall(tools, { name, arguments: input }, { signal: config?.signal })
        const id = config?.toolCall?.id
        if (id === undefined) return result
        const { isError, text } = await settle(result)
        return new ToolMessage({ name, tool_call_id: id, content: text, status: isError ? "error" : "success" })
      }
    })
    // LangChain validates before `func`, and would refuse arguments that we can read, with a vaguer error than ours. So
    // `call` is bound to a copy of the tool whose schema accepts everything.
    tool.call = tool.call.bind(Object.create(tool, { schema: { value: {} } }))
    return tool
  })
}
