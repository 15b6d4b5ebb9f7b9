/**
 * What a reply with thinking keeps in `providerData.anthropic`, and how it is sent back.
 */
import type Anthropic from "@anthropic-ai/sdk"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { toText } from "../../message/Message.ts"
import { type Assistant, dataFor } from "../history.ts"
import { callBlock, textBlocks } from "./blocks.ts"

/** A block of a reply. A call only holds its place, since the message has the rest. */
const Kept = Schema.Union([
  Schema.Struct({ type: Schema.Literal("thinking"), thinking: Schema.String, signature: Schema.String }),
  Schema.Struct({ type: Schema.Literal("redacted_thinking"), data: Schema.String }),
  Schema.Struct({ type: Schema.Literal("text"), text: Schema.String }),
  Schema.Struct({ type: Schema.Literal("tool_use") })
])
export type Kept = typeof Kept.Type

/** `prefix` is the digest of all that the reply followed. There is more than one turn only after a pause. */
const Stored = Schema.Struct({ prefix: Schema.String, turns: Schema.Array(Schema.Array(Kept)) })
export type Stored = typeof Stored.Type

const decode = Schema.decodeUnknownOption(Stored)

export const isThinking = ({ type }: { readonly type: string }): boolean =>
  type === "thinking" || type === "redacted_thinking"

export const textOf = (blocks: ReadonlyArray<Kept>): string =>
  blocks.map((block) => (block.type === "text" ? block.text : "")).join("")

/** Each place for a call takes the next of `calls`, if there is one. */
export const toContent = (
  blocks: ReadonlyArray<Kept>,
  calls: Array<Anthropic.ToolUseBlockParam>
): Array<Anthropic.ContentBlockParam> =>
  blocks.flatMap((block): Array<Anthropic.ContentBlockParam> => {
    // Keys are written in one order, since a database may not keep theirs and later digests depend on it.
    switch (block.type) {
      case "thinking":
        return [{ type: block.type, thinking: block.thinking, signature: block.signature }]
      case "redacted_thinking":
        return [{ type: block.type, data: block.data }]
      case "text":
        return textBlocks(block.text)
      case "tool_use":
        return calls.splice(0, 1)
    }
  })

/** A message as it was first sent, unless its signatures no longer hold because it, or what came before it, has changed. */
export const replay = (
  message: Assistant,
  prefix: () => string
): Array<Array<Anthropic.ContentBlockParam>> | undefined => {
  const data = dataFor("anthropic", message)
  const stored = data === undefined ? undefined : Option.getOrUndefined(decode(data))
  if (stored === undefined || stored.prefix !== prefix()) return undefined
  const blocks = stored.turns.flat()
  const calls = message.toolCalls.map(callBlock)
  const places = blocks.filter((block) => block.type === "tool_use").length
  if (textOf(blocks) !== toText(message.parts) || places !== calls.length) return undefined
  return stored.turns.map((turn) => toContent(turn, calls))
}
