import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type { AgentCard } from "../../message/card.ts"
import type { Bounds } from "./limits.ts"
import { Subscriber } from "./subscriber.ts"
import type { Update } from "./updates.ts"

/** Those who follow one task, and the events kept for whoever comes next. */
export class Audience {
  /** Starts the countdown for a task whose last follower vanished. Unset, the task just goes on. */
  onDeserted: (() => Fiber.Fiber<void>) | undefined
  /** Its caller speaks the extension, and resubscribes for the events that it missed. */
  readonly expectsReturn: boolean
  keptBytes = 0
  private readonly subscribers = new Set<Subscriber>()
  private waiters = 0
  private countdown: Fiber.Fiber<void> | undefined
  private kept: Array<Update> = []
  private readonly card: AgentCard
  private readonly bounds: Bounds

  constructor(card: AgentCard, bounds: Bounds, expectsReturn: boolean) {
    this.card = card
    this.bounds = bounds
    this.expectsReturn = expectsReturn
  }

  get isFull(): boolean {
    return this.subscribers.size >= this.bounds.subscribers
  }

  get canKeep(): boolean {
    return this.keptBytes < this.bounds.backlogBytes
  }

  get hasKept(): boolean {
    return this.kept.length > 0
  }

  private get isDeserted(): boolean {
    return this.subscribers.size + this.waiters === 0
  }

  private stopCountdown(): void {
    this.countdown?.interruptUnsafe()
    this.countdown = undefined
  }

  private left(): void {
    if (this.isDeserted) this.countdown ??= this.onDeserted?.()
  }

  /** A caller that polls has not vanished, but may do so before its next poll. */
  polled(): void {
    this.stopCountdown()
    this.left()
  }

  /** Counts a blocking call as a follower while `wait` runs. */
  attend(wait: Effect.Effect<void>): Effect.Effect<void> {
    return Effect.acquireUseRelease(
      Effect.sync(() => {
        this.waiters++
        this.stopCountdown()
      }),
      () => wait,
      (_, exit) =>
        Effect.sync(() => {
          this.waiters--
          if (exit._tag === "Failure") this.left()
        })
    )
  }

  /** Opens a stream that starts with `first`, and ends there if `isOver`. */
  subscribe(first: string, isOver: boolean): Subscriber {
    const subscriber = new Subscriber(this.card, this.bounds, (gone) => {
      if (this.subscribers.delete(gone)) this.left()
    })
    subscriber.push({ json: first })
    if (isOver) subscriber.end()
    else this.subscribers.add(subscriber)
    this.stopCountdown()
    return subscriber
  }

  keep(update: Update): void {
    this.kept.push(update)
    this.keptBytes += update.json.length
  }

  /** Hands what was kept to the streams that are open now, if there are any. */
  catchUp(): void {
    if (!this.hasKept || this.subscribers.size === 0) return
    for (const update of this.kept) this.send(update)
    this.forget()
  }

  forget(): void {
    this.kept = []
    this.keptBytes = 0
  }

  send(update: Update): void {
    for (const subscriber of this.subscribers) subscriber.push(update)
  }

  /** Sends an event and waits for slow readers. While a vanished caller may still come back, it keeps what it can. */
  publish(update: Update): Effect.Effect<void> {
    if (this.expectsReturn && this.isDeserted && this.canKeep) this.keep(update)
    this.send(update)
    const slow = [...this.subscribers].filter((subscriber) => subscriber.isFull)
    if (slow.length === 0) return Effect.void
    return Effect.forEach(slow, (subscriber) => subscriber.room(), { concurrency: "unbounded", discard: true })
  }

  /** Ends every stream. Their readers have not vanished, so no countdown starts. */
  dismiss(): void {
    const all = [...this.subscribers]
    this.subscribers.clear()
    this.stopCountdown()
    for (const subscriber of all) subscriber.end()
  }

  /** Ends every stream. What was kept stays for a caller that may come back. */
  close(): void {
    this.onDeserted = undefined
    if (!this.expectsReturn) this.forget()
    this.dismiss()
  }
}
