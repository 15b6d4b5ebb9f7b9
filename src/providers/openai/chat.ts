/**
 * One call to the Chat Completions API.
 */
import * as Effect from "effect/Effect"
import type { OpenAI } from "openai"
import { ModelError } from "../../errors/ModelError.ts"
import type { Reply, Request, StopReason } from "../../model/definition.ts"
import { memoize } from "../../schema/json.ts"
import { toOpenAITools } from "../../tool/formats.ts"
import { readChunks } from "../chunks.ts"
import type { Ask } from "../client.ts"
import { failedEndings } from "../failure.ts"
import { type Draft, emptyDraft, fold } from "./chatDraft.ts"
import { keep, toMessages } from "./chatMessages.ts"
import { type Endpoint, openStream, outputFormat, type Settings } from "./request.ts"

type Body = OpenAI.ChatCompletionCreateParamsStreaming

export interface ChatClient {
  readonly chat: { readonly completions: Endpoint }
}

export type ChatParams = Omit<
  Body,
  "model" | "messages" | "tools" | "tool_choice" | "functions" | "function_call" | "stream" | "n"
>

/** Gemini says `stop` after calls, and vLLM says `tool_calls` when it was cut, so the reply itself is the evidence. */
const stopReasonOf = ({ calls, finishReason = "", refuses, usage }: Draft, maxTokens: number): StopReason => {
  if (refuses || finishReason === "content_filter") return "refusal"
  if (finishReason.endsWith("length")) return "length"
  if (calls.length === 0) return "done"
  return (usage?.completion_tokens ?? 0) >= maxTokens ? "length" : "toolCalls"
}

const toReply = (model: string, draft: Draft, maxTokens: number): Reply => {
  const { calls, text, usage } = draft
  return {
    text,
    toolCalls: calls.map((call) => ({ id: call.id, name: call.name, arguments: call.arguments })),
    stopReason: stopReasonOf(draft, maxTokens),
    usage: usage && {
      inputTokens: usage.prompt_tokens,
      outputTokens: usage.completion_tokens,
      cacheReadTokens: usage.prompt_tokens_details?.cached_tokens,
      cacheWriteTokens: usage.prompt_tokens_details?.cache_write_tokens,
      reasoningTokens: usage.completion_tokens_details?.reasoning_tokens
    },
    providerData: keep(model, draft)
  }
}

export const chat = ({ model, params = {}, strict }: Settings<ChatParams>): Ask<ChatClient> => {
  const toolsOf = memoize((tools: Request["tools"]) => toOpenAITools(tools, { strict }))
  const { parallel_tool_calls, ...otherParams } = params
  const maxTokens = params.max_completion_tokens ?? params.max_tokens ?? Infinity

  const toBody = ({ instructions, messages, outputSchema, toolChoice, tools }: Request): Body => ({
    stream_options: { include_usage: true },
    ...otherParams,
    model,
    stream: true,
    ...(tools.length > 0 && {
      tools: toolsOf(tools),
      ...(toolChoice === "none" && { tool_choice: "none" }),
      ...(parallel_tool_calls !== undefined && { parallel_tool_calls })
    }),
    ...(outputSchema && { response_format: { type: "json_schema", json_schema: outputFormat(outputSchema) } }),
    messages: toMessages(instructions, messages, model)
  })

  return Effect.fnUntraced(function* (client, request) {
    const draft = emptyDraft()
    yield* readChunks(
      model,
      request,
      (signal) => openStream<OpenAI.ChatCompletionChunk>(client.chat.completions, toBody(request), signal),
      (chunk) => fold(draft, chunk)
    )
    if (draft.finishReason === undefined)
      return yield* ModelError.of("Incomplete", { model, detail: "the stream closed with no finish reason" })
    const failure = failedEndings.get(draft.finishReason)
    if (failure) return yield* ModelError.of(failure, { model, detail: `it finished with "${draft.finishReason}"` })
    return toReply(model, draft, maxTokens)
  })
}
