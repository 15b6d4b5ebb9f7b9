/**
 * The webhooks of stored tasks, and the posting of what `status.ts` has queued for them. Any replica that serves the agent
 * may post. It first takes a lease on the oldest notification of a webhook, and deletes that only once it is done with.
 * So a notification goes out at least once, and after all before it.
 */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Latch from "effect/Latch"
import type { Scope } from "effect/Scope"
import { maxPosts, post, postMillis, type Push, Webhook } from "../../a2a/server/push.ts"
import { pause } from "../../http/client.ts"
import { readJson } from "../records.ts"
import type { Query, Store } from "../store.ts"
import { snapshotOf } from "./read.ts"
import { type TaskRow, taskRow } from "./records.ts"
import { queuePushes } from "./status.ts"

export const webhooksOf = ({ sql }: Store, runId: string): Query<Array<Webhook>> =>
  Effect.flatMap(
    sql<{ webhook: string }>`select webhook from troupe_webhooks where run_id = ${runId} order by id`,
    Effect.forEach(({ webhook }) => readJson(Webhook, runId, webhook))
  )

/** The run's row must be locked. */
export const removeWebhook = ({ sql }: Store, runId: string, id: string): Query<unknown> =>
  Effect.andThen(
    sql`delete from troupe_pushes where run_id = ${runId} and webhook_id = ${id}`,
    sql`delete from troupe_webhooks where run_id = ${runId} and id = ${id}`
  )

/** The run's row must be locked. It gives false, and changes nothing, if the task has `limit` others. */
export const addWebhook = Effect.fnUntraced(function* (store: Store, runId: string, webhook: Webhook, limit: number) {
  const { sql } = store
  const { id } = webhook
  const others = yield* sql`select 1 from troupe_webhooks where run_id = ${runId} and id <> ${id}`
  if (others.length >= limit) return false
  yield* removeWebhook(store, runId, id)
  yield* sql`insert into troupe_webhooks (run_id, id, webhook) values (${runId}, ${id}, ${JSON.stringify(webhook)})`
  yield* queuePushes(sql, runId, sql`w.id = ${id}`)
  return true
})

/** After this long, the notification of a replica that has died is another's to post. */
const leaseMillis = postMillis + 5000
/** A try may also end in a crash, or at a row that cannot be read. Without a limit, that could go on for ever. */
const maxLeases = 20
const lookMillis = 200

/** The task's own fields are as they were when it was queued. */
interface Queued extends Pick<TaskRow, "taskId" | "state" | "detail" | "usage" | "changes" | "updatedAt"> {
  readonly webhookId: string
  readonly tries: number
}

const deliver = Effect.fnUntraced(function* (store: Store, push: Push, queued: Queued) {
  const { sql } = store
  const { changes, taskId, tries, webhookId } = queued
  const ours = sql`run_id = ${taskId} and webhook_id = ${webhookId} and position = ${changes} and tries = ${tries + 1}`
  const drop = sql`delete from troupe_pushes where ${ours}`
  if (tries >= maxLeases) {
    yield* Effect.logWarning(
      `A push notification of the task ${taskId} was dropped: ${maxLeases} tries were cut off or failed`
    )
    return yield* Effect.asVoid(drop)
  }
  const task = yield* taskRow(sql, taskId)
  const webhook = (yield* webhooksOf(store, taskId)).find(({ id }) => id === webhookId)
  const snapshot = task && (yield* snapshotOf(store, { ...task, ...queued }, { historyLength: 0 }))
  // A replica that stops gives its lease back.
  const release = Effect.ignore(sql`update troupe_pushes set due_at = 0 where ${ours}`)
  const wait = webhook && snapshot && (yield* Effect.onInterrupt(post(push, webhook, snapshot, tries), () => release))
  if (wait === undefined) yield* drop
  else yield* sql`update troupe_pushes set due_at = ${(yield* Clock.currentTimeMillis) + wait} where ${ours}`
})

/** Posts the notifications of an agent's tasks until the scope closes. */
export const startOutbox = Effect.fnUntraced(function* (
  store: Store,
  agentId: string,
  push: Push
): Effect.fn.Return<void, never, Scope> {
  const { sql } = store
  const posts = yield* FiberSet.make()
  const hasPosted = Latch.makeUnsafe(false)
  const takeDue = Effect.gen(function* () {
    const now = yield* Clock.currentTimeMillis
    const due = yield* sql<Queued>`
      select run_id as "taskId", webhook_id as "webhookId", position as changes, state, detail, usage,
        updated_at as "updatedAt", tries
      from troupe_pushes p where agent_id = ${agentId} and due_at <= ${now} and not exists (
        select 1 from troupe_pushes e where e.run_id = p.run_id and e.webhook_id = p.webhook_id and e.position < p.position
      ) order by due_at limit ${maxPosts - (yield* FiberSet.size(posts))}`
    for (const queued of due) {
      const leased = yield* sql`
        update troupe_pushes set tries = tries + 1, due_at = ${(yield* Clock.currentTimeMillis) + leaseMillis}
        where run_id = ${queued.taskId} and webhook_id = ${queued.webhookId} and position = ${queued.changes}
          and tries = ${queued.tries} returning tries`
      if (leased.length === 0) continue
      const delivered = Effect.catch(deliver(store, push, queued), ({ message }) =>
        Effect.logWarning(`A push notification of the task ${queued.taskId} must wait: ${message}`)
      )
      yield* FiberSet.run(posts, Effect.andThen(delivered, hasPosted.open))
    }
  })
  // What is queued while the database is down is found by the first look after that.
  const round = hasPosted.close.pipe(
    Effect.andThen(Effect.ignoreCause(takeDue)),
    Effect.andThen(Effect.raceFirst(hasPosted.await, pause(lookMillis)))
  )
  yield* Effect.forkScoped(Effect.forever(round))
})
