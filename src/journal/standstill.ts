/**
 * Tells when no part of a run can get any further, and gives stored results back in their first order.
 *
 * The run is a branch, and so is each call in it. A branch is *held* while it waits for a person, for a stored result's
 * turn or for the end of the replay. It is *idle* while it, or any branch inside it, is held. The run stands still when
 * every branch is idle.
 *
 * Whoever ends a wait lifts its hold first, in the same synchronous stretch, so the count is exact for all our code.
 * What hand-written code does beside a held call, on its own timers, cannot be seen. It runs again after a suspension.
 */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type { Frame } from "../call/frame.ts"
import { yielding } from "../call/permit.ts"
import { paused } from "../call/stopwatch.ts"

/** Counts the branches that are not idle, in a run or in one part of it. */
export class WorkCounter {
  private count = 0
  private readonly mayBeZero = Latch.makeUnsafe(false)
  private readonly parent: WorkCounter | undefined

  constructor(parent?: WorkCounter) {
    this.parent = parent
  }

  add(branches: number): void {
    this.count += branches
    this.parent?.add(branches)
    if (this.count === 0) this.mayBeZero.openUnsafe()
  }

  /** Calls `act` at each standstill, until it gives a result. Nothing can run between the count and the call. */
  atStandstill<A>(act: () => A | undefined): Effect.Effect<A> {
    // The latch wakes this fiber in the middle of whatever changed the count. The yield lets that finish.
    return Effect.flatMap(Effect.yieldNow, () => {
      const result = this.count === 0 ? act() : undefined
      if (result !== undefined) return Effect.succeed(result)
      if (this.count === 0) return this.atStandstill(act)
      this.mayBeZero.closeUnsafe()
      return Effect.flatMap(this.mayBeZero.await, () => this.atStandstill(act))
    })
  }
}

/** Lets a held branch go on. */
type Release<A> = (value: A) => void

/** Work that counts from when it is made until it is closed. */
export class Branch {
  readonly counter: WorkCounter
  private readonly parent: Branch | undefined
  /** How many waits hold it, its own and those of the branches inside it. */
  private holds = 0
  private isOpen = true

  constructor(counter: WorkCounter, parent?: Branch) {
    this.counter = counter
    this.parent = parent
    counter.add(1)
  }

  private hold(waits: number): void {
    if (!this.isOpen) return
    const wasIdle = this.holds > 0
    this.holds += waits
    if (wasIdle !== this.holds > 0) this.counter.add(wasIdle ? 1 : -1)
    this.parent?.hold(waits)
  }

  /** A wait that outlives the branch, as in a detached fiber, no longer holds the branches around it. */
  close(): void {
    if (!this.isOpen) return
    this.isOpen = false
    if (this.holds === 0) this.counter.add(-1)
    else this.parent?.hold(-this.holds)
  }

  /**
   * Holds the branch until it is released. `register` hands the release on, and gives the way to take it back.
   * If `ready` already gives the value when the wait is about to begin, there is no hold.
   */
  wait<A>(register: (release: Release<A>) => () => void, ready?: () => A | undefined): Effect.Effect<A> {
    return Effect.callback<A>((resume) => {
      const known = ready?.()
      if (known !== undefined) return resume(Effect.succeed(known))
      let isHeld = true
      const lift = (): void => {
        if (isHeld) this.hold(-1)
        isHeld = false
      }
      this.hold(1)
      const unregister = register((value) => {
        lift()
        unregister()
        resume(Effect.succeed(value))
      })
      return Effect.sync(() => {
        lift()
        unregister()
      })
    })
  }
}

/**
 * The replay of a run, or of a hand-written tool that runs again. Stored results return in the order in which they
 * first came, and all before any new work starts. Otherwise a stored failure could cut off siblings that had finished
 * before it, and a call that had lost a race could start again.
 *
 * `turn` and `end` return `undefined` when there is no need to wait.
 */
export class ReplayOrder {
  private isOver: boolean
  private last = 0
  private readonly turns = new Map<Release<true>, number>()
  private readonly newWork = new Set<Release<true>>()

  constructor(hasRecords: boolean) {
    this.isOver = !hasRecords
  }

  /** Waits for a stored result's turn. A failure always waits, until the results before it have been passed along. */
  turn(branch: Branch, order: number, isFailure: boolean): Effect.Effect<unknown> | undefined {
    if (this.isOver) return undefined
    if (!isFailure && order === this.last + 1) return void (this.last = order)
    return this.wait(branch, (release) => {
      this.turns.set(release, order)
      return () => this.turns.delete(release)
    })
  }

  /** Waits until no stored result is left to return. */
  end(branch: Branch): Effect.Effect<unknown> | undefined {
    if (this.isOver) return undefined
    return this.wait(branch, (release) => {
      this.newWork.add(release)
      return () => this.newWork.delete(release)
    })
  }

  /** The replay may end between the making of a wait and its start. */
  private wait(branch: Branch, register: (release: Release<true>) => () => void): Effect.Effect<true> {
    return branch.wait(register, () => this.isOver || undefined)
  }

  /** Lets the new work start. */
  finish(): true {
    this.isOver = true
    for (const release of this.newWork) release(true)
    return true
  }

  /** Gives one turn at each standstill of `counter`, and at the last lets the new work start. */
  run(counter: WorkCounter): Effect.Effect<unknown> {
    if (this.isOver) return Effect.void
    return counter.atStandstill(() => {
      if (this.turns.size === 0) return this.finish()
      const [release, order] = [...this.turns].reduce((first, other) => (other[1] < first[1] ? other : first))
      this.last = order
      release(true)
      return undefined
    })
  }
}

/**
 * Runs a wait, if there is one, with the frame's permit given up and its timeouts paused. A sibling that waited for
 * that permit would count as working, and so the standstill that ends the wait would never come.
 */
export const hold = (frame: Frame, wait: Effect.Effect<unknown> | undefined): Effect.Effect<unknown> =>
  wait === undefined ? Effect.void : yielding(frame.permit, paused(frame.watch, wait))
