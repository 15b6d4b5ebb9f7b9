/**
 * The messages that steer a durable run. A sender and a run that is about to end both lock the run's row, so a message
 * is either read or refused.
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { InboxStore } from "../agent/inbox.ts"
import { Part } from "../message/Message.ts"
import type { Steered } from "../message/steered.ts"
import { type DurableError, durableError, RunEnded } from "./DurableError.ts"
import { hasEnded, readJson, type Row } from "./records.ts"
import type { Query, Store } from "./store.ts"

/** The note that says that a run has its answer, and takes no more messages. */
const closedNote = "inbox closed"

const Parts = Schema.Array(Part)

/** Whether a run will still read a message. The answer holds for as long as its row is locked. */
export const takesMessages = ({ sql }: Store, { cancelling, runId, state }: Row): Query<boolean> =>
  hasEnded(state) || cancelling
    ? Effect.succeed(false)
    : Effect.map(
        sql`select 1 from troupe_notes where run_id = ${runId} and name = ${closedNote}`,
        ([closed]) => !closed
      )

export const addToInbox = ({ sql }: Store, runId: string, parts: ReadonlyArray<Part>): Query<unknown> => sql`
  insert into troupe_inbox (run_id, position, parts)
  values (${runId}, (select coalesce(max(position) + 1, 0) from troupe_inbox where run_id = ${runId}), ${JSON.stringify(parts)})`

export const storeMessage = (store: Store, runId: string, parts: ReadonlyArray<Part>): Query<void> => {
  const send = Effect.gen(function* () {
    if (!(yield* takesMessages(store, yield* store.lockedRow(runId))))
      return yield* durableError(new RunEnded({ runId }))
    yield* addToInbox(store, runId, parts)
  })
  return store.sql.withTransaction(send)
}

const close = ({ sql }: Store, runId: string): Query<unknown> =>
  sql`insert into troupe_notes (run_id, name, value) values (${runId}, ${closedNote}, 'true') on conflict do nothing`

/** Refuses any more messages, whether or not some are unread. */
export const closeInbox = (store: Store, { epoch, runId }: Row): Query<unknown> =>
  store.sql.withTransaction(
    Effect.flatMap(store.lockedRow(runId), (row) => (row.epoch === epoch ? close(store, runId) : Effect.void))
  )

/** One attempt's way to the messages. `orEndAttempt` is for a read that cannot be made. */
export const inboxStore = (
  store: Store,
  { epoch, runId }: Row,
  orEndAttempt: (error: DurableError) => Effect.Effect<never>
): InboxStore => {
  const { sql } = store
  let next = 0
  const select = Effect.flatMap(
    Effect.suspend(
      () => sql<{ position: number; parts: string }>`
        select position, parts from troupe_inbox where run_id = ${runId} and position >= ${next} order by position`
    ),
    Effect.forEach(({ parts, position }) =>
      Effect.map(readJson(Parts, runId, parts), (parts): Steered => ({ id: String(position), parts }))
    )
  )
  const selectOrClose = Effect.gen(function* () {
    const row = yield* store.lockedRow(runId)
    const found = yield* select
    if (found.length > 0 || row.epoch !== epoch) return found
    yield* close(store, runId)
    return found
  })
  const reading = (query: Query<ReadonlyArray<Steered>>): Effect.Effect<ReadonlyArray<Steered>> =>
    store.retryWhileDown(query).pipe(
      Effect.catch(orEndAttempt),
      Effect.map((found) => ((next += found.length), found))
    )
  return { read: reading(select), readOrClose: reading(sql.withTransaction(selectOrClose)) }
}
