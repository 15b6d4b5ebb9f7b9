/**
 * How often a supervisor restarts its children, and how long it waits before each restart.
 */
import * as Clock from "effect/Clock"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { backoff, toCount, toMillis } from "../call/options.ts"
import { RunError } from "../errors/RunError.ts"
import { ToolError } from "../errors/ToolError.ts"

/** How often a supervisor restarts its children, counted over all of them, before it fails itself. */
export interface RestartOptions {
  /** Default: 3. */
  readonly maxRestarts?: number | undefined
  /** Older restarts are forgotten. Default: 1 minute. */
  readonly within?: Duration.Input | undefined
  /** The waits before restarts. It starts anew after a quiet `within`. Default: doubling from 200 ms to 10 s. */
  readonly schedule?: Schedule.Schedule<unknown> | undefined
}

/** A policy for an agent's `onFailure`. */
export interface Restart {
  readonly _tag: "Restart"
  /** @internal */
  readonly maxRestarts: number
  /** In milliseconds. @internal */
  readonly within: number
  /** @internal */
  readonly schedule: Schedule.Schedule<unknown>
}

export const toRestart = (options: RestartOptions = {}): Restart => ({
  _tag: "Restart",
  maxRestarts: toCount("maxRestarts", options.maxRestarts ?? 3, 0),
  within: toMillis("within", options.within ?? "1 minute"),
  schedule: options.schedule ?? backoff
})

/**
 * Counts a restart for a failure, and gives the wait before it, or nothing when no restart is left.
 * `at` is the time of the failure, if that is not now. @internal
 */
export type NextWait = (failure: unknown, at?: number) => Effect.Effect<Duration.Duration | undefined>

/** Makes one supervisor's count, which covers all its children. @internal */
export const restartCounter = ({ maxRestarts, schedule, within }: Restart): NextWait => {
  let recent: Array<number> = []
  let step: Effect.Success<ReturnType<typeof Schedule.toStep<unknown, unknown, never, never>>> | undefined
  return Effect.fnUntraced(function* (failure, at) {
    const now = at ?? (yield* Clock.currentTimeMillis)
    recent = recent.filter((earlier) => now - earlier < within)
    if (recent.length >= maxRestarts) return undefined
    if (recent.push(now) === 1 || step === undefined) step = yield* Schedule.toStep(schedule)
    return yield* Effect.match(step(now, failure), { onFailure: () => undefined, onSuccess: ([, wait]) => wait })
  })
}

/** The reasons of a `ModelError` that the same request would meet again. An `InvalidRequest` may pass: gateways give it for many faults. */
const lasting = new Set(["ContextOverflow", "Unauthenticated", "QuotaExhausted", "Missing", "Unpriced"])

/** Whether a run has failed in a way that a restart could only repeat. @internal */
export const isHopeless = (failure: unknown): boolean => {
  if (failure instanceof ToolError) return isHopeless(failure.cause)
  if (!(failure instanceof RunError)) return false
  const { reason } = failure
  return (
    reason._tag === "InputRefused" ||
    (reason._tag === "ModelError" ? lasting.has(reason.reason._tag) : isHopeless(reason))
  )
}
