/**
 * A request in the form that every provider takes, for adapters that cannot know which one is behind them.
 */
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { type Message, type Part, type ToolCall, toText } from "../message/Message.ts"
import type { Request } from "../model/definition.ts"
import { withLegalCalls } from "./history.ts"

/** The instructions, followed by the schema of the answer if there is one. */
export const instructionsOf = ({ instructions, outputSchema }: Request): string => {
  const format =
    outputSchema && `Your final answer must be only JSON that fits this JSON Schema:\n${JSON.stringify(outputSchema)}`
  return [instructions, format].filter(Boolean).join("\n\n").toWellFormed()
}

const parseJson = Schema.decodeUnknownOption(Schema.fromJsonString(Schema.Unknown))

/** A past call's arguments as an object. Broken ones are replayed as `{}`, and the call's result says what was wrong. */
export const argumentsOf = (call: ToolCall): Record<string, unknown> => {
  const parsed = Option.getOrUndefined(parseJson(call.arguments))
  return Predicate.isObject(parsed) ? parsed : {}
}

const text = (words: string): Part => ({ type: "text", text: words.toWellFormed() })

const isAttachment = (part: Part): boolean => {
  if (part.type !== "file") return false
  const isImage = /^image\/(png|jpeg|gif|webp)$/.test(part.mediaType)
  if (part.base64 !== undefined) return isImage || part.mediaType === "application/pdf"
  return isImage && URL.canParse(part.url ?? "")
}

const wordsOf = (part: Part): string =>
  part.type === "file" && part.base64 !== undefined && /^text\/|^application\/json/.test(part.mediaType)
    ? `${toText([part])}\n${Buffer.from(part.base64, "base64").toString()}`
    : toText([part])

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
      const parts = message.parts.map((part) => (isAttachment(part) ? part : text(wordsOf(part))))
      return [{ ...message, parts: orEmpty(withoutBlanks(parts)) }]
    }
    const words = message.parts.map(wordsOf).join("\n")
    if (message.role === "assistant") {
      const parts = withoutBlanks([text(words)])
      return parts.length + message.toolCalls.length > 0 ? [{ ...message, parts }] : []
    }
    const result = { ...message, parts: orEmpty(withoutBlanks([text(message.isError ? `Error: ${words}` : words)])) }
    const attached = message.parts.filter(isAttachment)
    if (attached.length > 0) files.push(text(`Files from the result of call ${message.toolCallId}:`), ...attached)
    const isLastResult = messages[index + 1]?.role !== "tool"
    return isLastResult && files.length > 0 ? [result, { role: "user", parts: files.splice(0) }] : [result]
  })
}
