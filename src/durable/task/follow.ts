/**
 * Streams a stored task from any replica, by reading its row and its run's events. A slow reader slows only its own
 * stream. A caller that speaks the extension is told how many events it has had, so it can go on from there elsewhere.
 */
import { isDeepStrictEqual } from "node:util"
import * as Effect from "effect/Effect"
import type { UpdateParams } from "../../a2a/extension.ts"
import * as Wire from "../../a2a/protocol.ts"
import type { ResolvedLimits } from "../../a2a/server/limits.ts"
import { exceeds, isReported, shrink, withoutMessages } from "../../a2a/server/reports.ts"
import { statusJson, type Subscriber, toJson, toTimestamp } from "../../a2a/server/streams.ts"
import type { AgentEvent } from "../../call/AgentEvent.ts"
import * as Key from "../../call/key.ts"
import type { AgentCard } from "../../message/card.ts"
import type { Usage } from "../../message/usage.ts"
import { durableError, UnknownRun } from "../DurableError.ts"
import { endedId } from "../events.ts"
import { fitted, readEvent } from "../records.ts"
import type { Query, Store } from "../store.ts"
import { spentBy } from "../thread/turns.ts"
import { chunkOf } from "./raw.ts"
import { ifAny, progressId, resultOf, rootKeyOf, statusOf } from "./read.ts"
import { type TaskRow, taskRow } from "./records.ts"

export const isSettled = ({ state }: TaskRow): boolean => Wire.isTerminal(state) || Wire.isInterrupted(state)

/** Fails if the task has been deleted. */
export const currentRow = ({ sql }: Store, runId: string): Query<TaskRow> =>
  Effect.flatMap(taskRow(sql, runId), (row) => (row ? Effect.succeed(row) : durableError(new UnknownRun({ runId }))))

/** The position at which a task's events stop for now, if they do. */
export const heldFrom = ({ eventsAtWait, state }: TaskRow): number =>
  Wire.isInterrupted(state) ? eventsAtWait : Infinity

interface EventRow {
  readonly position: number
  readonly id: string
  readonly event: string
}

/** The next events from `offset`: as many as start within `maxBytes`. */
const eventsFrom = ({ sql }: Store, task: TaskRow, offset: number, maxBytes: number): Query<ReadonlyArray<EventRow>> =>
  sql<EventRow>`
    select position, id, event from (
      select position, id, event, sum(length(event)) over (order by position) - length(event) as earlier from (
        select position, id, event from troupe_events
        where run_id = ${task.taskId} and position >= ${fitted(offset)} and position < ${fitted(heldFrom(task))}
        order by position limit 256
      ) page
    ) sized where earlier < ${fitted(maxBytes)} order by position`

/** A run's root call has the key "0". This gives an event the place that it has in the caller's tree. */
const placed = (root: string, event: AgentEvent): AgentEvent => {
  const parentKey = event.parentKey === undefined ? Key.parentOf(root) : Key.movedTo(root, event.parentKey)
  return { ...event, key: Key.movedTo(root, event.key), ...(parentKey !== "" && { parentKey }) }
}

const mayHaveSpent = new Set([
  "StepFinished",
  "ToolStarted",
  "ToolFinished",
  "AgentFinished",
  "AgentFailed",
  "Compacted"
])

export interface Follower {
  readonly subscriber: Subscriber
  /** The served agent's, as callers know it. */
  readonly card: AgentCard
  readonly limits: ResolvedLimits
  readonly speaksExtension: boolean
  /** The task as the stream's first event showed it. */
  readonly shown: TaskRow
  /** The first event to send. */
  readonly offset: number
}

