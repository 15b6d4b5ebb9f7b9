import { createHash } from "node:crypto"
import * as Predicate from "effect/Predicate"

const sorted = (_: string, value: unknown): unknown =>
  Predicate.isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value

/**
 * A short digest of JSON that does not depend on the order of keys, which some databases change.
 * Digests are stored, so it never changes without a new format version.
 */
export const digest = (value: unknown): string =>
  createHash("sha256").update(JSON.stringify(value, sorted)).digest("base64url").slice(0, 16)

/** Every run has the same keys, so an id also names its run: an answer that comes late cannot settle the next one's request. */
export const requestId = (runId: string, key: string): string => `${key}@${digest(runId).slice(0, 8)}`

export const approvalId = (runId: string, call: string): string => requestId(runId, `${call}:approval`)

export const requestKey = (id: string): string => id.replace(/@[^@]*$/, "")
