import type * as Clock from "effect/Clock"
import * as Latch from "effect/Latch"
import type { ResolvedLimits } from "./limits.ts"
import type { LiveTask } from "./liveTask.ts"

interface Entry {
  readonly task: LiveTask
  readonly messageIds: Array<string>
  bytes: number
  expiresAt: number
  /** The task that finished after this one. */
  next: Entry | undefined
}

/** Finished tasks that are kept equally long, the oldest first. */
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

/** A server's tasks, within its bounds. Old ones are dropped as the store is used, so it needs no timer. */
export class TaskStore {
  /** The tasks whose handlers have not ended. */
  readonly running = new Set<LiveTask>()
  /** Open while none is running. */
  readonly idle = Latch.makeUnsafe(true)
  private readonly entries = new Map<string, Entry>()
  private readonly byMessageId = new Map<string, LiveTask>()
  /** The contexts that the server named for a principal, for as long as they have tasks. */
  private readonly contexts = new Map<string, { readonly principal: string; tasks: number }>()
  private readonly ordinary = new EvictionQueue()
  private readonly durable = new EvictionQueue()
  private runningBytes = 0
  private readonly limits: ResolvedLimits
  private readonly clock: Clock.Clock

  constructor(limits: ResolvedLimits, clock: Clock.Clock) {
    this.limits = limits
    this.clock = clock
  }

  private dropOldest(queue: EvictionQueue): void {
    const entry = queue.shift()
    if (entry === undefined) return
    const { contextId, taskId } = entry.task
    this.entries.delete(taskId)
    for (const key of entry.messageIds) this.byMessageId.delete(key)
    const context = this.contexts.get(contextId)
    if (context !== undefined && --context.tasks === 0) this.contexts.delete(contextId)
  }

  /**
   * The tasks of durable callers go last. The others keep a tenth of the room, or a week of durable results would leave
   * a caller that polls nothing to fetch.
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
      // A lane's newest result stays whatever its size, so that its caller can fetch it.
      if (queue.count <= 1) return
      this.dropOldest(queue)
    }
  }

  /** Another principal's task is as good as absent. */
  get(principal: string | undefined, taskId: string): LiveTask | undefined {
    this.evict()
    const task = this.entries.get(taskId)?.task
    return task?.principal === principal ? task : undefined
  }

  /** The task that has already taken this message. */
  withMessage(principal: string | undefined, messageId: string): LiveTask | undefined {
    this.evict()
    return this.byMessageId.get(messageKey(principal, messageId))
  }

  all(principal: string | undefined): Array<LiveTask> {
    this.evict()
    return Array.from(this.entries.values(), ({ task }) => task).filter((task) => task.principal === principal)
  }

  /** A context that a caller names itself is that caller's own, whoever else uses the name. */
  mayJoin(principal: string | undefined, contextId: string): boolean {
    return (this.contexts.get(contextId)?.principal ?? principal) === principal
  }

  hasRoom(bytes: number): boolean {
    return this.runningBytes + bytes <= this.limits.storedBytes
  }

  /** Why there is no room for a new task of this size, if there is none. */
  whyFull(bytes: number): string | undefined {
    const { runningTasks, storedBytes } = this.limits
    if (this.running.size >= runningTasks) return `it is at its limit of ${runningTasks} running tasks`
    const isTooBig = this.running.size > 0 && !this.hasRoom(bytes)
    return isTooBig ? `its running tasks fill its limit of ${storedBytes} bytes` : undefined
  }

  add(task: LiveTask, isNewContext: boolean): void {
    const { contextId, principal } = task
    if (isNewContext && principal !== undefined) this.contexts.set(contextId, { principal, tasks: 0 })
    const context = this.contexts.get(contextId)
    if (context !== undefined) context.tasks++
    this.entries.set(task.taskId, { task, messageIds: [], bytes: 0, expiresAt: Infinity, next: undefined })
    this.running.add(task)
    this.idle.closeUnsafe()
  }

  /** Notes that a running task took a message. */
  record(task: LiveTask, messageId: string, bytes: number): void {
    const entry = this.entries.get(task.taskId)
    if (entry === undefined) return
    entry.bytes += bytes
    this.runningBytes += bytes
    if (task.isRaw) return
    const key = messageKey(task.principal, messageId)
    entry.messageIds.push(key)
    this.byMessageId.set(key, task)
  }

  markFinished(task: LiveTask): void {
    const entry = this.entries.get(task.taskId)
    if (entry === undefined || !this.running.delete(task)) return
    this.runningBytes -= entry.bytes
    entry.bytes += task.resultBytes + task.subscribers.bufferedBytes
    entry.expiresAt = this.clock.currentTimeMillisUnsafe() + task.expiry
    const queue = task.isDurable ? this.durable : this.ordinary
    queue.push(entry)
    this.evict()
    if (this.running.size === 0) this.idle.openUnsafe()
  }
}
