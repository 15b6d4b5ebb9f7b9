/**
 * Puts one response together from the raw events of its stream. The SDK's own helper would close the JSON of a call
 * that was cut short, and make it look whole.
 */
import type Anthropic from "@anthropic-ai/sdk"
import * as Predicate from "effect/Predicate"
import type { Delta } from "../../model/definition.ts"
import { isRecord } from "../../schema/json.ts"
import { writeParsed } from "../../schema/numbers.ts"
import { assemble, type Calls, type Fragment } from "../calls.ts"
import { noTokens, type Tokens, withCountsIn } from "./quirks.ts"

export interface Block {
  readonly content: Anthropic.ContentBlock
  /** Tells apart the blocks of a server that uses one index for several. */
  readonly slot: number
  /** The input of a hosted call, as far as it has come. */
  json: string
  isClosed: boolean
}

/** The input that a call starts with. `{}` only keeps the place of the deltas to come. */
const givenInput = (input: unknown): string => {
  if (Predicate.isString(input)) return input
  return Predicate.isNullish(input) || (isRecord(input) && Object.keys(input).length === 0) ? "" : writeParsed(input)
}

export class Turn {
  hasEnded = false
  stopReason: string | undefined
  /** Why the model refused, if the API says. */
  explanation: string | undefined
  /** Where the provider runs the model's code. A paused turn must go on in it. */
  container: string | undefined
  tokens: Tokens = noTokens
  readonly blocks: Array<Block> = []
  /** The latest block at each index. */
  private readonly latest = new Map<number, Block>()
  private readonly fragments: Array<Fragment<Block | undefined>> = []

  /** The calls to our tools, each with the blocks that it came in. */
  calls(offered: ReadonlyArray<string>): Calls<Block | undefined> {
    return assemble(this.fragments, offered)
  }

  read(event: Anthropic.RawMessageStreamEvent): Array<Delta> {
    this.tokens = withCountsIn(event, this.tokens)
    switch (event.type) {
      case "message_start":
        this.container = event.message?.container?.id ?? this.container
        return Array.isArray(event.message?.content)
          ? event.message.content.flatMap((content, index) => this.start(content, index))
          : []
      case "content_block_start":
        return this.start(event.content_block, event.index)
      case "content_block_delta":
        return this.extend(event)
      case "content_block_stop": {
        const block = this.latest.get(event.index)
        if (block) block.isClosed = true
        break
      }
      case "message_delta":
        this.stopReason = event.delta?.stop_reason ?? this.stopReason
        this.explanation = event.delta?.stop_details?.explanation ?? this.explanation
        this.container = event.delta?.container?.id ?? this.container
        break
      case "message_stop":
        this.hasEnded = true
    }
    return []
  }

  private add(content: Anthropic.ContentBlock, index: number, slot = this.blocks.length): Block {
    const block: Block = { content: { ...content }, slot, json: "", isClosed: false }
    this.blocks.push(block)
    this.latest.set(index, block)
    return block
  }

  private start(content: Anthropic.ContentBlock, index: number): Array<Delta> {
    const before = this.latest.get(index)
    if (content.type === "tool_use") {
      const mayGoOn = before?.content.type === "tool_use" && (!before.isClosed || before.content.id === content.id)
      const block = this.add(content, index, mayGoOn ? before.slot : undefined)
      this.addFragment(block, { id: content.id ?? "", name: content.name ?? "", arguments: givenInput(content.input) })
      return []
    }
    // Older builds of llama.cpp start a block again before each of its deltas.
    const isRepeat = before?.content.type === content.type && !before.isClosed
    if (content.type === "text") {
      if (!isRepeat) this.add({ ...content, text: "" }, index)
      return this.write(index, content.text ?? "")
    }
    if (content.type === "thinking") {
      if (!isRepeat) this.add({ ...content, thinking: "" }, index)
      return this.think(index, content.thinking ?? "")
    }
    this.add(content, index)
    return []
  }

  private extend({ delta, index }: Anthropic.RawContentBlockDeltaEvent): Array<Delta> {
    if (delta.type === "text_delta") return this.write(index, delta.text ?? "")
    if (delta.type === "thinking_delta") return this.think(index, delta.thinking ?? "")
    const block = this.latest.get(index)
    const content = block?.content
    if (delta.type === "signature_delta" && content?.type === "thinking") content.signature = delta.signature
    if (delta.type === "citations_delta" && content?.type === "text")
      content.citations = [...(content.citations ?? []), delta.citation]
    if (delta.type === "input_json_delta" && delta.partial_json) {
      // Arguments under a stray index are not dropped, or their call would run with none.
      if (block && content?.type.endsWith("_tool_use")) block.json += delta.partial_json
      else this.addFragment(block, { id: "", name: "", arguments: delta.partial_json })
    }
    return []
  }

  private addFragment(block: Block | undefined, call: { id: string; name: string; arguments: string }): void {
    this.fragments.push({ ...call, slot: block?.slot ?? -1, chunk: this.fragments.length, source: block })
  }

  private write(index: number, text: string): Array<Delta> {
    const content = this.latest.get(index)?.content
    if (content?.type === "text") content.text += text
    else this.add({ type: "text", text, citations: null }, index)
    return [text]
  }

  private think(index: number, text: string): Array<Delta> {
    const content = this.latest.get(index)?.content
    if (content?.type === "thinking") content.thinking += text
    else this.add({ type: "thinking", thinking: text, signature: "" }, index)
    return [{ _tag: "ReasoningDelta", text }]
  }
}
