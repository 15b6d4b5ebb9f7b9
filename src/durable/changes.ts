/**
 * Wakes those in this process who wait for something to be stored. A change made here wakes them at once. One made by
 * another process is found by a single poll, which they all share.
 */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { inChunks } from "./records.ts"

/** A run's state, a run's state and its events, or which turn a thread is at. */
const topics = ["state", "events", "thread"] as const
export type Topic = (typeof topics)[number]

interface Watch {
  readonly latches: Set<Latch.Latch>
  /** What the last poll found. */
  version: string | undefined
}

/** The answers are counted because `due` does not change at a second one. */
const runVersion = `execution || state || epoch || ' ' || due || cancelling || asleep ||
  (select count(answer) from troupe_requests q where q.run_id = troupe_runs.run_id)`

const lastEvent = `coalesce(
  (select position from troupe_events e where e.run_id = troupe_runs.run_id order by position desc limit 1), -1)`

/** For each topic, an SQL expression whose value changes whenever its watchers should look again. */
const versions: Record<Topic, { readonly table: string; readonly id: string; readonly version: string }> = {
  state: { table: "troupe_runs", id: "run_id", version: runVersion },
  events: { table: "troupe_runs", id: "run_id", version: `${runVersion} || ' ' || ${lastEvent}` },
  thread: { table: "troupe_threads", id: "thread", version: "turn || ' ' || created_at" }
}

const wakeAll = (watch: Watch | undefined): void => watch?.latches.forEach((latch) => latch.openUnsafe())

export class Changes {
  private readonly watches: Record<Topic, Map<string, Watch>> = {
    state: new Map(),
    events: new Map(),
    thread: new Map()
  }
  private readonly isWatched = Latch.makeUnsafe(false)

  notify(topic: Topic, id: string): Effect.Effect<void> {
    return Effect.sync(() => {
      wakeAll(this.watches[topic].get(id))
      if (topic === "state") wakeAll(this.watches.events.get(id))
    })
  }

  /** Looks again after each change until `look` finds something. */
  until<A, E>(topic: Topic, id: string, look: Effect.Effect<A | undefined, E>): Effect.Effect<A, E> {
    const watches = this.watches[topic]
    return Effect.acquireUseRelease(
      Effect.sync(() => {
        const latch = Latch.makeUnsafe(false)
        const watch = watches.get(id) ?? { latches: new Set(), version: undefined }
        watches.set(id, watch)
        watch.latches.add(latch)
        this.isWatched.openUnsafe()
        return { latch, watch }
      }),
      Effect.fnUntraced(function* ({ latch }) {
        while (true) {
          latch.closeUnsafe()
          const found = yield* look
          if (found !== undefined) return found
          yield* latch.await
        }
      }),
      ({ latch, watch }) =>
        Effect.sync(() => {
          watch.latches.delete(latch)
          if (watch.latches.size === 0) watches.delete(id)
        })
    )
  }

  /** Wakes those whose run or thread has changed. It makes one query for each topic and 500 ids. */
  look(sql: SqlClient): Effect.Effect<void> {
    const pollTopic = Effect.fnUntraced({ self: this }, function* (topic: Topic): Effect.fn.Return<void, SqlError> {
      const { id, table, version } = versions[topic]
      const watched = [...this.watches[topic]]
      const rows = yield* inChunks(
        watched.map(([id]) => id),
        (ids) => sql<{ id: string; version: string }>`
          select ${sql(id)} as id, ${sql.literal(version)} as version from ${sql(table)} where ${sql.in(id, ids)}`
      )
      const found = new Map(rows.map(({ id, version }) => [id, version]))
      for (const [id, watch] of watched) {
        const now = found.get(id) ?? "absent"
        if (now !== watch.version) wakeAll(watch)
        watch.version = now
      }
    })
    // Whatever changes while the database is down is found by the first look after that.
    return Effect.forEach(topics, (topic) => Effect.ignoreCause(pollTopic(topic)), { discard: true })
  }

  /** Looks at each `interval`, but not while nobody waits. */
  poll(sql: SqlClient, interval: Duration.Input): Effect.Effect<never> {
    return Effect.forever(
      Effect.gen({ self: this }, function* () {
        if (Object.values(this.watches).every(({ size }) => size === 0)) this.isWatched.closeUnsafe()
        yield* this.isWatched.await
        yield* Effect.sleep(interval)
        yield* this.look(sql)
      })
    )
  }
}