/** Sends what follows a stream's first event, until the task has ended or asks for input anew. */
export const follow = Effect.fnUntraced(function* (store: Store, follower: Follower) {
  const { card, limits, speaksExtension, subscriber } = follower
  let { offset, shown } = follower
  const { contextId, isRaw, taskId } = shown
  const root = rootKeyOf(shown)
  /** A stream names a sender only when that is another object than the last. */
  let lastSender = card
  const senderOf = (progress: string): AgentCard => {
    const { sender = card }: { readonly sender?: AgentCard } = JSON.parse(progress)
    return (lastSender = sender !== card && isDeepStrictEqual(sender, lastSender) ? lastSender : sender)
  }
  const send = (json: string, sender?: AgentCard): Effect.Effect<void> => {
    subscriber.push({ json, sender })
    return subscriber.isFull ? subscriber.awaitRoom() : Effect.void
  }
  const withOffset = (params: UpdateParams, next = offset): UpdateParams | undefined =>
    speaksExtension ? { ...params, offset: next } : Object.keys(params).length > 0 ? params : undefined

  const updateFor = (event: AgentEvent, usage: Usage | undefined, position: number, next: number): string => {
    const said = { messageId: progressId(taskId, position), role: "ROLE_AGENT", taskId, contextId }
    const message = event._tag === "Progress" ? { ...said, parts: [{ text: event.text }] } : undefined
    const status = { state: "TASK_STATE_WORKING", message, timestamp: toTimestamp(event.at) } as const
    return statusJson(shown, status, withOffset({ event, usage }, next))
  }

  let usageSent: Usage | undefined
  /** All that the task has spent, if that has changed since it was last sent. */
  const newUsage = Effect.map(store.retryWhileDown(spentBy(store, taskId)), (spent) =>
    isDeepStrictEqual(spent, usageSent) ? undefined : (usageSent = ifAny(spent))
  )

  const sendEvents = Effect.fnUntraced(function* (rows: ReadonlyArray<EventRow>) {
    let hasUsage = false
    for (const { event: text, id, position } of rows) {
      offset = position + 1
      // Why a run was ended from outside is for its operator.
      const stored = id === endedId ? undefined : yield* readEvent(taskId, text)
      const chunk = stored && isRaw ? chunkOf(stored) : undefined
      if (chunk !== undefined) yield* send(toJson({ artifactUpdate: { taskId, contextId, ...chunk } }))
      if (stored === undefined || isRaw || !isReported(stored, Key.root, speaksExtension)) continue

      const needsUsage: boolean = speaksExtension && !hasUsage && mayHaveSpent.has(stored._tag)
      const usage = needsUsage ? yield* newUsage : undefined
      hasUsage ||= needsUsage
      const event = placed(root, withoutMessages(stored))
      const json = updateFor(event, usage, position, offset)
      const sender = event._tag === "Progress" ? senderOf(text) : undefined
      if (!exceeds(json, limits.eventBytes)) yield* send(json, sender)
      else {
        const pieces = shrink(event, limits.eventBytes)
        for (const [at, piece] of pieces.entries()) {
          yield* send(updateFor(piece, usage, position, at === pieces.length - 1 ? offset : position), sender)
        }
      }
    }
  })

  // The row is read before the events, so once it shows an end, no event can be missed.
  const look = Effect.gen(function* () {
    const task = yield* currentRow(store, taskId)
    const rows = yield* eventsFrom(store, task, offset, limits.backlogBytes)
    return rows.length > 0 || task.changes !== shown.changes ? { task, rows } : undefined
  })

  while (true) {
    const { rows, task } = yield* store.until("events", taskId, look)
    const neverBegan =
      shown.state === "TASK_STATE_SUBMITTED" && rows.length === 0 && task.state !== "TASK_STATE_WORKING"
    if (shown.state !== "TASK_STATE_WORKING" && task.changes !== shown.changes && !neverBegan) {
      shown = { ...shown, state: "TASK_STATE_WORKING" }
      yield* send(statusJson(shown, { state: shown.state, timestamp: toTimestamp(task.updatedAt) }, withOffset({})))
    }
    if (rows.length > 0) yield* sendEvents(rows)
    else if (!isSettled(task)) shown = task
    else {
      const artifact = yield* store.retryWhileDown(resultOf(store, task))
      if (artifact)
        yield* send(toJson({ artifactUpdate: { taskId, contextId, artifact, append: false, lastChunk: true } }))
      const { params, status } = yield* statusOf(task)
      return yield* send(statusJson(task, status, withOffset(params)))
    }
  }
})
