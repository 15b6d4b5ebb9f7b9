import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"

const concurrency = 32

interface Share {
  readonly semaphore: Semaphore.Semaphore
  tasks: number
}

/**
 * One `concurrency` limit for all the tasks that a call tree has on this server. Each task past the first brings a
 * permit for its own call, which its caller's limit has already counted.
 */
export class SharedPermits {
  private readonly shares = new Map<string, Share>()

  join<A, E>(tree: string, use: (semaphore: Semaphore.Semaphore) => Effect.Effect<A, E>): Effect.Effect<A, E> {
    const count = (change: number): Effect.Effect<Semaphore.Semaphore> =>
      Effect.suspend(() => {
        const share = this.shares.get(tree) ?? { semaphore: Semaphore.makeUnsafe(0), tasks: 0 }
        share.tasks += change
        if (share.tasks === 0) this.shares.delete(tree)
        else this.shares.set(tree, share)
        return Effect.as(share.semaphore.resize(concurrency + share.tasks - 1), share.semaphore)
      })
    return Effect.acquireUseRelease(count(1), use, () => count(-1))
  }
}
