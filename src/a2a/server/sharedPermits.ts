import * as Effect from "effect/Effect"
import { Limit } from "../../call/permit.ts"

const concurrency = 32

interface Share {
  readonly limit: Limit
  tasks: number
}

/**
 * One `concurrency` limit for all the tasks that a call tree has on this server. Each task past the first brings a
 * permit for its own call, which its caller's limit has already counted.
 */
export class SharedPermits {
  private readonly shares = new Map<string, Share>()

  join<A, E>(tree: string, use: (limit: Limit) => Effect.Effect<A, E>): Effect.Effect<A, E> {
    const count = (change: number): Effect.Effect<Limit> =>
      Effect.sync(() => {
        const share = this.shares.get(tree) ?? { limit: new Limit(concurrency - 1), tasks: 0 }
        share.tasks += change
        if (share.tasks === 0) this.shares.delete(tree)
        else this.shares.set(tree, share)
        share.limit.add(change)
        return share.limit
      })
    return Effect.acquireUseRelease(count(1), use, () => count(-1))
  }
}
