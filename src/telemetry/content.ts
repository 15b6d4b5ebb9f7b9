/**
 * Messages as the JSON text that the GenAI conventions ask for.
 */
import * as Formatter from "effect/Formatter"
import * as Result from "effect/Result"
import { type Message, type Part, type ToolCall, toText } from "../message/Message.ts"

/** Never throws: a tool's input can be any value, and recording it must not fail the call. */
export const jsonText = (value: unknown): string =>
  Result.getOrUndefined(Result.try(() => JSON.stringify(value))) ?? Formatter.format(value)

export const textPart = (content: string): object => ({ type: "text", content })

/** A file is named, and its bytes are left out. */
export const contentPart = (part: Part): object => textPart(toText([part]))

export const callPart = ({ arguments: written, id, name }: ToolCall): object => ({
  type: "tool_call",
  id,
  name,
  arguments: Result.getOrElse(
    Result.try((): unknown => JSON.parse(written)),
    () => written
  )
})

const partsOf = (message: Message): ReadonlyArray<object> => {
  switch (message.role) {
    case "user":
      return message.parts.map(contentPart)
    case "assistant":
      return [...message.parts.map(contentPart), ...message.toolCalls.map(callPart)]
    case "tool":
      return [{ type: "tool_call_response", id: message.toolCallId, response: toText(message.parts) }]
  }
}

export const inputMessages = (messages: ReadonlyArray<Message>): string =>
  jsonText(messages.map((message) => ({ role: message.role, parts: partsOf(message) })))

export const outputMessages = (parts: ReadonlyArray<object>, finishReason: string): string =>
  jsonText([{ role: "assistant", parts, finish_reason: finishReason }])
