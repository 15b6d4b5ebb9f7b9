import type * as Duration from "effect/Duration"
import * as Predicate from "effect/Predicate"
import { toCount, toMillis } from "../../call/limits.ts"
import { Protocol } from "../../call/toolReasons.ts"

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

export type Bounds = Readonly<Record<keyof Limits, number>>

const mebibyte = 2 ** 20

/** Fills in the defaults, and throws at a value that cannot be a limit. */
export const toBounds = (limits: Limits = {}): Bounds => ({
  cardBytes: toCount("limits.cardBytes", limits.cardBytes ?? 4 * mebibyte),
  eventBytes: toCount("limits.eventBytes", limits.eventBytes ?? 64 * mebibyte),
  resultBytes: toCount("limits.resultBytes", limits.resultBytes ?? 64 * mebibyte),
  jsonDepth: toCount("limits.jsonDepth", limits.jsonDepth ?? 256),
  idleTimeout: toMillis("limits.idleTimeout", limits.idleTimeout ?? "5 minutes")
})

/** A peer passed a limit. Asking it again would bring the same. */
export class Exceeded extends Protocol {}

export const tooLarge = (what: string, limit: keyof Limits & `${string}Bytes`, bounds: Bounds): Exceeded => {
  const bytes = bounds[limit]
  const size = bytes % mebibyte === 0 ? `${bytes / mebibyte} MiB` : `${bytes} bytes`
  return new Exceeded({ detail: `${what} is larger than ${size} (limits.${limit})` })
}

/** The error for a value that nests too deep, if it does. It goes level by level, so no depth overflows the stack. */
export const checkDepth = (what: string, value: unknown, { jsonDepth }: Bounds): Exceeded | undefined => {
  let level: Array<object> = Predicate.isObjectKeyword(value) ? [value] : []
  for (let depth = 1; level.length > 0; depth++) {
    if (depth > jsonDepth) {
      return new Exceeded({ detail: `${what} nests deeper than ${jsonDepth} levels (limits.jsonDepth)` })
    }
    const below: Array<object> = []
    for (const node of level) {
      for (const child of Object.values(node)) if (Predicate.isObjectKeyword(child)) below.push(child)
    }
    level = below
  }
  return undefined
}
