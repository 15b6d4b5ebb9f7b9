/**
 * One model call, with its budget check, stall check, retries and fallbacks.
 */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Random from "effect/Random"
import * as Result from "effect/Result"
import { atWork, emit, type Frame, inFrame } from "../call/frame.ts"
import { callerPrefix, intercepted } from "../call/step.ts"
import { Stopwatch } from "../call/stopwatch.ts"
import { ModelError } from "../errors/ModelError.ts"
import { BudgetSpent } from "../errors/RunError.ts"
import { describeThrown, withCause } from "../errors/ToolError.ts"
import { addTokens, noTokens, toCost, type Tokens, toUsage, type Usage } from "../message/usage.ts"
import { writeParsed } from "../schema/numbers.ts"
import { ChatSpan } from "../telemetry/chatSpan.ts"
import type { Delta, Model, Price, Reply, Request, StoredReply } from "./definition.ts"

export type Prompt = Omit<Request, "emit">

const defaultRetries = 3
const defaultIdleTimeout = 300_000
/** A provider that asks for a longer wait is treated as unavailable, so that a fallback or the caller can act. */
const longestWait = 60_000

const count = (tokens: number | undefined): number =>
  tokens !== undefined && Number.isFinite(tokens) && tokens > 0 ? Math.round(tokens) : 0

const toTokens = (usage: NonNullable<Reply["usage"]>, price: Price | undefined): Tokens => {
  const tokens = {
    inputTokens: count(usage.inputTokens),
    outputTokens: count(usage.outputTokens),
    cacheReadTokens: count(usage.cacheReadTokens),
    cacheWriteTokens: count(usage.cacheWriteTokens),
    reasoningTokens: count(usage.reasoningTokens)
  }
  if (price === undefined) return tokens
  const { input, output, cacheRead = input, cacheWrite = input } = price
  const { cacheReadTokens, cacheWriteTokens, inputTokens, outputTokens } = tokens
  const fresh = Math.max(0, inputTokens - cacheReadTokens - cacheWriteTokens)
  const total = fresh * input + cacheReadTokens * cacheRead + cacheWriteTokens * cacheWrite + outputTokens * output
  return { ...tokens, cost: toCost(total / 1e6) }
}

const settle = ({ name: model, price }: Model, reply: Reply): StoredReply => {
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
    ...(usage && { usage: toTokens(usage, price) }),
    ...(providerData !== undefined && { providerData })
  }
}

export const usageOf = (agentId: string, { model, usage }: Pick<StoredReply, "model" | "usage">): Usage =>
  usage ? toUsage(usage, { [model]: usage }, []) : toUsage(noTokens, {}, [agentId])

const toModelError = (model: string, cause: Cause.Cause<unknown>): ModelError => {
  const thrown = Cause.squash(cause)
  if (!(thrown instanceof ModelError))
    return ModelError.of("Failed", { model, detail: describeThrown(thrown), cause: thrown })
  return thrown.model === "" ? withCause(new ModelError({ model, reason: thrown.reason }), thrown.cause) : thrown
}

const orModelError = <A, R>(model: string, effect: Effect.Effect<A, unknown, R>): Effect.Effect<A, ModelError, R> =>
  Effect.catchCause(effect, (cause) => Effect.fail(toModelError(model, cause)))

/** How `Model.wrap` asks the model inside it. An attempt puts its own way here, which counts each reply. */
export const BareCall = Context.Reference<
  <R>(model: Model<R>, request: Request) => Effect.Effect<Reply, ModelError, R>
>(`${callerPrefix}BareCall`, {
  defaultValue: () => (model, request) =>
    orModelError(
      model.name,
      Effect.suspend(() => model.generate(request))
    )
})

export interface Options {
  /** Hears each reply as it arrives, and with nothing each call that was cut off. */
  readonly count: (reply?: StoredReply) => void
  /** If this is given, nothing is streamed, and the reasoning of the last attempt is collected here. */
  readonly held: Array<string> | undefined
  /** Whether to ask although the budget is spent. */
  readonly mayOverspend: boolean
}

/** The failure of a wrapper, as against one that it has only passed on. */
class OwnFailure {
  readonly error: ModelError

  constructor(error: ModelError) {
    this.error = error
  }
}

