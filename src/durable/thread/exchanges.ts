/**
 * A thread as a chat shows it: each message that was sent and not replaced, with the events that came after it.
 */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { DurableError } from "../DurableError.ts"
import { runEvents, type StoredEvent } from "../events.ts"
import type { Row } from "../records.ts"
import type { Query, Store } from "../store.ts"
import { type Sent, sentTo } from "./records.ts"

/** A turn is one exchange, and one more for each message that steered or answered it. */
export interface Exchange extends Sent {
  /** How many events its turn had when the next message came to that turn, if one has. */
  readonly untilEvents: number | undefined
}

/** Oldest first, from the turn `fromTurn` on. */
export const exchangesOf = (store: Store, thread: string, fromTurn = 0): Query<Array<Exchange>> =>
  Effect.map(sentTo(store, thread, store.sql`and turn >= ${fromTurn} order by turn, position`), (all) =>
    all.flatMap((sent, at) => {
      const next = all[at + 1]
      return sent.replaced ? [] : [{ ...sent, untilEvents: next?.runId === sent.runId ? next.afterEvents : undefined }]
    })
  )

/** The events of an exchange, with their offsets in its turn. */
export const exchangeEvents = (
  store: Store,
  { afterEvents, runId, untilEvents = Infinity }: Exchange,
  isOver: (row: Row) => boolean
): Stream.Stream<StoredEvent, DurableError> =>
  Stream.takeWhile(runEvents(store, runId, afterEvents, isOver), ({ offset }) => offset < untilEvents)
