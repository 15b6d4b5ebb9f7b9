import type * as Effect from "effect/Effect"
import type * as Tracer from "effect/Tracer"
import { callPart, inputMessages, jsonText, outputMessages, textPart } from "../telemetry/content.ts"
import { metricsOf } from "../telemetry/metrics.ts"
import { type Operation, type SpanEnd, spanned } from "../telemetry/span.ts"
import type { Model, Request, StoredReply } from "./definition.ts"

const finishReasons = new Map([
  ["done", "stop"],
  ["toolCalls", "tool_call"],
  ["refusal", "content_filter"]
])

const finishReason = ({ stopReason }: StoredReply): string => finishReasons.get(stopReason) ?? stopReason

const providerOf = (model: Model): string => model.provider ?? "unknown"

/** The `chat` span and the metrics of one attempt at a model call. */
export class ChatSpan implements Operation<StoredReply> {
  /** Set as soon as it has come, so that its tokens count even if the attempt is then interrupted. */
  reply: StoredReply | undefined = undefined
  readonly #model: Model
  readonly #request: Request

  constructor(model: Model, request: Request) {
    this.#model = model
    this.#request = request
  }

  around<E>(attempt: Effect.Effect<StoredReply, E>): Effect.Effect<StoredReply, E> {
    const { name } = this.#model
    const attributes = {
      "gen_ai.operation.name": "chat",
      "gen_ai.provider.name": providerOf(this.#model),
      "gen_ai.request.model": name,
      "gen_ai.agent.id": this.#request.agentId
    }
    return spanned(`chat ${name}`, { kind: "client", attributes }, this, attempt)
  }

  end(ended: SpanEnd): void {
    const { context, span } = ended
    const metrics = metricsOf(providerOf(this.#model), this.#model.name)
    metrics.took(ended)
    if (this.#request.outputSchema !== undefined) span.attribute("gen_ai.output.type", "json")
    if (this.reply === undefined) return
    span.attribute("gen_ai.response.finish_reasons", [finishReason(this.reply)])
    const { usage } = this.reply
    if (usage === undefined) return
    metrics.spent(usage, context)
    span.attribute("gen_ai.usage.input_tokens", usage.inputTokens)
    span.attribute("gen_ai.usage.output_tokens", usage.outputTokens)
    span.attribute("gen_ai.usage.cache_read.input_tokens", usage.cacheReadTokens)
    span.attribute("gen_ai.usage.cache_creation.input_tokens", usage.cacheWriteTokens)
    span.attribute("gen_ai.usage.reasoning.output_tokens", usage.reasoningTokens)
  }

  recordInput(span: Tracer.Span): void {
    const { instructions, messages } = this.#request
    if (instructions !== "") span.attribute("gen_ai.system_instructions", jsonText([textPart(instructions)]))
    span.attribute("gen_ai.input.messages", inputMessages(messages))
  }

  recordOutput(span: Tracer.Span, reply: StoredReply): void {
    const parts = [...(reply.text === "" ? [] : [textPart(reply.text)]), ...reply.toolCalls.map(callPart)]
    span.attribute("gen_ai.output.messages", outputMessages(parts, finishReason(reply)))
  }
}
