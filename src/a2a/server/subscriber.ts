import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type { AgentCard } from "../../message/card.ts"
import type { Batch } from "./exchange.ts"
import type { Bounds } from "./limits.ts"
import { type Update, withSender } from "./updates.ts"

/** The backlog of one stream, which the task fills and the transport empties. */
export class Subscriber {
  private events: Array<string> = []
  private bytes = 0
  private ended = false
  private sender: AgentCard
  private stopGathering: (() => void) | undefined
  private readonly filled = Latch.makeUnsafe(false)
  private readonly emptied = Latch.makeUnsafe(true)
  private readonly bounds: Bounds
  private readonly onClose: (subscriber: Subscriber) => void

  /** `sender` is the agent that the reader takes progress to come from until it is told otherwise. */
  constructor(sender: AgentCard, bounds: Bounds, onClose: (subscriber: Subscriber) => void) {
    this.sender = sender
    this.bounds = bounds
    this.onClose = onClose
  }

  get isFull(): boolean {
    return this.bytes >= this.bounds.backlogBytes
  }

  push({ json, sender = this.sender }: Update): void {
    if (this.ended) return
    const event = sender === this.sender ? json : withSender(json, sender)
    this.sender = sender
    this.events.push(event)
    this.bytes += event.length
    if (this.isFull) this.emptied.closeUnsafe()
    this.filled.openUnsafe()
  }

  /** Ends the stream after what is in it. */
  end(): void {
    this.ended = true
    this.filled.openUnsafe()
    this.emptied.openUnsafe()
    this.stopGathering?.()
  }

  /** The reader is gone. */
  close(): void {
    this.events = []
    this.bytes = 0
    this.onClose(this)
    this.end()
  }

  /** Waits for the reader to catch up, and closes the stream if it does not. */
  room(): Effect.Effect<void> {
    return Effect.timeoutOrElse(this.emptied.await, {
      duration: this.bounds.stallTimeout,
      orElse: () => Effect.sync(() => this.close())
    })
  }

  /**
   * Lets the producer run for the rest of this turn of the event loop, so that a burst of events becomes one write. A
   * stream that ends meanwhile goes at once, or its caller would sit idle until every other request of the turn was served.
   */
  private gather(): Effect.Effect<void> {
    return Effect.callback((resume) => {
      const stop = (): void => {
        this.stopGathering = undefined
        clearImmediate(turn)
        resume(Effect.void)
      }
      const turn = setImmediate(stop)
      this.stopGathering = stop
    })
  }

  /** Takes the whole backlog, which is empty if the task has been silent for `keepAlive`. */
  readonly take: Effect.Effect<Batch> = Effect.suspend((): Effect.Effect<unknown> =>
    this.ended || this.events.length > 0 ? Effect.void : Effect.timeoutOption(this.filled.await, this.bounds.keepAlive)
  ).pipe(
    Effect.flatMap(() => (this.ended ? Effect.void : this.gather())),
    Effect.map(() => {
      const batch = { events: this.events, isLast: this.ended }
      this.events = []
      this.bytes = 0
      if (!this.ended) this.filled.closeUnsafe()
      this.emptied.openUnsafe()
      return batch
    })
  )
}
