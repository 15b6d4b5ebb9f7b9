/**
 * What a server remembers of its tasks: each one's record, which is plain JSON, and the store that keeps the records
 * within the server's limits. The parts of a task that only one process can hold are in `liveTask.ts`.
 */
import type * as Clock from "effect/Clock"
import * as Latch from "effect/Latch"
import type { Usage } from "../../message/usage.ts"
import type { UpdateParams } from "../extension.ts"
import type * as Wire from "../protocol.ts"
import type { ResolvedLimits } from "./limits.ts"
import { toMetadata } from "./streams.ts"

/** All that is needed to answer `GetTask` and `ListTasks`. Only the task's `LiveTask` writes to it. */
export interface TaskRecord {
  readonly taskId: string
  readonly contextId: string
  /** The caller that `authenticate` named. No other caller can see the task. */
  readonly principal: string | undefined
  /** Whether the caller is a durable run, which may be away for days. */
  readonly isDurable: boolean
  /** Whether `onMessage` took the task. The store then does not deduplicate its messages: `onMessage` does. */
  readonly isRaw: boolean
  readonly history: Array<Wire.Message>
  readonly artifacts: Array<Wire.Artifact>
  status: Wire.TaskStatus
  /** What our extension adds to `status`: the open request for input, or the error. */
  statusParams: UpdateParams | undefined
  /** The tokens spent, as of the last time that the task was read or changed its state. */
  usage: Usage | undefined
  /** The size of the artifacts and the error, which counts against `limits.resultBytes` and `limits.storedBytes`. */
  resultBytes: number
}

/** How long a task waits for an answer, and how long it is kept once it has ended, in milliseconds. */
export const expiryOf = ({ isDurable }: TaskRecord, limits: ResolvedLimits): number =>
  isDurable ? limits.durableTaskExpiry : limits.taskExpiry

/** What our extension says of the task, if anything. */
export const paramsOf = ({ statusParams, usage }: TaskRecord): UpdateParams | undefined =>
  usage === undefined ? statusParams : { ...statusParams, usage }

/** The task as A2A writes it. `historyLength` keeps only that many of the latest messages. */
export const toWireTask = (record: TaskRecord, historyLength = Infinity): Wire.Task => ({
  id: record.taskId,
  contextId: record.contextId,
  status: record.status,
  artifacts: record.artifacts.length > 0 ? [...record.artifacts] : undefined,
  history: historyLength > 0 ? record.history.slice(-historyLength) : undefined,
  metadata: toMetadata(paramsOf(record))
})

interface Entry {
  readonly record: TaskRecord
  /** The task's keys in `byMessageId`. */
  readonly messageKeys: Array<string>
  bytes: number
  expiresAt: number
  /** The task that finished after this one. */
  next: Entry | undefined
}

/** Finished tasks, the oldest first. All the tasks of one queue have the same expiry, so they expire in this order. */
class EvictionQueue {
  oldest: Entry | undefined
  count = 0
  bytes = 0
  private newest: Entry | undefined

  push(entry: Entry): void {
    if (this.newest === undefined) this.oldest = entry
    else this.newest.next = entry
    this.newest = entry
    this.count++
    this.bytes += entry.bytes
  }

  shift(): Entry | undefined {
    const { oldest } = this
    if (oldest === undefined) return undefined
    this.oldest = oldest.next
    if (oldest === this.newest) this.newest = undefined
    this.count--
    this.bytes -= oldest.bytes
    return oldest
  }
}

const messageKey = (principal: string | undefined, messageId: string): string =>
  principal === undefined ? messageId : JSON.stringify([principal, messageId])

/** A server's task records, in memory. Old ones are evicted whenever the store is used, so it needs no timer. */
export class TaskStore {
  /** The ids of the tasks whose handlers have not ended, be they at work or waiting. These are never evicted. */
  readonly running = new Set<string>()
  /** Open while no task is running. */
  readonly idle = Latch.makeUnsafe(true)
  private readonly entries = new Map<string, Entry>()
  private readonly byMessageId = new Map<string, TaskRecord>()
  /** The owner of each context id that the server generated, for as long as the context has tasks. */
  private readonly contexts = new Map<string, { readonly principal: string; tasks: number }>()
  private readonly ordinary = new EvictionQueue()
  private readonly durable = new EvictionQueue()
  private runningBytes = 0
  private readonly limits: ResolvedLimits
  private readonly clock: Clock.Clock
  private readonly onEvict: (taskId: string) => void

  constructor(limits: ResolvedLimits, clock: Clock.Clock, onEvict: (taskId: string) => void) {
    this.limits = limits
    this.clock = clock
    this.onEvict = onEvict
  }

