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
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import type { Frame } from "../call/frame.ts"
import { yielding } from "../call/permit.ts"
import { paused } from "../call/stopwatch.ts"

/** How long middleware may keep a step from its work before the step counts as queued. */
const queuedAfter = "1 second"

/**
 * The steps that middleware has kept waiting. A layer may hold a lock for a step that waits for a person, and the steps
 * that queue for that lock would keep the run from ever standing still. So they are idle while any branch is held. They
 * have not begun, so nothing is lost if the attempt leaves without them.
 */
class QueuedSteps {
  private waits = 0
  private readonly steps = new Set<{ readonly branch: Branch }>()

  countWait(change: 1 | -1): void {
    this.waits += change
    if (this.waits === (change === 1 ? 1 : 0)) for (const { branch } of this.steps) branch.hold(change)
  }

  add(step: { readonly branch: Branch }): void {
    this.steps.add(step)
    if (this.waits > 0) step.branch.hold(1)
  }

  remove(step: { readonly branch: Branch }): void {
    if (this.steps.delete(step) && this.waits > 0) step.branch.hold(-1)
  }
}

/** Counts the branches that are not idle, in a run or in one part of it. */
export class WorkCounter {
  readonly queued: QueuedSteps
  private count = 0
  private readonly mayBeZero = Latch.makeUnsafe(false)
  private readonly parent: WorkCounter | undefined

  constructor(parent?: WorkCounter) {
    this.parent = parent
    this.queued = parent?.queued ?? new QueuedSteps()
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

  hold(waits: number): void {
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
        if (!isHeld) return
        isHeld = false
        this.hold(-1)
        this.counter.queued.countWait(-1)
      }
      this.hold(1)
      this.counter.queued.countWait(1)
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

  /** Runs `middleware` around `work`, and notices if it keeps the work waiting. */
  through<A, E>(
    middleware: (work: Effect.Effect<A, E>) => Effect.Effect<A, E>,
    work: Effect.Effect<A, E>
  ): Effect.Effect<A, E> {
    const { queued } = this.counter
    const step = { branch: this, hasBegun: false }
    const begin = Effect.sync(() => {
      step.hasBegun = true
      queued.remove(step)
    })
    const timer = Effect.map(Effect.sleep(queuedAfter), () => step.hasBegun || queued.add(step))
    return Effect.acquireUseRelease(
      Effect.forkChild(Effect.interruptible(timer)),
      () => middleware(Effect.andThen(begin, work)),
      (fiber) => Effect.andThen(begin, Fiber.interrupt(fiber))
    )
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
  /** The waits for a turn, by order. None has an order below `lowest`. */
  private readonly turns = new Map<number, Set<Release<true>>>()
  private lowest = Infinity
  private readonly newWork = new Set<Release<true>>()

  constructor(hasRecords: boolean) {
    this.isOver = !hasRecords
  }

  /**
   * Waits for a stored result's turn. One that may cut other work off, as a failure does, always waits until the
   * results before it have been passed along.
   */
  turn(branch: Branch, order: number, cutsOthersOff: boolean): Effect.Effect<unknown> | undefined {
    if (this.isOver) return undefined
    if (!cutsOthersOff && order === this.last + 1) return void (this.last = order)
    return this.wait(branch, (release) => {
      const waits = this.turns.get(order) ?? new Set()
      this.turns.set(order, waits.add(release))
      this.lowest = Math.min(this.lowest, order)
      return () => waits.delete(release) && waits.size === 0 && this.turns.delete(order)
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
      while (!this.turns.has(this.lowest)) this.lowest++
      const [release] = this.turns.get((this.last = this.lowest)) ?? []
      release?.(true)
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
