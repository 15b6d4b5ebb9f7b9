import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import type * as Semaphore from "effect/Semaphore"
import { paused, type Stopwatch } from "./stopwatch.ts"

/** One call's share of the concurrency limit. It is given up while the call waits, so a limit of 1 never deadlocks. */
export class Permit {
  private hold: Scope.Closeable | undefined
  /** Holds the fibers that take the permit back in the background, so that none outlives the call. */
  private background: Scope.Closeable | undefined
  private waits = 0
  private ended = false
  private readonly limits: ReadonlyArray<Semaphore.Semaphore>
  private readonly watch: Stopwatch | undefined

  /** `limits` are innermost first. Every call takes them in that order, so none waits on another in a circle. */
  constructor(limits: ReadonlyArray<Semaphore.Semaphore>, watch: Stopwatch | undefined) {
    this.limits = limits
    this.watch = watch
  }

  // A permit that arrives after its scope has closed is released at once, which settles every race with `release`.
  private take(): Effect.Effect<void> {
    if (this.ended || this.waits > 0 || this.hold !== undefined) return Effect.void
    const hold = (this.hold = Scope.makeUnsafe())
    const all = Effect.forEach(this.limits, (limit) => limit.takeScoped(1), { discard: true })
    return Effect.onInterrupt(Scope.provide(all, hold), () => (this.hold === hold ? this.release() : Effect.void))
  }

  private release(): Effect.Effect<void> {
    const hold = this.hold
    this.hold = undefined
    return hold === undefined ? Effect.void : Scope.close(hold, Exit.void)
  }

  /** Runs the call's work under the permit. */
  holding<A, E, R>(work: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return Effect.onExit(
      Effect.suspend(() => Effect.andThen(paused(this.watch, this.take()), work)),
      () => {
        this.ended = true
        return this.background
          ? Effect.andThen(Scope.close(this.background, Exit.void), this.release())
          : this.release()
      }
    )
  }

  /** Gives the permit up while `wait` runs. The last wait to end takes it back. */
  yielding<A, E, R>(wait: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    const without = Effect.acquireUseRelease(
      Effect.suspend(() => (this.waits++, this.release())),
      () => wait,
      () => Effect.sync(() => this.waits--)
    )
    const retake = Effect.suspend(() => this.take())
    return Effect.onInterrupt(
      Effect.flatMap(Effect.exit(without), (exit) => Effect.andThen(paused(this.watch, retake), exit)),
      // The call may live on, as when it timed this wait out. A cancel must not queue, so it rejoins in the background.
      () =>
        this.ended
          ? Effect.void
          : Effect.forkIn(retake, (this.background ??= Scope.makeUnsafe()), { startImmediately: true })
    )
  }
}

export const yielding = <A, E, R>(permit: Permit | undefined, wait: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  permit === undefined ? wait : permit.yielding(wait)
