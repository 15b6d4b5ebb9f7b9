import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Wire from "../protocol.ts"
import { withCamelCase } from "./params.ts"
import { decoder, type Refusal, refuse } from "./refusal.ts"
import type { Task } from "./task.ts"

export interface Page {
  readonly tasks: ReadonlyArray<Wire.Task>
  /** Empty on the last page. */
  readonly nextPageToken: string
  readonly pageSize: number
  readonly totalSize: number
}

const decodeQuery = decoder(
  "params",
  Schema.Struct({
    contextId: Wire.optional(Schema.String),
    status: Wire.optional(Wire.TaskState),
    pageSize: Wire.optional(Schema.Int.check(Schema.isBetween({ minimum: 1, maximum: 100 }))),
    pageToken: Wire.optional(Schema.String),
    historyLength: Wire.optional(Schema.Natural),
    statusTimestampAfter: Wire.optional(Schema.String),
    includeArtifacts: Wire.optional(Schema.Boolean)
  })
)

const positionOf = ({ status, taskId }: Task): string => `${status.timestamp} ${taskId}`

/** One page of the tasks that match, the most recently updated first. */
export const listTasks = Effect.fnUntraced(function* (
  all: ReadonlyArray<Task>,
  params: unknown
): Effect.fn.Return<Page, Refusal> {
  const query = yield* decodeQuery(withCamelCase(params))
  const cursor = Buffer.from(query.pageToken ?? "", "base64url").toString()
  if (query.pageToken && !/^\S+Z [\da-f-]{36}$/.test(cursor)) {
    return yield* refuse("InvalidParams", "The pageToken is not one that this server gave out")
  }
  const since = query.statusTimestampAfter ? Date.parse(query.statusTimestampAfter) : -Infinity
  if (Number.isNaN(since)) return yield* refuse("InvalidParams", "statusTimestampAfter must be an ISO 8601 time")

  const state = query.status === "TASK_STATE_UNSPECIFIED" ? undefined : query.status
  const matches = all.filter(
    ({ contextId, status }) =>
      (!query.contextId || contextId === query.contextId) &&
      (!state || status.state === state) &&
      Date.parse(status.timestamp ?? "") >= since
  )
  const rest = matches
    .map((task) => ({ task, position: positionOf(task) }))
    .filter(({ position }) => cursor === "" || position < cursor)
    .sort((a, b) => (a.position < b.position ? 1 : -1))
  const pageSize = query.pageSize ?? 50
  const last = rest.length > pageSize ? rest[pageSize - 1] : undefined
  return {
    tasks: rest.slice(0, pageSize).map(({ task }) => {
      const snapshot = task.snapshot(query.historyLength ?? 0)
      return { ...snapshot, artifacts: query.includeArtifacts ? (snapshot.artifacts ?? []) : undefined }
    }),
    nextPageToken: Buffer.from(last?.position ?? "").toString("base64url"),
    pageSize,
    totalSize: matches.length
  }
})
