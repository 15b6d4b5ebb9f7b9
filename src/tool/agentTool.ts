import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Predicate from "effect/Predicate"
import { onUnacknowledged } from "../call/unacknowledged.ts"
import { Aborted, ToolError, withCause } from "../errors/ToolError.ts"
import type { ToolDefinition } from "./formats.ts"

/** Options for one call from Promise code. */
export interface CallOptions {
  /** Cancels the call and all that it started, in other processes too. */
  readonly signal?: AbortSignal | undefined
  /** Added to the metadata that the agent gets. */
  readonly metadata?: Readonly<Record<string, string>> | undefined
}

/** A tool as the model SDKs need it. `inputSchema` is the original: the `to…Tools` functions make it portable. */
export interface AgentTool extends ToolDefinition {
  /** Takes input in the form of `inputSchema`. Rejects with a `ToolError`, whose reason is `Aborted` after an abort. */
  readonly execute: (input: unknown, options?: CallOptions) => Promise<string>
}

export type Fork = <A, E>(effect: Effect.Effect<A, E>) => Fiber.Fiber<A, E>

// One listener for each signal, however many calls share it: Node warns of a leak at the eleventh.
const watchers = new WeakMap<AbortSignal, { readonly calls: Set<() => void>; readonly fire: () => void }>()

const onAbort = (signal: AbortSignal, interrupt: () => void): (() => void) => {
  const calls = watchers.get(signal)?.calls ?? new Set<() => void>()
  const fire = watchers.get(signal)?.fire ?? (() => calls.forEach((call) => call()))
  watchers.set(signal, { calls, fire })
  signal.addEventListener("abort", fire)
  calls.add(interrupt)
  return () => {
    calls.delete(interrupt)
    if (calls.size === 0) signal.removeEventListener("abort", fire)
  }
}

/** Runs a call for Promise code. Any of `signals` interrupts it, and the promise settles when it has cleaned up. */
export const runCall = <A, E>(
  name: string,
  call: Effect.Effect<A, E>,
  signals: ReadonlyArray<AbortSignal | undefined>,
  fork: Fork = Effect.runFork
): Promise<A> =>
  new Promise((resolve, reject) => {
    const live = signals.filter(Predicate.isNotNullish)
    // Check first: a throw after the fork would leave the call running, with no way to abort it or get its result.
    if (!live.every((signal) => Predicate.hasProperty(signal, "addEventListener"))) {
      throw new TypeError("signal must be an AbortSignal, such as controller.signal")
    }
    const fired = (): AbortSignal | undefined => live.find((signal) => signal.aborted)
    let doubt: { readonly unacknowledged?: string } = {}
    const aborted = (): ToolError =>
      withCause(new ToolError({ tool: name, reason: new Aborted(doubt) }), fired()?.reason)
    if (fired()) return reject(aborted())

    const fiber = fork(onUnacknowledged(call, (unacknowledged) => (doubt = { unacknowledged })))
    const stops = live.map((signal) => onAbort(signal, () => fiber.interruptUnsafe()))
    fiber.addObserver((exit) => {
      for (const stop of stops) stop()
      if (Exit.isSuccess(exit)) resolve(exit.value)
      else reject(Cause.hasInterruptsOnly(exit.cause) ? aborted() : Cause.squash(exit.cause))
    })
    // The call's synchronous start may itself have fired a signal.
    if (fired()) fiber.interruptUnsafe()
  })
