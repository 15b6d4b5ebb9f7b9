/**
 * OpenAI's Chat Completions API: the conversation as its messages, its stream as a reply, and the call that joins the
 * two. Compatible servers leave out, repeat and add fields, so no field of a chunk is relied on.
 */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import type { OpenAI } from "openai"
import { ModelError } from "../../errors/ModelError.ts"
import type { Message } from "../../message/Message.ts"
import type { Delta, Reply, Request, StopReason } from "../../model/definition.ts"
import { memoize, parseJson } from "../../schema/json.ts"
import { toOpenAITools } from "../../tool/formats.ts"
import { type Ask, readChunks } from "../client.ts"
import { failedEndings } from "../failure.ts"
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

type Wire = OpenAI.ChatCompletionMessageParam
type WirePart = OpenAI.ChatCompletionContentPart

/** Fields that OpenAI does not have, and that their server may want back. */
type Extras = Readonly<Record<string, unknown>>

/** The first word of a model's id, such as `gemini`. */
const familyOf = (model: unknown): string | undefined =>
  Predicate.isString(model) ? (/[a-z]+/i.exec(model)?.[0].toLowerCase() ?? model) : undefined

const extrasIn = (kept: unknown): Extras => (Predicate.isObject(kept) ? kept : {})

/** A server's own fields go back only to the same family of models, since another's may refuse them. */
const assistant = (message: Assistant, model: string): Wire => {
  const data = extrasIn(dataFor("openaiChat", message))
  const kept = familyOf(data.model) === familyOf(model) ? data : {}
  const text = textOf(message)
  const calls = message.toolCalls.map((call, index) => ({
    ...extrasIn(Array.isArray(kept.calls) ? kept.calls[index] : undefined),
    id: call.id,
    type: "function" as const,
    function: { name: call.name, arguments: acceptableArguments(call.arguments) }
  }))
  const said = calls.length === 0 ? { content: text } : { content: text || null, tool_calls: calls }
  return { ...extrasIn(kept.message), role: "assistant", ...said }
}

const audioFormats = new Map<string, "wav" | "mp3">([
  ["audio/wav", "wav"],
  ["audio/x-wav", "wav"],
  ["audio/mpeg", "mp3"],
  ["audio/mp3", "mp3"]
])

const encodeFile: EncodeFile<WirePart> = (file) => {
  const inline = dataUrl(file)
  const url = inline ?? file.url
  const format = audioFormats.get(file.mediaType)
  if (url && isImage(file)) return { type: "image_url", image_url: { url } }
  if (inline && isPdf(file)) return { type: "file", file: { filename: pdfName(file), file_data: inline } }
  return format && file.base64 ? { type: "input_audio", input_audio: { data: file.base64, format } } : undefined
}

const user = (pieces: ReadonlyArray<string | WirePart>): Wire => ({
  role: "user",
  content: contentOf(pieces, (text) => ({ type: "text" as const, text }))
})

/** A tool message holds only text, so the files of a turn's results follow them in one user message. */
const toMessages = (instructions: string, messages: ReadonlyArray<Message>, model: string): Array<Wire> => {
  const wire: Array<Wire> = instructions === "" ? [] : [{ role: "system", content: instructions.toWellFormed() }]
  const attached: Array<string | WirePart> = []
  for (const [position, message] of withLegalCalls(messages).entries()) {
    if (message.role !== "tool") {
      wire.push(message.role === "user" ? user(piecesOf(message, encodeFile)) : assistant(message, model))
      continue
    }
    const pieces = piecesOf(message, encodeFile)
    const files = pieces.filter((piece) => typeof piece !== "string")
    const lines = pieces.map((piece) => (typeof piece === "string" ? piece : "[file: attached after these results]"))
    wire.push({ role: "tool", tool_call_id: message.toolCallId, content: lines.join("\n") })
    if (files.length > 0) attached.push(`Files from the result of ${message.name} (${message.toolCallId}):`, ...files)
    if (attached.length > 0 && messages[position + 1]?.role !== "tool") wire.push(user(attached.splice(0)))
  }
  return wire
}

interface Call {
  readonly index: number | undefined
  id: string
  name: string
  arguments: string
  extras: Extras
}

/** The reply so far. */
interface Draft {
  readonly calls: Array<Call>
  text: string
  refuses: boolean
  extras: Extras
  finishReason?: string
  usage?: OpenAI.CompletionUsage
}

type Fragment = OpenAI.ChatCompletionChunk.Choice.Delta.ToolCall

const emptyDraft = (): Draft => ({ calls: [], text: "", refuses: false, extras: {} })

const messageFields = new Set(["role", "content", "refusal", "tool_calls", "function_call", "annotations", "index"])
const callFields = new Set(["index", "id", "type", "function"])

