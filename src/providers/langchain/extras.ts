/**
 * What a provider puts on a LangChain message and wants back: signed thinking, reasoning items, item ids.
 */
import type { BaseMessage } from "@langchain/core/messages"
import * as Schema from "effect/Schema"
import type { ToolCall } from "../../message/Message.ts"

const Fields = Schema.Record(Schema.String, Schema.Unknown)

const Extras = Schema.Struct({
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

/** Anthropic writes blank text at times, and refuses to read it. */
const isBlank = (block: Readonly<Record<string, unknown>>): boolean =>
  block.type === "text" && typeof block.text === "string" && block.text.trim() === ""

export const toExtras = (message: BaseMessage, calls: ReadonlyArray<ToolCall>): object | undefined => {
  const { model_provider, output }: Record<string, unknown> = message.response_metadata
  // A response's `output` items are replayed whole, in place of everything else.
  const kwargs = output ? [] : Object.entries(message.additional_kwargs).filter(([key]) => !repeats.has(key))
  const content =
    output || typeof message.content === "string" ? undefined : message.content.filter((block) => !isBlank(block))
  if (!output && !content && kwargs.length === 0) return undefined
  return { calls: labelOf(calls), content, kwargs: Object.fromEntries(kwargs), metadata: { model_provider, output } }
}

/** A copy, since LangChain's converters may write into what they are given. */
export const extrasIn = (kept: unknown, calls: ReadonlyArray<ToolCall>): typeof Extras.Type | undefined =>
  isExtras(kept) && kept.calls === labelOf(calls) ? structuredClone(kept) : undefined
