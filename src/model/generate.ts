/**
 * One model call, with its budget check, stall check, retries and fallbacks.
 */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import * as Result from "effect/Result"
import { atWork, emit, type Frame, inFrame } from "../call/frame.ts"
import { intercepted } from "../call/step.ts"
import { Stopwatch } from "../call/stopwatch.ts"
import { ModelError } from "../errors/ModelError.ts"
import { BudgetSpent } from "../errors/RunError.ts"
import { describeThrown, withCause } from "../errors/ToolError.ts"
import { noTokens, toUsage, type Usage } from "../message/usage.ts"
import { writeParsed } from "../schema/numbers.ts"
import { ChatSpan } from "../telemetry/chatSpan.ts"
import type { Delta, Model, Reply, Request, StoredReply } from "./definition.ts"

export type Prompt = Omit<Request, "emit">

const defaultRetries = 3
const defaultIdleTimeout = 300_000
/** A provider that asks for a longer wait is treated as unavailable, so that a fallback or the caller can act. */
const longestWait = 60_000

const count = (tokens: number | undefined): number =>
  tokens !== undefined && Number.isFinite(tokens) && tokens > 0 ? Math.round(tokens) : 0

const settle = (model: string, reply: Reply): StoredReply => {
  if (typeof reply !== "object" || reply === null) throw new TypeError("generate must give a reply object")
  const { providerData, stopReason, text, toolCalls, usage } = reply
  return {
    model,
    text: text ?? "",
    toolCalls: (toolCalls ?? []).map((call) => ({
      id: String(call.id ?? ""),
      name: String(call.name ?? ""),
      arguments: typeof call.arguments === "string" ? call.arguments : writeParsed(call.arguments ?? {})
    })),
    stopReason: stopReason ?? (toolCalls?.length ? "toolCalls" : "done"),
    ...(usage && {
      usage: {
        inputTokens: count(usage.inputTokens),
        outputTokens: count(usage.outputTokens),
        cacheReadTokens: count(usage.cacheReadTokens),
        cacheWriteTokens: count(usage.cacheWriteTokens),
        reasoningTokens: count(usage.reasoningTokens)
      }
    }),
    ...(providerData !== undefined && { providerData })
  }
}

export const usageOf = (agentId: string, { model, usage }: StoredReply): Usage =>
  usage ? toUsage(usage, { [model]: usage }, []) : toUsage(noTokens, {}, [agentId])

const toModelError = (model: string, cause: Cause.Cause<unknown>): ModelError => {
  const thrown = Cause.squash(cause)
  if (!(thrown instanceof ModelError))
    return ModelError.of("Failed", { model, detail: describeThrown(thrown), cause: thrown })
  return thrown.model === "" ? withCause(new ModelError({ model, reason: thrown.reason }), thrown.cause) : thrown
}

const once = (
  model: Model,
  prompt: Prompt,
  step: Frame,
  onReply: (reply: StoredReply) => void
): Effect.Effect<StoredReply, ModelError> =>
  Effect.clockWith((clock) => {
    const watch = new Stopwatch(clock, step.watch)
    const frame = atWork(step, watch, step.permit)
    let streamed = false
    const send = (delta: Delta): Effect.Effect<void> =>
      Effect.suspend(() => {
        const { _tag, text } = typeof delta === "string" ? { _tag: "TextDelta" as const, text: delta } : delta
        if (text === "") return Effect.sync(() => watch.resetIdle())
        streamed ||= _tag === "TextDelta"
        return emit(frame, { _tag, text })
      })
    const { agentId, instructions, messages, outputSchema, toolChoice, tools } = prompt
    const request: Request = { agentId, instructions, messages, tools, toolChoice, outputSchema, emit: send }
    const span = new ChatSpan(model, request)
    const asked = Effect.withFiber((fiber) => intercepted(fiber, step.key, model.generate, request))
    // An interceptor stands in for `generate`, so it gives a reply too.
    const work = Effect.flatMap(inFrame(frame, asked), (given) => {
      const reply = settle(model.name, given as Reply)
      // Counted before a slow reader or an interrupt can come between.
      span.reply = reply
      onReply(reply)
      return streamed ? Effect.succeed(reply) : Effect.as(send(reply.text), reply)
    })
    const idleTimeout = Duration.toMillis(model.idleTimeout ?? defaultIdleTimeout)
    const timed = watch.limit(work, Infinity, idleTimeout, () =>
      ModelError.of("Stalled", { detail: `nothing came for ${Duration.format(Duration.millis(idleTimeout))}` })
    )
    return span.around(Effect.catchCause(timed, (cause) => Effect.fail(toModelError(model.name, cause))))
  })

/** How long to wait before another attempt, unless there should be none. */
const retryWait = Effect.fnUntraced(function* (
  model: Model,
  { reason }: ModelError,
  retries: number,
  deadline: number
) {
  if (!reason.isRetryable || retries >= (model.maxRetries ?? defaultRetries)) return undefined
  const wait = reason.retryAfterMs ?? Math.min(500 * 2 ** retries, 8000) * (1 - (yield* Random.next) / 4)
  return wait > longestWait || (yield* Clock.currentTimeMillis) + wait >= deadline ? undefined : wait
})

/** No attempt starts once the budget is spent, except for the last call, which may use no tools. */
export const generate = Effect.fnUntraced(function* (
  first: Model,
  prompt: Prompt,
  step: Frame,
  onReply: (reply: StoredReply) => void
): Effect.fn.Return<StoredReply, ModelError | BudgetSpent> {
  const others = [...(first.fallbacks ?? [])]
  let model = first
  for (let attempt = 1, retries = 0; ; attempt++) {
    if (prompt.toolChoice === "auto" && step.tree.meter.tokensLeft() === 0) return yield* new BudgetSpent()
    const outcome = yield* Effect.result(once(model, prompt, step, onReply))
    if (Result.isSuccess(outcome)) return outcome.success
    const wait = yield* retryWait(model, outcome.failure, retries++, step.tree.deadline)
    if (wait === undefined) {
      const next = others.shift()
      if (next === undefined) return yield* outcome.failure
      ;[model, retries] = [next, 0]
    }
    yield* emit(step, { _tag: "Retrying", attempt, error: outcome.failure.message })
    if (wait !== undefined) yield* Effect.sleep(wait)
  }
})
