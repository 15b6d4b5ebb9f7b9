/**
 * When a bridged adapter may send back what it kept in `providerData`. A message that has been edited goes as it now
 * reads. Signed thinking is refused by its provider once anything before it has changed, so then it is left out.
 */
import * as Schema from "effect/Schema"
import { type Message, type ToolCall, toText } from "../message/Message.ts"
import type { Request } from "../model/definition.ts"
import { memoize, toJson } from "../schema/json.ts"
import { toOpenAITools } from "../tool/formats.ts"
import { dataFor } from "./history.ts"
import { digestOf } from "./json.ts"
import { instructionsOf, neutralHistory } from "./neutral.ts"

export interface Replay {
  readonly instructions: string
  /** The request's history in neutral form, each message with what was kept on it, if that still holds. */
  readonly history: ReadonlyArray<{ readonly message: Message; readonly kept: unknown }>
  /** The `providerData` of this request's reply. */
  readonly keep: (text: string, calls: ReadonlyArray<ToolCall>, fields: object) => Schema.Json
}

/** `said` is a digest of the reply itself, and `prefix` one of all that it followed. */
const isStamped = Schema.is(
  Schema.Struct({ model: Schema.String, said: Schema.String, prefix: Schema.optionalKey(Schema.String) })
)

const saidDigest = (text: string, calls: ReadonlyArray<ToolCall>): string =>
  digestOf([text.toWellFormed().trim(), calls.map((call) => call.arguments)])

const toolsDigest = memoize((tools: Request["tools"]) => digestOf(toOpenAITools(tools)))

/** Lists, since a database may not keep the order of keys. */
const essenceOf = (message: Message): unknown => [
  message.role,
  message.parts.map((part) => (part.type === "file" ? [part.filename, part.base64, part.url] : toText([part]))),
  message.role === "assistant" ? message.toolCalls.map((call) => [call.id, call.name, call.arguments]) : []
]

export const makeReplay = (adapter: string, model: string, request: Request): Replay => {
  const instructions = instructionsOf(request)
  const messages = neutralHistory(request.messages)

  // Only a conversation with signed thinking pays for these.
  let prefix: string | undefined
  let hashed = 0
  const prefixAt = (position: number): string => {
    prefix ??= digestOf([instructions, toolsDigest(request.tools)])
    for (const message of messages.slice(hashed, position)) prefix = digestOf([prefix, essenceOf(message)])
    hashed = position
    return prefix
  }

  const keptOn = (message: Message, position: number): unknown => {
    const data = dataFor(adapter, message)
    if (message.role !== "assistant" || !isStamped(data) || data.model !== model) return undefined
    if (data.said !== saidDigest(toText(message.parts), message.toolCalls)) return undefined
    return data.prefix === undefined || data.prefix === prefixAt(position) ? data : undefined
  }

  return {
    instructions,
    history: messages.map((message, position) => ({ message, kept: keptOn(message, position) })),
    keep: (text, calls, fields) => {
      const isSigned = /"signature":|"redacted_thinking"/.test(JSON.stringify(fields))
      const stamp = { model, said: saidDigest(text, calls), ...(isSigned && { prefix: prefixAt(messages.length) }) }
      return toJson({ [adapter]: { ...stamp, ...fields } })
    }
  }
}
