/**
 * One model call, with its budget check, retries and fallbacks.
 */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import * as Result from "effect/Result"
import { emit, type Frame } from "../call/frame.ts"
import { ModelError } from "../errors/ModelError.ts"
import { BudgetSpent } from "../errors/RunError.ts"
import { noTokens, toUsage, type Usage } from "../message/usage.ts"
import { Attempt, type Options, type Prompt } from "./attempt.ts"
import type { Model, StoredReply } from "./definition.ts"

export type { Prompt }

const defaultRetries = 3
/** A provider that asks for a longer wait is treated as unavailable, so that a fallback or the caller can act. */
const longestWait = 60_000

export const usageOf = (agentId: string, { model, usage }: Pick<StoredReply, "model" | "usage">): Usage =>
  usage ? toUsage(usage, { [model]: usage }, []) : toUsage(noTokens, {}, [agentId])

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
    let current: Attempt | undefined
    const outcome = yield* Effect.result(
      Effect.clockWith((clock) => (current = new Attempt(model, prompt, step, options, clock)).run())
    )
    if (Result.isSuccess(outcome)) return outcome.success
    const error = outcome.failure
    const wait = yield* retryWait(model, error, retries++, deadline)
    if (wait === undefined) {
      const next = others.shift()
      if (next === undefined || current?.isWrappersFault) return yield* error
      ;[model, retries] = [next, 0]
    }
    yield* emit(step, { _tag: "Retrying", attempt, error: error.message })
    if (wait !== undefined) yield* Effect.sleep(wait)
  }
})
