/**
 * Builds a reply from a LangChain chat model's chunks. A model that does not stream gives one whole message instead.
 */
import type * as Messages from "@langchain/core/messages"
import type { AIMessageChunk, BaseMessage, ToolCallChunk, UsageMetadata } from "@langchain/core/messages"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { ModelError } from "../../errors/ModelError.ts"
import type { ToolCall } from "../../message/Message.ts"
import type { Delta, Reply, StopReason } from "../../model/definition.ts"
import { writeParsed } from "../../schema/numbers.ts"
import { failedEndings } from "../failure.ts"
import type { Replay } from "../neutral.ts"
import { assemble, type Fragment } from "../calls.ts"

export type Classes = typeof Messages

const Fields = Schema.Record(Schema.String, Schema.Unknown)

/** What a provider puts on a LangChain message and wants back: signed thinking, reasoning items, item ids. */
const Extras = Schema.Struct({
  /**
   * The ids and names of the reply's calls. The extras refer to those, so they are not sent back if one has changed.
   */
  calls: Schema.String,
  content: Schema.optionalKey(Schema.Array(Schema.StructWithRest(Schema.Struct({ type: Schema.String }), [Fields]))),
  kwargs: Fields,
  metadata: Fields
})

const isExtras = Schema.is(Extras)

const labelOf = (calls: ReadonlyArray<ToolCall>): string => calls.map(({ id, name }) => `${id}:${name}`).join(" ")

/** The `additional_kwargs` that only repeat the message's own text and calls. */
const repeats = new Set(["tool_calls", "function_call", "parsed", "__raw_response"])

/** Anthropic writes blank text at times, and refuses to read it. */
const isBlank = (block: Readonly<Record<string, unknown>>): boolean =>
  block.type === "text" && typeof block.text === "string" && block.text.trim() === ""

const toExtras = (message: BaseMessage, calls: ReadonlyArray<ToolCall>): object | undefined => {
  const { model_provider, output }: Record<string, unknown> = message.response_metadata
  // A response's `output` items are replayed whole, in place of everything else.
  const kwargs = output ? [] : Object.entries(message.additional_kwargs).filter(([key]) => !repeats.has(key))
  const content =
    output || typeof message.content === "string" ? undefined : message.content.filter((block) => !isBlank(block))
  if (!output && !content && kwargs.length === 0) return undefined
  return { calls: labelOf(calls), content, kwargs: Object.fromEntries(kwargs), metadata: { model_provider, output } }
}

/**
 * A message's stored extras, if they are still valid. It gives a copy, since LangChain's converters may change what
 * they are given.
 */
export const extrasIn = (kept: unknown, calls: ReadonlyArray<ToolCall>): typeof Extras.Type | undefined =>
  isExtras(kept) && kept.calls === labelOf(calls) ? structuredClone(kept) : undefined

interface Draft {
  readonly add: (chunk: AIMessageChunk) => ReadonlyArray<Delta>
  /**
   * The reply, or an error if the stream is known to have ended early or its finish reason is a failure. `offered` holds
   * the names of the request's tools.
   */
  readonly reply: (offered: ReadonlyArray<string>) => Reply | ModelError
}

/** Each provider has its own key for why it stopped, and its own words. */
const endKeys = [
  "normalized_finish_reason",
  "finish_reason",
  "finishReason",
  "stop_reason",
  "stopReason",
  "done_reason"
]

/** The providers that always say why they stopped. Only for these does a missing reason show that a stream was cut. */
const alwaysGiveReason = new Set<unknown>(["openai", "anthropic"])

const endingsOf = (metadata: Record<string, unknown>): Array<string> =>
  [...endKeys.map((key) => metadata[key]), metadata.status === "completed" ? "stop" : undefined].filter(
    Predicate.isString
  )

