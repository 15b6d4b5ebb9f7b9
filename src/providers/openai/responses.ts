/**
 * OpenAI's Responses API: the conversation as its input, its stream as a reply, and the call that joins the two. An
 * earlier reply of the same model is sent back as its original output items, reasoning included, where the API would
 * accept them.
 */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import type { OpenAI } from "openai"
import { ModelError } from "../../errors/ModelError.ts"
import { type Message, toText } from "../../message/Message.ts"
import type { Delta, Reply, Request, StopReason } from "../../model/definition.ts"
import { memoize } from "../../schema/json.ts"
import { toOpenAIResponsesTools } from "../../tool/formats.ts"
import { type Ask, readChunks } from "../client.ts"
import { dataUrl, isImage, isPdf, pdfName } from "../files.ts"
import { type Assistant, dataFor, withLegalCalls } from "../history.ts"
import {
  acceptableArguments,
  argumentsText,
  type EncodeFile,
  contentOf,
  type Endpoint,
  openStream,
  outputFormat,
  piecesOf,
  type Settings,
  textOf
} from "./request.ts"

type Item = OpenAI.Responses.ResponseOutputItem
type Input = OpenAI.Responses.ResponseInputItem

interface Target {
  readonly model: string
  readonly store: boolean
}

const callsIn = (output: ReadonlyArray<Item>): Array<OpenAI.Responses.ResponseFunctionToolCall> =>
  output.filter((item) => item.type === "function_call")

const outputText = (output: ReadonlyArray<Item>): string =>
  output
    .flatMap((item) => (item.type === "message" ? item.content : []))
    .map((part) => (part.type === "refusal" ? part.refusal : part.text))
    .join("")

/** The text without the commentary that led up to it. */
const answerOf = (output: ReadonlyArray<Item>): string =>
  outputText(output.filter((item) => item.type === "message" && item.phase === "final_answer")) || outputText(output)

const isItem = (value: unknown): value is Item => Predicate.isObject(value) && Predicate.isString(value.type)

const keptOn = (message: Assistant): { readonly model: unknown; readonly output: ReadonlyArray<Item> } => {
  const data: unknown = dataFor("openaiResponses", message)
  return Predicate.isObject(data) && Array.isArray(data.output) && data.output.every(isItem)
    ? { model: data.model, output: data.output }
    : { model: undefined, output: [] }
}

const encodeFile: EncodeFile<OpenAI.Responses.ResponseInputImage | OpenAI.Responses.ResponseInputFile> = (file) => {
  const inline = dataUrl(file)
  const source = inline ?? file.url
  if (source === undefined) return undefined
  if (isImage(file)) return { type: "input_image", image_url: source, detail: "auto" }
  if (!isPdf(file)) return undefined
  return { type: "input_file", ...(inline ? { filename: pdfName(file), file_data: inline } : { file_url: source }) }
}

const content = (message: Message) =>
  contentOf(piecesOf(message, encodeFile), (text) => ({ type: "input_text" as const, text }))

/**
 * An assistant message written from its text and calls. It has no item ids, since the API would then ask for the
 * reasoning that came with them.
 */
const rebuild = (message: Assistant, output: ReadonlyArray<Item>): Array<Input> => {
  const text = textOf(message)
  const phase = output.findLast((item) => item.type === "message")?.phase
  const calls = message.toolCalls.map((call): Input => ({
    type: "function_call",
    call_id: call.id,
    name: call.name,
    arguments: acceptableArguments(call.arguments)
  }))
  return text === "" ? calls : [{ role: "assistant", content: text, ...(phase && { phase }) }, ...calls]
}

/**
 * Whether the stored output items still agree with the message. Once the message has been edited, it is sent in their
 * place.
 */
const matchesMessage = (message: Assistant, output: ReadonlyArray<Item>): boolean => {
  const calls = callsIn(output)
  const text = toText(message.parts)
  return (
    (text === outputText(output) || text === answerOf(output)) &&
    calls.length === message.toolCalls.length &&
    calls.every((call, index) => call.arguments === message.toolCalls[index]?.arguments)
  )
}

/** An assistant message as its original output items. */
const replay = (message: Assistant, output: ReadonlyArray<Item>): Array<Input> => {
  const calls = message.toolCalls.values()
  // The API refuses a reasoning item with nothing after it.
  const followed = output.slice(0, output.findLastIndex(({ type }) => type !== "reasoning") + 1)
  return followed.map((item) => {
    const call = item.type === "function_call" ? calls.next().value : undefined
    // Every output item is valid input, though the SDK types a few of them apart.
    return (call ? { ...item, call_id: call.id, name: call.name } : item) as Input
  })
}

const toInput = (messages: ReadonlyArray<Message>, target: Target): Array<Input> => {
  const sent = new Set<unknown>()
  const isAccepted = (item: Item): boolean =>
    !sent.has(item.id) && (item.type !== "reasoning" || target.store || Boolean(item.encrypted_content))

  return withLegalCalls(messages).flatMap((message): Array<Input> => {
    if (message.role === "user") return [{ role: "user", content: content(message) }]
    if (message.role === "tool")
      return [{ type: "function_call_output", call_id: message.toolCallId, output: content(message) }]
    const { model, output } = keptOn(message)
    if (model !== target.model || !output.every(isAccepted) || !matchesMessage(message, output))
      return rebuild(message, output)
    for (const { id } of output) if (id) sent.add(id)
    return replay(message, output)
  })
}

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

/** A response that is incomplete for any reason but a refusal counts as `"length"`, so that its calls do not run. */
const stopReasonOf = (response: Response, output: ReadonlyArray<Item>): StopReason => {
  const calls = callsIn(output)
  const refuses = output.some((item) => item.type === "message" && item.content.some(({ type }) => type === "refusal"))
  if (refuses || response.incomplete_details?.reason === "content_filter") return "refusal"
  if (response.status === "incomplete" || calls.some(({ status }) => status === "incomplete")) return "length"
  return calls.length > 0 ? "toolCalls" : "done"
}

/** The output items, to send back later. They were parsed from JSON, which the SDK's types do not say. */
const toProviderData = (model: string, output: ReadonlyArray<object>): Schema.Json => ({
  openaiResponses: { model, output: output as ReadonlyArray<Schema.Json> }
})

const toReply = (model: string, request: Request, draft: Draft, response: Response): Reply => {
  // Some servers list the output only in events, and some only at the end.
  const output = response.output?.length ? response.output : [...draft.items.values()]
  const { usage } = response
  return {
    text: (request.outputSchema ? answerOf(output) : outputText(output)) || draft.text,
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
    providerData: toProviderData(model, output)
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
