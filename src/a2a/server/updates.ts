/**
 * A task's updates as JSON text. Each is written once, however many streams carry it.
 */
import { randomUUID } from "node:crypto"
import type { AgentCard } from "../../message/card.ts"
import { extensionUri, type UpdateParams } from "../extension.ts"
import type { Message, StreamEvent, TaskStatus } from "../protocol.ts"

export interface TaskIds {
  readonly taskId: string
  readonly contextId: string
}

export interface Update {
  /** A `StreamEvent`. */
  readonly json: string
  /** For progress: the agent that it came from. */
  readonly sender?: AgentCard | undefined
}

export const toJson = (event: StreamEvent): string => JSON.stringify(event)

export const agentMessage = ({ contextId, taskId }: TaskIds, text: string): Message => ({
  messageId: randomUUID(),
  role: "ROLE_AGENT",
  taskId,
  contextId,
  parts: [{ text }]
})

export const toMetadata = (params: UpdateParams | undefined): Message["metadata"] =>
  params && { [extensionUri]: params }

export const statusJson = ({ contextId, taskId }: TaskIds, status: TaskStatus, params?: UpdateParams): string =>
  toJson({ statusUpdate: { taskId, contextId, status, metadata: toMetadata(params) } })

const afterParams = "}}}}"

/** Adds `sender` to a `statusJson` that has params: they are the last thing in it. */
export const withSender = (json: string, sender: AgentCard): string =>
  `${json.slice(0, -afterParams.length)},"sender":${JSON.stringify(sender)}${afterParams}`

let latest = { millis: NaN, text: "" }

/** Formatting a date costs as much as the rest of an update, and a burst of them shares one millisecond. */
export const toTimestamp = (millis: number): string =>
  (latest = latest.millis === millis ? latest : { millis, text: new Date(millis).toISOString() }).text
