import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type { Entry } from "./journal.ts"
import type { Branch, Traffic } from "./traffic.ts"

/**
 * Hands stored results back in the order in which they first came. A failure that escalates would otherwise cut off
 * siblings that had finished before it, and the run would forget what they did and spent.
 */
export class Turns {
  private highest = 0
  private last = 0
  private isOver = false
  private readonly held = new Map<Latch.Latch, number>()
  private readonly traffic: Traffic

  constructor(traffic: Traffic) {
    this.traffic = traffic
  }

  /** The place of a step that has just finished. */
  next(): number {
    return ++this.highest
  }

  /** Waits for a stored entry's turn. A failure also waits until the results before it have been passed along. */
  await(branch: Branch, { ok, order }: Entry): Effect.Effect<void> {
    this.highest = Math.max(this.highest, order ?? 0)
    if (this.isOver || order === undefined) return Effect.void
    if (ok && order === this.last + 1) return ((this.last = order), Effect.void)
    const turn = Latch.makeUnsafe(false)
    this.held.set(turn, order)
    return this.traffic.waiting(branch, turn.await)
  }

  /** Gives out turns until the run stands still with no stored result left to read. */
  giveAll(): Effect.Effect<void> {
    return Effect.flatMap(this.traffic.standstill(), () => {
      if (this.held.size === 0) return ((this.isOver = true), Effect.void)
      const [turn, order] = [...this.held].reduce((first, other) => (other[1] < first[1] ? other : first))
      this.held.delete(turn)
      this.last = order
      return Effect.andThen(turn.open, () => this.giveAll())
    })
  }
}
