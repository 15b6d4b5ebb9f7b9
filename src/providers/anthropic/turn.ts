import type Anthropic from "@anthropic-ai/sdk"
import type { ToolCall } from "../../message/Message.ts"
import type { Delta } from "../../model/definition.ts"
import type { Kept } from "./thinking.ts"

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

  /** Thinking that was cut before its signature cannot be sent back. Nor can a paused turn's calls, which get no result. */
  get content(): Array<Kept> {
    return [...this.blocks.values()].flatMap(({ block }): Array<Kept> => {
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

  /** Each count is a total so far, and one that an event leaves out still stands. */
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
