import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type { Entry } from "./records.ts"

/** Work under way. It counts as idle while it, or anything inside it, is held up. */
export interface Branch {
  readonly parent: Branch | undefined
  holds: number
  ended: boolean
}

/** Between two steps a branch only passes results along, which takes it a few turns of the scheduler at most. */
const quietTurns = 8

/** Tells when no branch of a run can get any further. */
export class WorkCounter {
  private moving = 0
  private changes = 0
  private readonly idle = Latch.makeUnsafe(true)

  private count(by: number): void {
    this.changes++
    this.moving += by
    if (this.moving === 0) this.idle.openUnsafe()
    else this.idle.closeUnsafe()
  }

  private hold(branch: Branch | undefined, by: 1 | -1): void {
    for (let at = branch; at !== undefined; at = at.parent) {
      const wasHeld = at.holds > 0
      at.holds += by
      if (!at.ended && wasHeld !== at.holds > 0) this.count(-by)
    }
  }

  working<A, E, R>(
    parent: Branch | undefined,
    work: (branch: Branch) => Effect.Effect<A, E, R>
  ): Effect.Effect<A, E, R> {
    return Effect.acquireUseRelease(
      Effect.sync((): Branch => (this.count(1), { parent, holds: 0, ended: false })),
      work,
      (branch) =>
        Effect.sync(() => {
          branch.ended = true
          if (branch.holds === 0) this.count(-1)
        })
    )
  }

  waiting<A, E, R>(branch: Branch, wait: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return Effect.acquireUseRelease(
      Effect.sync(() => this.hold(branch, 1)),
      () => wait,
      () => Effect.sync(() => this.hold(branch, -1))
    )
  }

  /** Waits for a standstill. To be early is harmless: no step is at work then, and the rest is replayed. */
  standstill(): Effect.Effect<void> {
    return Effect.flatMap(this.idle.await, () => {
      const { changes } = this
      return Effect.flatMap(Effect.replicateEffect(Effect.yieldNow, quietTurns, { discard: true }), () =>
        this.changes === changes && this.moving === 0 ? Effect.void : this.standstill()
      )
    })
  }
}

/**
 * Hands stored results back in the order in which they first came. A failure that escalates would otherwise cut off
 * siblings that had finished before it, and the run would forget what they did and spent.
 */
export class ReplayOrder {
  private highest = 0
  private last = 0
  private isOver = false
  private readonly held = new Map<Latch.Latch, number>()
  private readonly traffic: WorkCounter

  constructor(traffic: WorkCounter) {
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
