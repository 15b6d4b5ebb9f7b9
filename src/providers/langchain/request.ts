/**
 * Writes a request as LangChain messages.
 */
import type * as Messages from "@langchain/core/messages"
import { type Message, type Part, toText } from "../../message/Message.ts"
import { argumentsOf, type Replay } from "../neutral.ts"
import { type Classes, extrasIn } from "./reply.ts"

interface Target {
  readonly classes: Classes
  /** The chat model's `_llmType`. */
  readonly type: string
}

/**
 * Uses LangChain's older block forms, which most of its providers read. Its Anthropic model sends a file in that form
 * twice, so it gets the newer one.
 */
const toBlock = (part: Part, { type }: Target): Messages.ContentBlock => {
  if (part.type !== "file") return { type: "text", text: toText([part]) }
  const { base64, filename, mediaType, url } = part
  if (mediaType.startsWith("image/"))
    return { type: "image_url", image_url: { url: base64 === undefined ? url : `data:${mediaType};base64,${base64}` } }
  const form = type === "anthropic" ? { mimeType: mediaType } : { source_type: "base64", mime_type: mediaType }
  return { type: "file", ...form, data: base64, metadata: { filename } }
}

const toMessage = (target: Target, message: Message, kept: unknown): Messages.BaseMessage => {
  const { classes } = target
  const text = toText(message.parts)
  switch (message.role) {
    case "user": {
      const hasFiles = message.parts.some(({ type }) => type === "file")
      return new classes.HumanMessage({ content: hasFiles ? message.parts.map((part) => toBlock(part, target)) : text })
    }
    case "assistant": {
      const extras = extrasIn(kept, message.toolCalls)
      return new classes.AIMessage({
        content: extras?.content ? [...extras.content] : text,
        tool_calls: message.toolCalls.map((call) => ({
          type: "tool_call",
          id: call.id,
          name: call.name,
          args: argumentsOf(call)
        })),
        additional_kwargs: { ...extras?.kwargs },
        response_metadata: { ...extras?.metadata }
      })
    }
    case "tool":
      return new classes.ToolMessage({
        content: text,
        tool_call_id: message.toolCallId,
        status: message.isError ? "error" : "success"
      })
  }
}

export const toMessages = (target: Target, { history, instructions }: Replay): Array<Messages.BaseMessage> => {
  const messages = history.map(({ kept, message }) => toMessage(target, message, kept))
  return instructions === "" ? messages : [new target.classes.SystemMessage(instructions), ...messages]
}