/**
 * Merges the next chunk's value of an extra field. Reasoning text and lists are appended. Anything else, such as a
 * signature, comes whole and may be repeated, so it replaces the last value.
 */
const merge = (key: string, before: unknown, next: unknown): unknown => {
  if (Predicate.isString(before) && Predicate.isString(next)) {
    return /reason|think|thought|content|text/.test(key) && !/signature|_id$/.test(key) ? before + next : next || before
  }
  if (Array.isArray(before) && Array.isArray(next)) return before.concat(next)
  return Predicate.isObject(before) && Predicate.isObject(next) ? withExtras(before, next) : next
}

const withExtras = (extras: Extras, piece: object, known?: ReadonlySet<string>): Extras => {
  const added = Object.entries(piece)
    .filter(([key, value]) => !known?.has(key) && Predicate.isNotNullish(value))
    .map(([key, value]) => [key, merge(key, extras[key], value)] as const)
  return added.length === 0 ? extras : { ...extras, ...Object.fromEntries(added) }
}

/**
 * Whether a fragment belongs to `call`. Some servers give calls one index or none. A new call then shows by another id,
 * another name, or a `{` after arguments that are already complete.
 */
const continues = (call: Call, { function: fn, id }: Fragment): boolean => {
  if (id && call.id && id !== call.id) return false
  if (!fn?.name || call.name === "") return true
  if (fn.name !== call.name) return false
  const startsOver = argumentsText(fn.arguments).trimStart().startsWith("{")
  return !(startsOver && Predicate.isObject(parseJson(call.arguments)))
}

const addFragment = (calls: Array<Call>, fragment: Fragment): void => {
  const index: number | undefined = fragment.index ?? undefined
  const candidates = index === undefined ? calls : calls.filter((call) => call.index === index)
  let call = candidates.findLast(({ id }) => id !== "" && id === fragment.id) ?? candidates.at(-1)
  if (call === undefined || !continues(call, fragment)) {
    call = { index, id: "", name: "", arguments: "", extras: {} }
    calls.push(call)
  }
  call.id ||= fragment.id ?? ""
  call.name ||= fragment.function?.name ?? ""
  call.arguments += argumentsText(fragment.function?.arguments)
  call.extras = withExtras(call.extras, fragment, callFields)
}

const stringAt = (holder: object, key: string): string =>
  Predicate.hasProperty(holder, key) && Predicate.isString(holder[key]) ? holder[key] : ""

/** Adds a chunk to `draft`, and gives what is to be shown of it. */
const fold = (draft: Draft, chunk: OpenAI.ChatCompletionChunk): ReadonlyArray<Delta> => {
  const choice = chunk.choices?.[0]
  if (chunk.usage) draft.usage = chunk.usage
  if (choice?.finish_reason) draft.finishReason = choice.finish_reason
  const delta = choice?.delta
  if (!delta) return []

  const text = stringAt(delta, "content") + stringAt(delta, "refusal")
  const reasoning = stringAt(delta, "reasoning_content") || stringAt(delta, "reasoning")
  draft.text += text
  draft.refuses ||= Boolean(delta.refusal)
  draft.extras = withExtras(draft.extras, delta, messageFields)
  for (const fragment of delta.tool_calls ?? []) addFragment(draft.calls, fragment)
  return reasoning === "" ? [text] : [{ _tag: "ReasoningDelta", text: reasoning }, text]
}

type Body = OpenAI.ChatCompletionCreateParamsStreaming

export interface ChatClient {
  readonly chat: { readonly completions: Endpoint }
}

export type ChatParams = Omit<
  Body,
  "model" | "messages" | "tools" | "tool_choice" | "functions" | "function_call" | "stream" | "n"
>

/**
 * Goes by the reply's content as well as its finish reason: Gemini says `stop` after calls, and vLLM says `tool_calls`
 * when it was cut off.
 */
const stopReasonOf = ({ calls, finishReason = "", refuses, usage }: Draft, maxTokens: number): StopReason => {
  if (refuses || finishReason === "content_filter") return "refusal"
  if (finishReason.endsWith("length")) return "length"
  if (calls.length === 0) return "done"
  return (usage?.completion_tokens ?? 0) >= maxTokens ? "length" : "toolCalls"
}

/** The fields that a compatible server added to the reply, or `undefined` if it added none. */
const toProviderData = (model: string, draft: Draft): Schema.Json | undefined => {
  const calls = draft.calls.map(({ extras }) => extras)
  if ([draft.extras, ...calls].every((extras) => Object.keys(extras).length === 0)) return undefined
  // The extras were parsed from JSON.
  return { openaiChat: { model, message: draft.extras, calls } } as Schema.Json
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
    providerData: toProviderData(model, draft)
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