/** A paused turn is unfinished, and after a stop sequence a call may not be whole. */
const stopReasonOf = (ending: string, hasCalls: boolean): StopReason | undefined => {
  if (/refusal|content.filter|safety|prohibited|guardrail/i.test(ending)) return "refusal"
  if (hasCalls && ending.includes("stop_sequence")) return "length"
  return /length|max_(output_)?tokens|context_window|incomplete|pause/i.test(ending) ? "length" : undefined
}

const endedEarly = (): ModelError => ModelError.of("Incomplete", { detail: "the stream gave no reason for its end" })

const reasoningOf = ({ additional_kwargs, content }: AIMessageChunk): string => {
  const inBlocks = typeof content === "string" ? [] : content.map((block) => block.reasoning ?? block.thinking)
  return (
    inBlocks.filter(Predicate.isString).join("") || [additional_kwargs.reasoning_content].find(Predicate.isString) || ""
  )
}

const textOf = ({ content }: AIMessageChunk): string =>
  typeof content === "string"
    ? content
    : content.map((block) => (block.type === "text" && Predicate.isString(block.text) ? block.text : "")).join("")

/** A chunk's `tool_calls` are guessed from its fragments, which would turn a call cut short into a valid one. */
const piecesOf = ({
  invalid_tool_calls = [],
  tool_call_chunks = [],
  tool_calls = []
}: AIMessageChunk): Array<Omit<ToolCallChunk, "type">> =>
  tool_call_chunks.length > 0
    ? tool_call_chunks
    : [...tool_calls.map((call) => ({ ...call, args: writeParsed(call.args) })), ...invalid_tool_calls].map(
        ({ args, id, name }) => ({ args: args ?? "", id: id ?? "", name: name ?? "" })
      )

const usageOf = (usage: UsageMetadata | undefined): Reply["usage"] =>
  usage && {
    inputTokens: usage.input_tokens,
    outputTokens: usage.output_tokens,
    cacheReadTokens: usage.input_token_details?.cache_read,
    cacheWriteTokens: usage.input_token_details?.cache_creation,
    reasoningTokens: usage.output_token_details?.reasoning
  }

export const makeDraft = (classes: Classes, toProviderData: Replay["toProviderData"]): Draft => {
  const fragments: Array<Fragment<undefined>> = []
  let whole: AIMessageChunk | undefined
  let isStreamed = false
  let text = ""

  return {
    add: (chunk) => {
      isStreamed = chunk instanceof classes.BaseMessageChunk
      whole = whole === undefined ? chunk : whole.concat(chunk)
      const first = fragments.length
      for (const { args, id, index, name } of piecesOf(chunk))
        fragments.push({
          slot: index,
          id: id ?? "",
          name: name ?? "",
          arguments: args ?? "",
          chunk: first,
          source: undefined
        })
      const piece = textOf(chunk)
      text += piece
      return [{ _tag: "ReasoningDelta", text: reasoningOf(chunk) }, piece]
    },

    reply: (offered) => {
      if (whole === undefined) return endedEarly()
      const { additional_kwargs, response_metadata, usage_metadata } = whole
      const endings = endingsOf(response_metadata)
      if (endings.length === 0 && isStreamed && alwaysGiveReason.has(response_metadata.model_provider))
        return endedEarly()
      for (const ending of endings) {
        const failure = failedEndings.get(ending)
        if (failure) return ModelError.of(failure, { detail: `it finished with "${ending}"` })
      }
      const { calls, isAmbiguous } = assemble(fragments, offered)
      const toolCalls = calls.map((call): ToolCall => ({ id: call.id, name: call.name, arguments: call.arguments }))
      const refusal = [additional_kwargs.refusal].find(Predicate.isString)
      const said = text || (refusal ?? "")
      const extras = toExtras(whole, toolCalls)
      return {
        text: said,
        toolCalls,
        stopReason: refusal
          ? "refusal"
          : (stopReasonOf(endings.join(" "), calls.length > 0) ?? (isAmbiguous ? "ambiguous" : undefined)),
        usage: usageOf(usage_metadata),
        providerData: extras && toProviderData(said, toolCalls, extras)
      }
    }
  }
}
