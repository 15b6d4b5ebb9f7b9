/**
 * One call to the Responses API.
 */
import * as Effect from "effect/Effect"
import type { OpenAI } from "openai"
import { ModelError } from "../../errors/ModelError.ts"
import type { Delta, Reply, Request, StopReason } from "../../model/definition.ts"
import { memoize } from "../../schema/json.ts"
import { toOpenAIResponsesTools } from "../../tool/formats.ts"
import { readChunks } from "../chunks.ts"
import type { Ask } from "../client.ts"
import { argumentsText, type Endpoint, openStream, outputFormat, type Settings } from "./request.ts"
import { answerOf, callsIn, type Item, keep, saidIn, toInput } from "./responsesInput.ts"

type Body = OpenAI.Responses.ResponseCreateParamsStreaming
type Event = OpenAI.Responses.ResponseStreamEvent
type Response = OpenAI.Responses.Response

export interface ResponsesClient {
  readonly responses: Endpoint
}

/** The history is sent whole each time, so the fields that would have the server add its own are left out too. */
export type ResponsesParams = Omit<
  Body,
  "model" | "input" | "instructions" | "tools" | "tool_choice" | "stream" | "previous_response_id" | "conversation"
>

interface Draft {
  /** By position, since an item's id may change while it is streamed. */
  readonly items: Map<number, Item>
  text: string
  response?: Response
}

const fold = (draft: Draft, event: Event): ReadonlyArray<Delta> => {
  switch (event.type) {
    case "response.output_text.delta":
    case "response.refusal.delta":
      draft.text += event.delta
      return [event.delta]
    case "response.reasoning_summary_text.delta":
    case "response.reasoning_text.delta":
      return [{ _tag: "ReasoningDelta", text: event.delta }]
    case "response.reasoning_summary_part.added":
      return event.summary_index > 0 ? [{ _tag: "ReasoningDelta", text: "\n\n" }] : []
    case "response.output_item.added":
      if (event.item.type === "function_call")
        draft.items.set(event.output_index, { ...event.item, status: "incomplete" })
      return []
    case "response.output_item.done":
      draft.items.set(event.output_index ?? draft.items.size, event.item)
      return []
    case "response.completed":
    case "response.incomplete":
      draft.response = event.response
      return []
    case "response.failed":
      throw event.response.error ?? { code: "server_error", message: "the response failed, with no reason given" }
    case "error":
      throw event
    default:
      return []
  }
}

/** Whatever else leaves a response unfinished counts as `"length"`, so that its calls do not run. */
const stopReasonOf = (response: Response, output: ReadonlyArray<Item>): StopReason => {
  const calls = callsIn(output)
  const refuses = output.some((item) => item.type === "message" && item.content.some(({ type }) => type === "refusal"))
  if (refuses || response.incomplete_details?.reason === "content_filter") return "refusal"
  if (response.status === "incomplete" || calls.some(({ status }) => status === "incomplete")) return "length"
  return calls.length > 0 ? "toolCalls" : "done"
}

const toReply = (model: string, request: Request, draft: Draft, response: Response): Reply => {
  // Some servers list the output only in events, and some only at the end.
  const output = response.output?.length ? response.output : [...draft.items.values()]
  const { usage } = response
  return {
    text: (request.outputSchema ? answerOf(output) : saidIn(output)) || draft.text,
    toolCalls: callsIn(output).map((call) => ({
      id: call.call_id,
      name: call.name,
      arguments: argumentsText(call.arguments)
    })),
    stopReason: stopReasonOf(response, output),
    usage: usage
      ? {
          inputTokens: usage.input_tokens,
          outputTokens: usage.output_tokens,
          cacheReadTokens: usage.input_tokens_details?.cached_tokens,
          cacheWriteTokens: usage.input_tokens_details?.cache_write_tokens,
          reasoningTokens: usage.output_tokens_details?.reasoning_tokens
        }
      : undefined,
    providerData: keep(model, output)
  }
}

export const responses = ({ model, params = {}, strict }: Settings<ResponsesParams>): Ask<ResponsesClient> => {
  const toolsOf = memoize((tools: Request["tools"]) => toOpenAIResponsesTools(tools, { strict }))
  const store = params.store ?? false

  const toBody = ({ instructions, messages, outputSchema, toolChoice, tools }: Request): Body => ({
    ...params,
    model,
    store,
    stream: true,
    ...(instructions !== "" && { instructions: instructions.toWellFormed() }),
    ...(tools.length > 0 && { tools: toolsOf(tools), ...(toolChoice === "none" && { tool_choice: "none" }) }),
    ...(outputSchema && { text: { ...params.text, format: { type: "json_schema", ...outputFormat(outputSchema) } } }),
    input: toInput(messages, { model, store })
  })

  return Effect.fnUntraced(function* (client, request) {
    const draft: Draft = { items: new Map(), text: "" }
    yield* readChunks(
      model,
      request,
      (signal) => openStream<Event>(client.responses, toBody(request), signal),
      (event) => fold(draft, event)
    )
    if (draft.response) return toReply(model, request, draft, draft.response)
    return yield* ModelError.of("Incomplete", { model, detail: "the stream closed before the response was complete" })
  })
}