  private dropOldest(queue: EvictionQueue): void {
    const entry = queue.shift()
    if (entry === undefined) return
    const { contextId, taskId } = entry.record
    this.entries.delete(taskId)
    for (const key of entry.messageKeys) this.byMessageId.delete(key)
    const context = this.contexts.get(contextId)
    if (context !== undefined && --context.tasks === 0) this.contexts.delete(contextId)
    this.onEvict(taskId)
  }

  /**
   * The tasks of durable callers are evicted last. Ordinary tasks still keep a tenth of the limit. Otherwise a week of
   * durable results would fill the store, and an ordinary result would be evicted before its caller could poll for it.
   */
  private nextToEvict(held: "count" | "bytes", limit: number): EvictionQueue {
    const { durable, ordinary } = this
    const canSpare = ordinary.count > 1 && ordinary[held] > limit / 10
    return canSpare || durable.count <= 1 ? ordinary : durable
  }

  private evict(): void {
    const { limits, durable, ordinary } = this
    const now = this.clock.currentTimeMillisUnsafe()
    for (const queue of [ordinary, durable]) {
      while (queue.oldest !== undefined && queue.oldest.expiresAt <= now) this.dropOldest(queue)
    }
    while (ordinary.count + durable.count > limits.storedTasks) {
      this.dropOldest(this.nextToEvict("count", limits.storedTasks))
    }
    while (this.runningBytes + ordinary.bytes + durable.bytes > limits.storedBytes) {
      const queue = this.nextToEvict("bytes", limits.storedBytes)
      // A queue's newest result stays whatever its size, so that its caller can fetch it.
      if (queue.count <= 1) return
      this.dropOldest(queue)
    }
  }

  /** Another principal's task is not found. */
  get(principal: string | undefined, taskId: string): TaskRecord | undefined {
    this.evict()
    const record = this.entries.get(taskId)?.record
    return record?.principal === principal ? record : undefined
  }

  /** The task that has already taken this message, so that a message which is sent twice runs once. */
  withMessage(principal: string | undefined, messageId: string): TaskRecord | undefined {
    this.evict()
    return this.byMessageId.get(messageKey(principal, messageId))
  }

  all(principal: string | undefined): Array<TaskRecord> {
    this.evict()
    return Array.from(this.entries.values(), ({ record }) => record).filter((record) => record.principal === principal)
  }

  /** A context id that the server generated belongs to one principal. Anyone may use an id that a caller made up. */
  mayJoin(principal: string | undefined, contextId: string): boolean {
    return (this.contexts.get(contextId)?.principal ?? principal) === principal
  }

  hasRoom(bytes: number): boolean {
    return this.runningBytes + bytes <= this.limits.storedBytes
  }

  /** Adds a running task. `isNewContext` says that the server generated its context id. */
  add(record: TaskRecord, isNewContext: boolean): void {
    const { contextId, principal, taskId } = record
    if (isNewContext && principal !== undefined) this.contexts.set(contextId, { principal, tasks: 0 })
    const context = this.contexts.get(contextId)
    if (context !== undefined) context.tasks++
    this.entries.set(taskId, { record, messageKeys: [], bytes: 0, expiresAt: Infinity, next: undefined })
    this.running.add(taskId)
    this.idle.closeUnsafe()
  }

  /** Counts a message that a running task took against the limits, and indexes it for `withMessage`. */
  addMessage(record: TaskRecord, messageId: string, bytes: number): void {
    const entry = this.entries.get(record.taskId)
    if (entry === undefined) return
    this.resize(record, bytes)
    if (record.isRaw) return
    const key = messageKey(record.principal, messageId)
    entry.messageKeys.push(key)
    this.byMessageId.set(key, record)
  }

  /** Counts `bytes` more, or fewer, as a task's. */
  resize(record: TaskRecord, bytes: number): void {
    const entry = this.entries.get(record.taskId)
    if (entry === undefined) return
    entry.bytes += bytes
    if (this.running.has(record.taskId)) this.runningBytes += bytes
    else (record.isDurable ? this.durable : this.ordinary).bytes += bytes
  }

  /** Starts a task's expiry. `bufferedBytes` is the size of the events that are kept for a caller who may reconnect. */
  markFinished(record: TaskRecord, bufferedBytes: number): void {
    const entry = this.entries.get(record.taskId)
    if (entry === undefined || !this.running.delete(record.taskId)) return
    this.runningBytes -= entry.bytes
    entry.bytes += record.resultBytes + bufferedBytes
    entry.expiresAt = this.clock.currentTimeMillisUnsafe() + expiryOf(record, this.limits)
    const queue = record.isDurable ? this.durable : this.ordinary
    queue.push(entry)
    this.evict()
    if (this.running.size === 0) this.idle.openUnsafe()
  }
}
