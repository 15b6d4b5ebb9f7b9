/**
 * A conversation as Chat Completions messages.
 */
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import type { OpenAI } from "openai"
import type { Message } from "../../message/Message.ts"
import { dataUrl, isImage, isPdf, pdfName } from "../files.ts"
import { type Assistant, dataFor, withLegalCalls } from "../history.ts"
import type { Draft, Extras } from "./chatDraft.ts"
import { type Carry, contentOf, piecesOf, textOf } from "./content.ts"
import { acceptableArguments } from "./request.ts"

type Wire = OpenAI.ChatCompletionMessageParam
type WirePart = OpenAI.ChatCompletionContentPart

/** Nothing, unless the server added fields of its own. */
export const keep = (model: string, draft: Draft): Schema.Json | undefined => {
  const calls = draft.calls.map(({ extras }) => extras)
  if ([draft.extras, ...calls].every((extras) => Object.keys(extras).length === 0)) return undefined
  // The extras were parsed from JSON.
  return { openaiChat: { model, message: draft.extras, calls } } as Schema.Json
}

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

const carry: Carry<WirePart> = (file) => {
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
export const toMessages = (instructions: string, messages: ReadonlyArray<Message>, model: string): Array<Wire> => {
  const wire: Array<Wire> = instructions === "" ? [] : [{ role: "system", content: instructions.toWellFormed() }]
  const attached: Array<string | WirePart> = []
  for (const [position, message] of withLegalCalls(messages).entries()) {
    if (message.role !== "tool") {
      wire.push(message.role === "user" ? user(piecesOf(message, carry)) : assistant(message, model))
      continue
    }
    const pieces = piecesOf(message, carry)
    const files = pieces.filter((piece) => typeof piece !== "string")
    const lines = pieces.map((piece) => (typeof piece === "string" ? piece : "[file: attached after these results]"))
    wire.push({ role: "tool", tool_call_id: message.toolCallId, content: lines.join("\n") })
    if (files.length > 0) attached.push(`Files from the result of ${message.name} (${message.toolCallId}):`, ...files)
    if (attached.length > 0 && messages[position + 1]?.role !== "tool") wire.push(user(attached.splice(0)))
  }
  return wire
}
