import type * as Duration from "effect/Duration"
import { toCount, toMillis } from "../../call/options.ts"
import { Protocol } from "../../errors/ToolError.ts"

/** How much a client takes from a remote agent. Past a limit, the call fails and its task is cancelled. */
export interface Limits {
  /** The size of a card. Default: 4 MiB. */
  readonly cardBytes?: number | undefined
  /** The size of one event of a stream, or of a reply that is not streamed. Default: 64 MiB. */
  readonly eventBytes?: number | undefined
  /** The size of a task's result, with all its artifacts and their chunks. Default: 64 MiB. */
  readonly resultBytes?: number | undefined
  /** How deep the arrays and objects of an event or a reply may nest. Default: 256. */
  readonly jsonDepth?: number | undefined
  /** How long an open request may bring no byte, even if the call has no timeout. Default: 5 minutes. */
  readonly idleTimeout?: Duration.Input | undefined
}

export type ResolvedLimits = Readonly<Record<keyof Limits, number>>

const mebibyte = 2 ** 20

/** Fills in the defaults, and throws at a value that cannot be a limit. */
export const resolveLimits = (limits: Limits = {}): ResolvedLimits => ({
  cardBytes: toCount("limits.cardBytes", limits.cardBytes ?? 4 * mebibyte),
  eventBytes: toCount("limits.eventBytes", limits.eventBytes ?? 64 * mebibyte),
  resultBytes: toCount("limits.resultBytes", limits.resultBytes ?? 64 * mebibyte),
  jsonDepth: toCount("limits.jsonDepth", limits.jsonDepth ?? 256),
  idleTimeout: toMillis("limits.idleTimeout", limits.idleTimeout ?? "5 minutes")
})

/** A peer passed a limit. Asking it again would bring the same. */
export class Exceeded extends Protocol {}

export const tooLarge = (what: string, limit: keyof Limits & `${string}Bytes`, limits: ResolvedLimits): Exceeded => {
  const bytes = limits[limit]
  const size = bytes % mebibyte === 0 ? `${bytes / mebibyte} MiB` : `${bytes} bytes`
  return new Exceeded({ detail: `${what} is larger than ${size} (limits.${limit})` })
}

export const tooDeep = (what: string, { jsonDepth }: ResolvedLimits): Exceeded =>
  new Exceeded({ detail: `${what} nests deeper than ${jsonDepth} levels (limits.jsonDepth)` })
