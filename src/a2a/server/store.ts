import type * as Clock from "effect/Clock"
import * as Latch from "effect/Latch"
import type { Bounds } from "./limits.ts"
import type { Task } from "./task.ts"

interface Entry {
  readonly task: Task
  readonly messageIds: Array<string>
  bytes: number
  expiresAt: number
  /** The task that finished after this one. */
  next: Entry | undefined
}

/** A server's tasks, within its bounds. Old ones are dropped as the store is used, so it needs no timer. */
export class Store {
  /** The tasks whose handlers have not ended. */
  readonly running = new Set<Task>()
  /** Open while none is running. */
  readonly idle = Latch.makeUnsafe(true)
  private readonly entries = new Map<string, Entry>()
  private readonly byMessageId = new Map<string, Task>()
  private oldest: Entry | undefined
  private newest: Entry | undefined
  private runningBytes = 0
  private finishedBytes = 0
  private readonly bounds: Bounds
  private readonly clock: Clock.Clock

  constructor(bounds: Bounds, clock: Clock.Clock) {
    this.bounds = bounds
    this.clock = clock
  }

  private evict(): void {
    const { storedBytes, storedTasks } = this.bounds
    const now = this.clock.currentTimeMillisUnsafe()
    for (let oldest = this.oldest; oldest !== undefined; oldest = this.oldest) {
      // The newest result stays whatever its size, so that its caller can fetch it.
      const isTooBig = oldest !== this.newest && this.runningBytes + this.finishedBytes > storedBytes
      if (!isTooBig && this.entries.size - this.running.size <= storedTasks && oldest.expiresAt > now) return
      this.oldest = oldest.next
      if (oldest === this.newest) this.newest = undefined
      this.finishedBytes -= oldest.bytes
      this.entries.delete(oldest.task.taskId)
      for (const id of oldest.messageIds) this.byMessageId.delete(id)
    }
  }

  get(taskId: string): Task | undefined {
    this.evict()
    return this.entries.get(taskId)?.task
  }

  /** The task that has already taken this message. */
  withMessage(messageId: string): Task | undefined {
    this.evict()
    return this.byMessageId.get(messageId)
  }

  all(): Array<Task> {
    this.evict()
    return Array.from(this.entries.values(), ({ task }) => task)
  }

  /** Why there is no room for a new task of this size, if there is none. */
  shortage(bytes: number): string | undefined {
    const { runningTasks, storedBytes } = this.bounds
    if (this.running.size >= runningTasks) return `it is at its limit of ${runningTasks} running tasks`
    const isTooBig = this.running.size > 0 && this.runningBytes + bytes > storedBytes
    return isTooBig ? `its running tasks fill its limit of ${storedBytes} bytes` : undefined
  }

  add(task: Task): void {
    this.entries.set(task.taskId, { task, messageIds: [], bytes: 0, expiresAt: Infinity, next: undefined })
    this.running.add(task)
    this.idle.closeUnsafe()
  }

  /** Notes that a running task took a message. */
  record(task: Task, messageId: string, bytes: number): void {
    const entry = this.entries.get(task.taskId)
    if (entry === undefined) return
    entry.messageIds.push(messageId)
    entry.bytes += bytes
    this.runningBytes += bytes
    this.byMessageId.set(messageId, task)
  }

  retire(task: Task): void {
    const entry = this.entries.get(task.taskId)
    if (entry === undefined || !this.running.delete(task)) return
    this.runningBytes -= entry.bytes
    entry.bytes += task.resultBytes
    entry.expiresAt = this.clock.currentTimeMillisUnsafe() + this.bounds.taskExpiry
    this.finishedBytes += entry.bytes
    if (this.newest === undefined) this.oldest = entry
    else this.newest.next = entry
    this.newest = entry
    this.evict()
    if (this.running.size === 0) this.idle.openUnsafe()
  }
}
