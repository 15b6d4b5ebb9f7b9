import type * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { TimedOut } from "../errors/ToolError.ts"

/** Measures the time that one call has had to work in: it stands still while the call or one below it is held up. */
export class Stopwatch {
  private pauses = 0
  private banked = 0
  private since: number
  private activeAt = 0
  private running: Latch.Latch | undefined
  private unacknowledged: string | undefined
  private readonly clock: Clock.Clock
  private readonly parent: Stopwatch | undefined

  constructor(clock: Clock.Clock, parent: Stopwatch | undefined) {
    this.clock = clock
    this.parent = parent
    this.since = clock.currentTimeMillisUnsafe()
  }

  private elapsed(): number {
    return this.banked + (this.pauses > 0 ? 0 : this.clock.currentTimeMillisUnsafe() - this.since)
  }

  private pause(): void {
    this.banked = this.elapsed()
    this.pauses++
    this.parent?.pause()
  }

  private resume(): void {
    if (--this.pauses === 0) {
      this.since = this.clock.currentTimeMillisUnsafe()
      this.running?.openUnsafe()
    }
    this.parent?.resume()
  }

  /** Notes a sign of life, which restarts the idle timeout here and above. */
  resetIdle(): void {
    this.activeAt = this.elapsed()
    this.parent?.resetIdle()
  }

  /** Notes a cancel that was not acknowledged, which a timeout here or above must tell of. */
  markUnacknowledged(detail: string): void {
    this.unacknowledged = detail
    this.parent?.markUnacknowledged(detail)
  }

  /** Runs an effect off the clock of this call and of all those above it. */
  paused<A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return Effect.acquireUseRelease(
      Effect.sync(() => this.pause()),
      () => effect,
      () => Effect.sync(() => this.resume())
    )
  }

  /** Interrupts `work` and fails when a limit, in milliseconds from the stopwatch's start, is used up. */
  limit<A, E, R, E2>(
    work: Effect.Effect<A, E, R>,
    timeout: number,
    idleTimeout: number,
    fail: (reason: TimedOut) => E2
  ): Effect.Effect<A, E | E2, R> {
    if (timeout === Infinity && idleTimeout === Infinity) return work
    // It looks at the time again whenever it wakes, since the call may have been paused or heard from meanwhile.
    let expired: TimedOut | undefined
    const watchdog: Effect.Effect<never, E2> = Effect.suspend(() => {
      const now = this.elapsed()
      const left = timeout - now
      const idleLeft = this.activeAt + idleTimeout - now
      if (left <= 0) return Effect.fail(fail((expired = new TimedOut({ limit: "timeout", millis: timeout }))))
      if (idleLeft <= 0)
        return Effect.fail(fail((expired = new TimedOut({ limit: "idleTimeout", millis: idleTimeout }))))
      // Rounded up: a sleep of less than a nanosecond would return at once, with no time passed.
      const wait =
        this.pauses > 0
          ? (this.running = Latch.makeUnsafe(false)).await
          : this.clock.sleep(Duration.millis(Math.ceil(Math.min(left, idleLeft))))
      return Effect.andThen(wait, watchdog)
    })
    // How the cancels went is known only once the race has waited for the work's finalizers.
    return Effect.mapError(Effect.raceFirst(work, watchdog), (error) => {
      const { unacknowledged } = this
      if (expired === undefined || unacknowledged === undefined) return error
      return fail(new TimedOut({ limit: expired.limit, millis: expired.millis, unacknowledged }))
    })
  }
}

export const paused = <A, E, R>(watch: Stopwatch | undefined, effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  watch === undefined ? effect : watch.paused(effect)
