/**
 * Finds runs by the filters of `Durable.list`.
 */
import * as Effect from "effect/Effect"
import * as Formatter from "effect/Formatter"
import * as Predicate from "effect/Predicate"
import { toCount } from "../call/options.ts"
import type { CatalogError } from "../errors/CatalogError.ts"
import type { RunError } from "../errors/RunError.ts"
import { limitsOf } from "../journal/state.ts"
import { durableError, InvalidInput } from "./DurableError.ts"
import { currentOutcome } from "./outcome.ts"
import { fitted, isStorable, metadataText, type Row } from "./records.ts"
import type { Query, Store } from "./store.ts"
import type { ThreadName } from "./thread/records.ts"

interface Filters {
  readonly status?: string | undefined
  readonly agentId?: string | undefined
  readonly metadata?: Readonly<Record<string, string>> | undefined
  readonly owner?: string | undefined
  readonly limit?: number | undefined
  readonly offset?: number | undefined
}

const names = ["status", "agentId", "metadata", "owner", "limit", "offset"]
const statuses = ["queued", "running", "waiting", "blocked", "completed", "failed", "cancelled"]

/** Why no run could pass these filters, if that is so. An empty list would read as "there are none". */
const faultOf = (filters: Filters): string | undefined => {
  if (!Predicate.isObject(filters)) return `the filters must be an object, not ${Formatter.format(filters)}`
  const { agentId, metadata = {}, owner, status }: Filters = filters
  const unknown = Object.keys(filters).find((name) => !names.includes(name))
  if (unknown !== undefined) return `there is no filter ${JSON.stringify(unknown)} (known: ${names.join(", ")})`
  if (status !== undefined && !statuses.includes(status)) {
    return `there is no status ${Formatter.format(status)} (known: ${statuses.join(", ")})`
  }
  for (const [name, value] of Object.entries({ agentId, owner })) {
    if (value !== undefined && (!isStorable(value) || value === "")) {
      return `the filter ${name} must be well-formed text that is not empty, not ${Formatter.format(value)}`
    }
  }
  const isPlain = Predicate.isObject(metadata) && !Predicate.isIterable(metadata)
  if (!isPlain || !Object.values(metadata).every(Predicate.isString)) {
    return "the filter metadata must be an object whose values are text"
  }
  const stored = limitsOf({ metadata }).metadata ?? {}
  const secret = Object.keys(metadata).find((key) => !Object.hasOwn(stored, key))
  return secret && `the metadata ${JSON.stringify(secret)} names a credential, and so is never stored`
}

/** Newest first. A run that has open requests counts as `"waiting"`, and not as `"running"`. */
export const listRuns = (store: Store, filters: Filters): Query<ReadonlyArray<Row>> => {
  const detail = faultOf(filters)
  if (detail !== undefined) return durableError(new InvalidInput({ detail }))
  const { sql } = store
  const { agentId, metadata = {}, owner, status } = filters
  const [limit, offset] = [toCount("limit", filters.limit ?? 100), toCount("offset", filters.offset ?? 0, 0)]
  const asks = sql`exists (select 1 from troupe_requests q where q.run_id = troupe_runs.run_id and q.answer is null)`
  const position = sql.literal(sql.onDialectOrElse({ pg: () => "strpos", orElse: () => "instr" }))
  const conditions = [
    status &&
      sql`(case when state = 'running' and ${asks} then 'waiting'
        when state = 'queued' and cancelling = 1 then 'cancelled' else state end) = ${status}`,
    agentId && sql`agent_id = ${agentId}`,
    owner &&
      sql`(thread in (select thread from troupe_threads where owner = ${owner})
        or run_id in (select run_id from troupe_tasks where owner = ${owner}))`,
    ...Object.entries(metadata).map(([key, value]) => sql`${position}(metadata, ${metadataText({ [key]: value })}) > 0`)
  ]
  const where = sql.and(conditions.flatMap((condition) => (condition ? [condition] : [])))
  return store.rows(sql`${where} order by created_at desc, run_id limit ${fitted(limit)} offset ${fitted(offset)}`)
}

/** A record that is damaged, or has just been deleted, must not keep the other runs from being listed. */
export const errorOf = (store: Store, { runId, state }: Row): Query<RunError | CatalogError | undefined> =>
  state === "failed" || state === "cancelled" || state === "blocked"
    ? currentOutcome(store, runId).pipe(
        Effect.map(({ outcome }) => (outcome && "error" in outcome ? outcome.error : undefined)),
        Effect.catchTag("DurableError", () => Effect.undefined)
      )
    : Effect.undefined

export const threadOf = ({ sql }: Store, { thread }: Row): Query<ThreadName | undefined> =>
  thread === null
    ? Effect.undefined
    : Effect.map(
        sql<ThreadName>`select owner, id from troupe_threads where thread = ${thread}`,
        ([name]) => name && { owner: name.owner, id: name.id }
      )
