import type * as Messages from "@langchain/core/messages"
import { type Message, type Part, toText } from "../../message/Message.ts"
import type { Request } from "../../model/definition.ts"
import { argumentsOf, instructionsOf, neutralHistory } from "../neutral.ts"
import { extrasOf } from "./extras.ts"

export type Classes = typeof Messages

/** These older block forms are the ones that most of LangChain's providers read. */
const toBlock = (part: Part): Messages.ContentBlock => {
  if (part.type !== "file") return { type: "text", text: toText([part]) }
  const { base64, filename = "file.pdf", mediaType, url } = part
  return mediaType.startsWith("image/")
    ? { type: "image_url", image_url: { url: base64 === undefined ? url : `data:${mediaType};base64,${base64}` } }
    : { type: "file", source_type: "base64", mime_type: mediaType, data: base64, metadata: { filename } }
}

const toMessage = (classes: Classes, origin: string, message: Message): Messages.BaseMessage => {
  const text = toText(message.parts)
  switch (message.role) {
    case "user": {
      const hasFiles = message.parts.some(({ type }) => type === "file")
      return new classes.HumanMessage({ content: hasFiles ? message.parts.map(toBlock) : text })
    }
    case "assistant": {
      const extras = extrasOf(origin, message)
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

export const toMessages = (classes: Classes, origin: string, request: Request): Array<Messages.BaseMessage> => {
  const instructions = instructionsOf(request)
  const history = neutralHistory(request.messages).map((message) => toMessage(classes, origin, message))
  return instructions === "" ? history : [new classes.SystemMessage(instructions), ...history]
}
