/**
 * Builds a reply from the turns of Anthropic's stream. A reply with thinking, hosted calls or citations also keeps its
 * blocks in `providerData.anthropic`, which `request.ts` sends back.
 */
import * as Schema from "effect/Schema"
import type { Reply, StopReason } from "../../model/definition.ts"
import { parseJson, toJson } from "../../schema/json.ts"
import { withSortedKeys } from "../keyOrder.ts"
import { stopReasons, type Tokens } from "./quirks.ts"
import type { Block, Turn } from "./turn.ts"

/**
 * A block of a reply, as it is stored. `tool_use` only marks a call's position, since the message has the call itself.
 * `hosted` is any block of a tool that the provider runs, as JSON text, which no database reorders. It is the call with
 * the id `call`, or the result of the one with the id `answers`.
 */
const StoredBlock = Schema.Union([
  Schema.Struct({ type: Schema.Literal("thinking"), thinking: Schema.String, signature: Schema.String }),
  Schema.Struct({ type: Schema.Literal("redacted_thinking"), data: Schema.String }),
  Schema.Struct({
    type: Schema.Literal("text"),
    text: Schema.String,
    citations: Schema.optionalKey(Schema.Array(Schema.Json))
  }),
  Schema.Struct({ type: Schema.Literal("tool_use") }),
  Schema.Struct({
    type: Schema.Literal("hosted"),
    json: Schema.String,
    call: Schema.optionalKey(Schema.String),
    answers: Schema.optionalKey(Schema.String)
  })
])
export type StoredBlock = typeof StoredBlock.Type

/**
 * The form of `providerData.anthropic`. `prefix` is the digest of the request that the reply answered. There is more
 * than one turn only after a `pause_turn`.
 */
export const Stored = Schema.Struct({ prefix: Schema.String, turns: Schema.Array(Schema.Array(StoredBlock)) })
export type Stored = typeof Stored.Type

/** Whether a block holds more than a message's own text and calls. */
const isExtra = (block: StoredBlock): boolean =>
  block.type === "text" ? "citations" in block : block.type !== "tool_use"

export const textOf = (blocks: ReadonlyArray<StoredBlock>): string =>
  blocks.map((block) => (block.type === "text" ? block.text : "")).join("")

/**
 * The blocks of a turn that can be sent back. `calls` are those that begin a call which will get a result. Some servers
 * sign no thinking and still want it back, but unsigned thinking at the end of a turn was cut short.
 */
export const blocksOf = ({ blocks }: Turn, calls: ReadonlyArray<Block | undefined> = []): Array<StoredBlock> =>
  blocks.flatMap((block, index): Array<StoredBlock> => {
    const { content, json } = block
    if (content.type === "tool_use") return calls.includes(block) ? [{ type: content.type }] : []
    if (content.type === "redacted_thinking") return [{ type: content.type, data: content.data }]
    if (content.type === "text") {
      const citations = (content.citations ?? []).map((citation) => withSortedKeys(toJson(citation)))
      return [{ type: content.type, text: content.text, ...(citations.length > 0 && { citations }) }]
    }
    if (content.type === "thinking") {
      const { signature, thinking, type } = content
      return signature || (thinking && index < blocks.length - 1)
        ? [{ type, thinking, signature: signature ?? "" }]
        : []
    }
    if ("input" in content) {
      const input = parseJson(json) ?? content.input
      return [{ type: "hosted", json: JSON.stringify({ ...content, input }), call: content.id }]
    }
    const answers = "tool_use_id" in content && { answers: content.tool_use_id }
    return [{ type: "hosted", json: JSON.stringify(content), ...answers }]
  })

const usageOf = (turns: ReadonlyArray<Turn>): Reply["usage"] => {
  const sum = (kind: keyof Tokens): number => turns.reduce((total, { tokens }) => total + tokens[kind], 0)
  const inputTokens = sum("fresh") + sum("cacheRead") + sum("cacheWrite")
  if (inputTokens + sum("output") === 0) return undefined
  return {
    inputTokens,
    outputTokens: sum("output"),
    cacheReadTokens: sum("cacheRead"),
    cacheWriteTokens: sum("cacheWrite"),
    reasoningTokens: sum("thinking")
  }
}

/** After a stop sequence, a reason that we do not know, or no reason and a block left open, a call may not be whole. */
const stopReasonOf = ({ blocks, stopReason }: Turn, hasCalls: boolean): StopReason => {
  const isWhole = stopReason === undefined && blocks.every(({ isClosed }) => isClosed)
  return stopReasons.get(stopReason) ?? (!hasCalls ? "done" : isWhole ? "toolCalls" : "length")
}

/** One reply from the turns that paused and the one that ended. `offered` holds the names of the agent's tools. */
export const toReply = (
  paused: ReadonlyArray<Turn>,
  last: Turn,
  offered: ReadonlyArray<string>,
  prefix: () => string
): Reply => {
  const { calls, isAmbiguous } = last.calls(offered)
  const firstBlocks = calls.map(({ sources }) => sources[0])
  const turns = [...paused, last].map((turn) => blocksOf(turn, firstBlocks))
  const blocks = turns.flat()
  const stored: Stored | undefined = blocks.some(isExtra) ? { prefix: prefix(), turns } : undefined
  const stopReason = stopReasonOf(last, calls.length > 0)
  return {
    text: textOf(blocks) || last.explanation,
    toolCalls: calls.map((call) => ({ id: call.id, name: call.name, arguments: call.arguments || "{}" })),
    stopReason: isAmbiguous && (stopReason === "done" || stopReason === "toolCalls") ? "ambiguous" : stopReason,
    usage: usageOf([...paused, last]),
    providerData: stored && { anthropic: stored }
  }
}
