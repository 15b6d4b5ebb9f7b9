/**
 * Builds a reply from the events of Anthropic's stream. A reply with thinking also keeps its blocks in
 * `providerData.anthropic`, which `request.ts` sends back.
 */
import type Anthropic from "@anthropic-ai/sdk"
import * as Schema from "effect/Schema"
import type { ToolCall } from "../../message/Message.ts"
import type { Delta, Reply, StopReason } from "../../model/definition.ts"

/**
 * A block of a reply, as it is stored. `tool_use` only marks a call's position, since the message has the call itself.
 */
const StoredBlock = Schema.Union([
  Schema.Struct({ type: Schema.Literal("thinking"), thinking: Schema.String, signature: Schema.String }),
  Schema.Struct({ type: Schema.Literal("redacted_thinking"), data: Schema.String }),
  Schema.Struct({ type: Schema.Literal("text"), text: Schema.String }),
  Schema.Struct({ type: Schema.Literal("tool_use") })
])
export type StoredBlock = typeof StoredBlock.Type

/**
 * The form of `providerData.anthropic`. `prefix` is the digest of the request that the reply answered. There is more
 * than one turn only after a `pause_turn`.
 */
export const Stored = Schema.Struct({ prefix: Schema.String, turns: Schema.Array(Schema.Array(StoredBlock)) })
export type Stored = typeof Stored.Type

const isThinking = ({ type }: { readonly type: string }): boolean => type === "thinking" || type === "redacted_thinking"

export const textOf = (blocks: ReadonlyArray<StoredBlock>): string =>
  blocks.map((block) => (block.type === "text" ? block.text : "")).join("")

/**
 * One response, put together from its raw events. The SDK's own helper would close the JSON of a call that was cut
 * short, and make it look whole.
 */
export class Turn {
  hasEnded = false
  stopReason: string | undefined
  /** Why the model refused, if the API says. */
  explanation: string | undefined
  readonly tokens = { fresh: 0, cacheRead: 0, cacheWrite: 0, output: 0, thinking: 0 }
  hasUsage = false
  private readonly blocks = new Map<number, { readonly block: Anthropic.ContentBlock; json: string }>()

  /**
   * The blocks that can be sent back. That leaves out thinking with no signature, and a paused turn's calls, which get
   * no result.
   */
  get content(): Array<StoredBlock> {
    return [...this.blocks.values()].flatMap(({ block }): Array<StoredBlock> => {
      if (block.type === "text") return [{ type: block.type, text: block.text }]
      if (block.type === "redacted_thinking") return [{ type: block.type, data: block.data }]
      if (block.type === "thinking" && block.signature)
        return [{ type: block.type, thinking: block.thinking, signature: block.signature }]
      return block.type === "tool_use" && this.stopReason !== "pause_turn" ? [{ type: block.type }] : []
    })
  }

  get calls(): Array<ToolCall> {
    return [...this.blocks.values()].flatMap(({ block, json }) =>
      block.type === "tool_use"
        ? [{ id: block.id, name: block.name, arguments: json || JSON.stringify(block.input ?? {}) }]
        : []
    )
  }

  read(event: Anthropic.RawMessageStreamEvent): Array<Delta> {
    switch (event.type) {
      case "message_start":
        this.count(event.message.usage)
        break
      case "content_block_start": {
        const block = { ...event.content_block }
        this.blocks.set(event.index, { block, json: "" })
        if (block.type === "thinking") return [{ _tag: "ReasoningDelta", text: (block.thinking ??= "") }]
        return block.type === "text" ? [(block.text ??= "")] : []
      }
      case "content_block_delta":
        return this.extend(event)
      case "content_block_stop":
        break
      case "message_delta":
        this.stopReason = event.delta.stop_reason ?? this.stopReason
        this.explanation = event.delta.stop_details?.explanation ?? this.explanation
        this.count(event.usage)
        break
      case "message_stop":
        this.hasEnded = true
    }
    return []
  }

  private extend({ delta, index }: Anthropic.RawContentBlockDeltaEvent): Array<Delta> {
    const open = this.blocks.get(index)
    if (open === undefined) return []
    const { block } = open
    if (delta.type === "text_delta" && block.type === "text") {
      block.text += delta.text
      return [delta.text]
    }
    if (delta.type === "thinking_delta" && block.type === "thinking") {
      block.thinking += delta.thinking
      return [{ _tag: "ReasoningDelta", text: delta.thinking }]
    }
    if (delta.type === "signature_delta" && block.type === "thinking") block.signature = delta.signature
    if (delta.type === "input_json_delta") open.json += delta.partial_json
    return []
  }

  /** Each count is a running total. One that an event leaves out keeps its last value. */
  private count(usage: Anthropic.MessageDeltaUsage | undefined): void {
    if (!usage) return
    const { tokens } = this
    this.hasUsage = true
    tokens.fresh = usage.input_tokens ?? tokens.fresh
    tokens.cacheRead = usage.cache_read_input_tokens ?? tokens.cacheRead
    tokens.cacheWrite = usage.cache_creation_input_tokens ?? tokens.cacheWrite
    tokens.output = usage.output_tokens ?? tokens.output
    tokens.thinking = usage.output_tokens_details?.thinking_tokens ?? tokens.thinking
  }
}

const stopReasons = new Map<string | undefined, StopReason>([
  ["end_turn", "done"],
  ["tool_use", "toolCalls"],
  ["max_tokens", "length"],
  ["model_context_window_exceeded", "length"],
  ["refusal", "refusal"]
])

const usageOf = (turns: ReadonlyArray<Turn>): Reply["usage"] => {
  const sum = (kind: keyof Turn["tokens"]): number => turns.reduce((total, { tokens }) => total + tokens[kind], 0)
  return {
    inputTokens: sum("fresh") + sum("cacheRead") + sum("cacheWrite"),
    outputTokens: sum("output"),
    cacheReadTokens: sum("cacheRead"),
    cacheWriteTokens: sum("cacheWrite"),
    reasoningTokens: sum("thinking")
  }
}

/** One reply from the turns that paused and the one that ended. */
export const toReply = (paused: ReadonlyArray<Turn>, last: Turn, prefix: () => string): Reply => {
  const all = [...paused, last]
  const turns = all.map(({ content }) => content)
  const blocks = turns.flat()
  const toolCalls = last.calls
  const stored: Stored | undefined = blocks.some(isThinking) ? { prefix: prefix(), turns } : undefined
  return {
    text: textOf(blocks) || last.explanation,
    toolCalls,
    // After a stop sequence, or a reason that we do not know, a call may not be whole.
    stopReason: stopReasons.get(last.stopReason) ?? (toolCalls.length > 0 ? "length" : "done"),
    usage: all.some(({ hasUsage }) => hasUsage) ? usageOf(all) : undefined,
    providerData: stored && { anthropic: stored }
  }
}
