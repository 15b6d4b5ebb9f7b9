/**
 * Reads the stored events of a run or of a thread, and waits for more.
 */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import type { AgentEvent } from "../call/AgentEvent.ts"
import type { DurableError } from "./DurableError.ts"
import { historyBetween, historyLength } from "./messages.ts"
import { fitted, hasEnded, type Row } from "./records.ts"
import type { Query, Store } from "./store.ts"

export type StoredEvent = AgentEvent & { readonly offset: number }

/** The id of the event that says that a run was ended from outside. */
export const endedId = "ended"

/** When a stream of a run's events ends, once it has given those that are stored. */
export const streamEnds = {
  now: (): boolean => true,
  atEnd: ({ state }: Row): boolean => hasEnded(state),
  /** The run has ended or is blocked. */
  atOutcome: ({ state }: Row): boolean => state !== "running" && state !== "queued",
  /** That, or all its branches wait for a person. */
  atWait: (row: Row): boolean => streamEnds.atOutcome(row) || Boolean(row.asleep && !row.due)
}

/** The last event of a thread's turn is stored without its messages, and is given those that the turn added. */
const complete = Effect.fnUntraced(function* (store: Store, runId: string, event: StoredEvent) {
  if (event._tag !== "AgentFinished" || event.parentKey !== undefined || event.result.messages.length > 0) return event
  const length = yield* store
    .row(runId)
    .pipe(Effect.flatMap((row) => (row.thread === null ? Effect.succeed(0) : historyLength(store.sql, row.thread))))
  // The row is read after the length, since the next turn may begin to add its messages at any time.
  const row = yield* store.row(runId)
  const messages = yield* historyBetween(store.sql, row, row.firstMessage ?? 0, row.endMessage ?? length)
  return { ...event, result: { ...event.result, messages } }
})

/** A run's events from `offset`, until `isOver` and there are no more. */
export const runEvents = (
  store: Store,
  runId: string,
  offset: number,
  isOver: (row: Row) => boolean
): Stream.Stream<StoredEvent, DurableError> =>
  Stream.paginate(
    offset,
    Effect.fnUntraced(function* (from) {
      const look = Effect.gen(function* () {
        const found = yield* store.events(runId, from)
        if (found.length === 0 && !isOver(yield* store.row(runId))) return undefined
        // An event may have come between that read and the run's end.
        const page = found.length > 0 ? found : yield* store.events(runId, from)
        const known = page.flatMap((event, at) => (event ? [{ ...event, offset: from + at }] : []))
        return { length: page.length, known: yield* Effect.forEach(known, (event) => complete(store, runId, event)) }
      })
      const { known, length } = yield* store.until("events", runId, look)
      return [known, length > 0 ? Option.some(from + length) : Option.none()] as const
    })
  )

/**
 * The events of all a thread's turns, numbered as one list. With `follow` undefined it ends once the thread is idle or
 * blocked. It always ends if the thread is deleted.
 */
export const threadEvents = (
  store: Store,
  thread: string,
  offset: number,
  follow: boolean | undefined
): Stream.Stream<StoredEvent, DurableError> => {
  const { sql } = store
  const isOver = follow ? streamEnds.atEnd : follow === false ? streamEnds.now : streamEnds.atOutcome
  const firstTurn = store.rows(sql`thread = ${thread} and first_event <= ${fitted(offset)} order by turn desc limit 1`)

  /** The turn to read next, `null` for none, or `undefined` to wait for it. */
  const turnAfter = (last: Row | undefined): Query<Row | null | undefined> =>
    last === undefined
      ? Effect.map(firstTurn, ([first]) => first ?? (follow ? undefined : null))
      : Effect.map(
          store.rows(sql`thread = ${thread} and turn >= ${last.turn} order by turn limit 2`),
          ([same, next]) => {
            if (same?.runId !== last.runId) return null
            return next !== undefined && next.state !== "queued" ? next : follow ? undefined : null
          }
        )

  return Stream.suspend(() => {
    let last: Row | undefined
    let next = offset
    const eventsOf = ({ firstEvent, runId }: Row): Stream.Stream<StoredEvent, DurableError> => {
      const first = firstEvent ?? 0
      return Stream.map(runEvents(store, runId, Math.max(0, next - first), isOver), (event) => {
        next = first + event.offset + 1
        return { ...event, offset: first + event.offset }
      })
    }
    const turns = Effect.suspend(() => store.until("thread", thread, turnAfter(last)))
    return Stream.fromEffectRepeat(turns).pipe(
      Stream.takeWhile((turn) => turn !== null),
      Stream.flatMap((turn) => {
        // If the turn before was left while it was open, it has gained events since.
        const rest = last !== undefined && !follow && next < (turn.firstEvent ?? 0) ? eventsOf(last) : Stream.empty
        last = turn
        return Stream.concat(
          rest,
          Stream.suspend(() => eventsOf(turn))
        )
      }),
      Stream.catchIf(
        ({ reason }) => reason._tag === "UnknownRun",
        () => Stream.empty
      )
    )
  })
}