const once = (
  model: Model,
  prompt: Prompt,
  step: Frame,
  { count, held }: Options
): Effect.Effect<StoredReply, ModelError | OwnFailure> =>
  Effect.clockWith((clock) => {
    const watch = new Stopwatch(clock, step.watch)
    const frame = atWork(step, watch, step.permit)
    let [hasBegun, hasText] = [false, false]
    /** The text that readers have been given, which is kept only under a wrapper. */
    let streamed = ""
    held?.splice(0)
    const send = (delta: Delta): Effect.Effect<void> =>
      Effect.suspend(() => {
        const { _tag, text } = typeof delta === "string" ? { _tag: "TextDelta" as const, text: delta } : delta
        hasBegun ||= text !== ""
        if (_tag === "ReasoningDelta" && text !== "") held?.push(text)
        if (text === "" || held) return Effect.sync(() => watch.resetIdle())
        hasText ||= _tag === "TextDelta"
        if (model.isWrapped && _tag === "TextDelta") streamed += text
        return emit(frame, { _tag, text })
      })
    const { agentId, allowedTools, instructions, messages, outputSchema, purpose, toolChoice, tools } = prompt
    const plain: Request = { agentId, instructions, messages, tools, toolChoice, outputSchema, emit: send }
    const request = allowedTools || purpose ? { ...plain, ...prompt } : plain
    const span = new ChatSpan(model, request)

    /** The last reply of the model itself, with the tokens of all that it has given in this attempt. */
    let counted: StoredReply | undefined
    const callBare = ({ generate }: Model, request: Request): Effect.Effect<Reply, unknown> => {
      // An interceptor stands in for `generate`, so it gives a reply too.
      const asked = Effect.withFiber(
        (fiber) => intercepted(fiber, step.key, generate, request) as ReturnType<typeof generate>
      )
      // Counted before a slow reader or an interrupt can come between.
      return Effect.onExitPrimitive(asked, (exit) => {
        if (Exit.isFailure(exit)) {
          const thrown = Cause.squash(exit.cause)
          const isIncomplete = thrown instanceof ModelError && thrown.reason._tag === "Incomplete"
          if (hasBegun || isIncomplete || Cause.hasInterrupts(exit.cause)) count()
          return
        }
        const reply = settle(model, exit.value)
        count(reply)
        span.reply = counted = counted?.usage
          ? { ...reply, usage: addTokens(counted.usage, reply.usage ?? noTokens) }
          : reply
      })
    }

    const callWrapped = (): Effect.Effect<StoredReply, ModelError | OwnFailure> => {
      const passedOn = new Set<unknown>()
      const next = <R>(inner: Model<R>, request: Request): Effect.Effect<Reply, ModelError, R> => {
        if (inner.isWrapped) return orModelError(model.name, inner.generate(request))
        // What the inner model requires is in this function's type.
        const bare = orModelError(model.name, callBare(inner as Model, request))
        return Effect.tapError(bare, (error) => Effect.sync(() => passedOn.add(error)))
      }
      const replied = Effect.map(Effect.provideService(model.generate(request), BareCall, next), (given) => {
        const { usage: own, ...reply } = settle(model, given)
        const usage = counted ? counted.usage : own
        return { ...reply, ...(usage && { usage }) }
      })
      return Effect.mapError(orModelError(model.name, replied), (error) =>
        passedOn.has(error) ? error : new OwnFailure(error)
      )
    }

    const asked: Effect.Effect<StoredReply, unknown> = model.isWrapped
      ? callWrapped()
      : Effect.map(callBare(model, request), (given) => counted ?? settle(model, given))
    const work = Effect.flatMap(inFrame(frame, asked), (reply) => {
      if (!hasText) return Effect.as(send(reply.text), reply)
      if (!model.isWrapped || streamed === reply.text) return Effect.succeed(reply)
      const voided = emit(frame, { _tag: "Retrying", attempt: 1, error: "A wrapper changed the reply." })
      return Effect.as(Effect.andThen(voided, send(reply.text)), reply)
    })
    const idleTimeout = Duration.toMillis(model.idleTimeout ?? defaultIdleTimeout)
    const timed = watch.limit(work, Infinity, idleTimeout, () =>
      ModelError.of("Stalled", { detail: `nothing came for ${Duration.format(Duration.millis(idleTimeout))}` })
    )
    let own: OwnFailure | undefined
    const attempt = Effect.catchCause(timed, (cause) => {
      const thrown = Cause.squash(cause)
      own = thrown instanceof OwnFailure ? thrown : undefined
      return Effect.fail(own?.error ?? toModelError(model.name, cause))
    })
    return model.isWrapped ? Effect.mapError(span.around(attempt), (error) => own ?? error) : span.around(attempt)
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

/** No attempt starts once a budget is spent. */
export const generate = Effect.fnUntraced(function* (
  first: Model,
  prompt: Prompt,
  step: Frame,
  options: Options
): Effect.fn.Return<StoredReply, ModelError | BudgetSpent> {
  const { deadline, meter } = step.tree
  const others = [...(first.fallbacks ?? [])]
  let model = first
  for (let attempt = 1, retries = 0; ; attempt++) {
    const costLeft = meter.costLeft()
    if (!options.mayOverspend && meter.tokensLeft() === 0) return yield* new BudgetSpent({})
    if (!options.mayOverspend && costLeft === 0) return yield* new BudgetSpent({ budget: "costBudget" })
    if (costLeft < Infinity && model.price === undefined) return yield* ModelError.of("Unpriced", { model: model.name })
    const outcome = yield* Effect.result(once(model, prompt, step, options))
    if (Result.isSuccess(outcome)) return outcome.success
    const { failure } = outcome
    const error = failure instanceof OwnFailure ? failure.error : failure
    const wait = yield* retryWait(model, error, retries++, deadline)
    if (wait === undefined) {
      const next = others.shift()
      if (next === undefined || failure instanceof OwnFailure) return yield* error
      ;[model, retries] = [next, 0]
    }
    yield* emit(step, { _tag: "Retrying", attempt, error: error.message })
    if (wait !== undefined) yield* Effect.sleep(wait)
  }
})
