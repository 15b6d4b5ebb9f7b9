/**
 * The limits of an A2A server, with their defaults.
 */
import type * as Duration from "effect/Duration"
import { toCount, toMillis } from "../../call/options.ts"

/**
 * What a server may hold, and for how long. The sizes of tasks and backlogs are the length of their JSON. With
 * `durable: true`, the limits on waiting and stored tasks, on contexts and on expiry do not apply.
 */
export interface Limits {
  /** A larger request gets HTTP 413. Default: 16 MiB. */
  readonly bodyBytes?: number | undefined
  /** How deeply the arrays and objects of a request may nest. Default: 256. */
  readonly jsonDepth?: number | undefined
  /** A larger event is trimmed, or split if it is a delta. Default: 1 MiB. */
  readonly eventBytes?: number | undefined
  /** A task with a larger result fails. Default: 16 MiB. */
  readonly resultBytes?: number | undefined
  /**
   * How long a peer has for each of its TLS handshake, headers and body, and how long `authenticate` may take. Default:
   * 30 seconds.
   */
  readonly requestTimeout?: Duration.Input | undefined
  /** How long a stream may be silent before it gets a comment, which keeps proxies from closing it. Default: 15 seconds. */
  readonly keepAlive?: Duration.Input | undefined
  /** How long the task of a caller without our extension may work between requests for input. Default: 1 hour. */
  readonly taskTimeout?: Duration.Input | undefined
  /** Tasks at work. One more gets HTTP 503, which is safe to retry. Default: 4,096. */
  readonly runningTasks?: number | undefined
  /** Tasks that await input. One more that asks for input fails. Default: 16,384. */
  readonly waitingTasks?: number | undefined
  /** The turns that a model-driven agent remembers, of all its contexts. The least recently used go first. Default: 64 MiB. */
  readonly contextBytes?: number | undefined
  /** The push configs of one task. Default: 10. */
  readonly pushConfigs?: number | undefined
  /** Finished tasks that can still be read. The oldest go first, and durable callers' last. Default: 10,000. */
  readonly storedTasks?: number | undefined
  /** The messages and results of all tasks. Finished ones make room; running ones cause HTTP 503. Default: 128 MiB. */
  readonly storedBytes?: number | undefined
  /** How long a finished task is kept, and how long a task waits for an answer. Default: 1 hour. */
  readonly taskExpiry?: Duration.Input | undefined
  /** Replaces `taskExpiry` for the tasks of durable callers, which may also work for this long. Default: 7 days. */
  readonly durableTaskExpiry?: Duration.Input | undefined
  /** The streams on one task. Default: 32. */
  readonly subscribers?: number | undefined
  /** The events that may wait for one stream before the task waits too, or for a caller that is away. Default: 256 KiB. */
  readonly backlogBytes?: number | undefined
  /** How long a reader may hold its task up before it is disconnected. Default: 30 seconds. */
  readonly stallTimeout?: Duration.Input | undefined
  /** How long a task that belongs to a call tree goes on working after its caller vanished. Default: 5 seconds. */
  readonly orphanTimeout?: Duration.Input | undefined
}

/** `Limits` with every default filled in. Times are in milliseconds. */
export type ResolvedLimits = { readonly [K in keyof Limits]-?: number }

export const resolveLimits = (limits: Limits = {}): ResolvedLimits => ({
  bodyBytes: toCount("limits.bodyBytes", limits.bodyBytes ?? 16 * 2 ** 20),
  jsonDepth: toCount("limits.jsonDepth", limits.jsonDepth ?? 256),
  eventBytes: toCount("limits.eventBytes", limits.eventBytes ?? 2 ** 20, 1024),
  resultBytes: toCount("limits.resultBytes", limits.resultBytes ?? 16 * 2 ** 20),
  requestTimeout: toMillis("limits.requestTimeout", limits.requestTimeout ?? "30 seconds"),
  keepAlive: toCount("limits.keepAlive", Math.ceil(toMillis("limits.keepAlive", limits.keepAlive ?? "15 seconds"))),
  taskTimeout: toMillis("limits.taskTimeout", limits.taskTimeout ?? "1 hour"),
  durableTaskExpiry: toMillis("limits.durableTaskExpiry", limits.durableTaskExpiry ?? "7 days"),
  runningTasks: toCount("limits.runningTasks", limits.runningTasks ?? 4096),
  waitingTasks: toCount("limits.waitingTasks", limits.waitingTasks ?? 16_384),
  contextBytes: toCount("limits.contextBytes", limits.contextBytes ?? 64 * 2 ** 20, 0),
  pushConfigs: toCount("limits.pushConfigs", limits.pushConfigs ?? 10),
  storedTasks: toCount("limits.storedTasks", limits.storedTasks ?? 10_000),
  storedBytes: toCount("limits.storedBytes", limits.storedBytes ?? 128 * 2 ** 20),
  taskExpiry: toMillis("limits.taskExpiry", limits.taskExpiry ?? "1 hour"),
  subscribers: toCount("limits.subscribers", limits.subscribers ?? 32),
  backlogBytes: toCount("limits.backlogBytes", limits.backlogBytes ?? 256 * 2 ** 10),
  stallTimeout: toMillis("limits.stallTimeout", limits.stallTimeout ?? "30 seconds"),
  orphanTimeout: toMillis("limits.orphanTimeout", limits.orphanTimeout ?? "5 seconds")
})
