/**
 * What a provider puts on a LangChain message and wants back: signed thinking, reasoning items, item ids.
 */
import type { BaseMessage } from "@langchain/core/messages"
import * as Schema from "effect/Schema"
import type { Message, ToolCall } from "../../message/Message.ts"
import { toJson } from "../../tool/result.ts"
import { dataFor } from "../history.ts"

const Fields = Schema.Record(Schema.String, Schema.Unknown)

const Extras = Schema.Struct({
  /** The model that wrote them. No other can be trusted to read them. */
  origin: Schema.String,
  /** The calls that they speak of. They are void once one of those has been given another id or name. */
  calls: Schema.String,
  content: Schema.optionalKey(Schema.Array(Schema.StructWithRest(Schema.Struct({ type: Schema.String }), [Fields]))),
  kwargs: Fields,
  metadata: Fields
})

const isExtras = Schema.is(Extras)

const labelOf = (calls: ReadonlyArray<ToolCall>): string => calls.map(({ id, name }) => `${id}:${name}`).join(" ")

/** These repeat the message's own text and calls. */
const repeats = new Set(["tool_calls", "function_call", "parsed", "__raw_response"])

export const toProviderData = (
  origin: string,
  message: BaseMessage,
  calls: ReadonlyArray<ToolCall>
): Schema.Json | undefined => {
  const { model_provider, output }: Record<string, unknown> = message.response_metadata
  // A response's `output` items are replayed whole, in place of everything else.
  const kwargs = output ? [] : Object.entries(message.additional_kwargs).filter(([key]) => !repeats.has(key))
  const content = output || typeof message.content === "string" ? undefined : message.content
  if (!output && !content && kwargs.length === 0) return undefined
  const metadata = { model_provider, output }
  return toJson({ langchain: { origin, calls: labelOf(calls), content, kwargs: Object.fromEntries(kwargs), metadata } })
}

/** A copy, since LangChain's converters may write into what they are given. */
export const extrasOf = (
  origin: string,
  message: Message & { readonly role: "assistant" }
): typeof Extras.Type | undefined => {
  const data = dataFor("langchain", message)
  return isExtras(data) && data.origin === origin && data.calls === labelOf(message.toolCalls)
    ? structuredClone(data)
    : undefined
}
