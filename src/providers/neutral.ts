/**
 * A request in the form that every provider takes, for adapters that cannot know which one is behind them.
 */
import * as Predicate from "effect/Predicate"
import { type Message, type Part, type ToolCall } from "../message/Message.ts"
import type { Request } from "../model/definition.ts"
import { inWords, isImage, isPdf, nameOf, pdfName, toFile } from "./files.ts"
import { withLegalCalls } from "./history.ts"
import { parseJson } from "./json.ts"

/** The instructions, followed by the schema of the answer if there is one. */
export const instructionsOf = ({ instructions, outputSchema }: Request): string => {
  const format =
    outputSchema && `Your final answer must be only JSON that fits this JSON Schema:\n${JSON.stringify(outputSchema)}`
  return [instructions, format].filter(Boolean).join("\n\n").toWellFormed()
}

/** A past call's arguments as an object. Broken ones are replayed as `{}`, and the call's result says what was wrong. */
export const argumentsOf = (call: ToolCall): Record<string, unknown> => {
  const parsed = parseJson(call.arguments)
  return Predicate.isObject(parsed) ? parsed : {}
}

const text = (words: string): Part => ({ type: "text", text: words })

/** A part as a file that every provider takes, if it is one. */
const attachment = (part: Part): Part | undefined => {
  if (part.type !== "file") return undefined
  const file = toFile(part)
  const { base64, mediaType, url } = file
  if (isPdf(file) && base64) return { type: "file", mediaType, filename: pdfName(file), base64 }
  if (!isImage(file)) return undefined
  return base64 ? { type: "file", mediaType, base64 } : url ? { type: "file", mediaType, url } : undefined
}

const withoutBlanks = (parts: ReadonlyArray<Part>): Array<Part> =>
  parts.filter((part) => part.type !== "text" || part.text.trim() !== "")

const orEmpty = (parts: Array<Part>): Array<Part> => (parts.length > 0 ? parts : [text("(empty)")])

/**
 * A history with no blank text, in which only users' messages hold files, and those are images and PDFs. Some APIs take
 * only text as a result, so an error says that it is one, and a turn's files follow its results in a user's message.
 */
export const neutralHistory = (messages: ReadonlyArray<Message>): Array<Message> => {
  const files: Array<Part> = []
  return withLegalCalls(messages).flatMap((message, index): Array<Message> => {
    if (message.role === "user") {
      const parts = message.parts.map((part) => attachment(part) ?? text(inWords(part)))
      return [{ ...message, parts: orEmpty(withoutBlanks(parts)) }]
    }
    if (message.role === "assistant") {
      const parts = withoutBlanks([text(message.parts.map(inWords).join("\n"))])
      return parts.length + message.toolCalls.length > 0 ? [{ ...message, parts }] : []
    }
    const words = message.parts
      .map((part) => (part.type === "file" && attachment(part) ? nameOf(part) : inWords(part)))
      .join("\n")
    const result = { ...message, parts: orEmpty(withoutBlanks([text(message.isError ? `Error: ${words}` : words)])) }
    const attached = message.parts.flatMap((part) => attachment(part) ?? [])
    if (attached.length > 0) files.push(text(`Files from the result of call ${message.toolCallId}:`), ...attached)
    const isLastResult = messages[index + 1]?.role !== "tool"
    return isLastResult && files.length > 0 ? [result, { role: "user", parts: files.splice(0) }] : [result]
  })
}
