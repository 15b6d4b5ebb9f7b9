/**
 * Writes A2A 0.3, which has two forms: objects with a `kind` over JSON-RPC, and protobuf's JSON over HTTP+JSON.
 */
import { isRecord } from "../../schema/json.ts"
import {
  type Artifact,
  type Fields,
  isInterrupted,
  isTerminal,
  type Message,
  type Part,
  type StreamEvent,
  type Task,
  type TaskState,
  type TaskStatus
} from "../protocol.ts"

export interface SendParams {
  readonly message: Message
  readonly configuration?: Fields | null | undefined
  readonly metadata?: Fields | null | undefined
}

export interface Encoders {
  readonly encodeSend: (params: SendParams) => unknown
  /** Writes an event of a stream, or the reply to a send. */
  readonly encodeEvent: (event: StreamEvent) => unknown
  /** Writes the reply to a get or a cancel. */
  readonly encodeTask: (task: Task) => unknown
}

/** A data part of 0.3 holds only objects. The official SDKs send any other value as `{ value }`, marked with this key. */
export const wrappedData = "data_part_compat"

/** What tells the two forms apart. */
interface Form {
  readonly part: (part: Part) => Fields
  readonly message: (message: Message, parts: ReadonlyArray<Fields>) => Fields
  readonly state: (state: TaskState) => string
  readonly task: (task: Fields) => Fields
  readonly event: (name: keyof StreamEvent, body: Fields) => Fields
}

const withoutNulls = (fields: object): Fields =>
  Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== null && value !== undefined))

const isFile = ({ raw, url }: Part): boolean => typeof (raw ?? url) === "string"

const isText = (part: Part): boolean => typeof part.text === "string" || (!isFile(part) && part.data === undefined)

const asObject = ({ data, metadata }: Part): Pick<Part, "data" | "metadata"> =>
  isRecord(data)
    ? { data, metadata }
    : { data: { value: data ?? null }, metadata: { ...metadata, [wrappedData]: true } }

const kinds = { task: "task", message: "message", statusUpdate: "status-update", artifactUpdate: "artifact-update" }

const jsonRpc: Form = {
  part: (part) => {
    const { filename, mediaType, metadata, raw, text, url } = part
    if (isText(part)) return { kind: "text", text: text ?? "", metadata }
    if (!isFile(part)) return { kind: "data", ...asObject(part) }
    const source = typeof raw === "string" ? { bytes: raw } : { uri: url }
    return { kind: "file", file: withoutNulls({ ...source, mimeType: mediaType, name: filename }), metadata }
  },
  message: (message, parts) => ({
    ...message,
    kind: "message",
    role: message.role === "ROLE_USER" ? "user" : "agent",
    parts
  }),
  state: (state) =>
    state === "TASK_STATE_UNSPECIFIED" ? "unknown" : state.replace("TASK_STATE_", "").replace("_", "-").toLowerCase(),
  task: (task) => ({ ...task, kind: "task" }),
  event: (name, body) => ({ ...body, kind: kinds[name] })
}

const rest: Form = {
  part: (part) => {
    const { filename, mediaType, metadata, raw, text, url } = part
    if (isText(part)) return { text: text ?? "", metadata }
    if (!isFile(part)) {
      const { data, metadata } = asObject(part)
      return { data: { data }, metadata }
    }
    const source = typeof raw === "string" ? { fileWithBytes: raw } : { fileWithUri: url }
    return { file: withoutNulls({ ...source, mimeType: mediaType, name: filename }), metadata }
  },
  // This form has no `referenceTaskIds`, and protobuf's parsers refuse a field that they do not know.
  message: ({ contextId, extensions, messageId, metadata, role, taskId }, content) => ({
    messageId,
    contextId,
    taskId,
    role,
    content,
    metadata,
    extensions
  }),
  state: (state) => (state === "TASK_STATE_CANCELED" ? "TASK_STATE_CANCELLED" : state),
  task: (task) => task,
  event: (name, body) => ({ [name]: body })
}

const encoders = (form: Form): Encoders => {
  const parts = (all: ReadonlyArray<Part>): ReadonlyArray<Fields> => all.map((part) => withoutNulls(form.part(part)))
  const message = (it: Message): Fields => withoutNulls(form.message(it, parts(it.parts)))
  const artifact = (it: Artifact): Fields => withoutNulls({ ...it, parts: parts(it.parts) })
  const status = (it: TaskStatus): Fields =>
    withoutNulls({ ...it, state: form.state(it.state), message: it.message && message(it.message) })
  const task = (it: Task): Fields =>
    form.task(
      withoutNulls({
        ...it,
        status: status(it.status),
        artifacts: it.artifacts?.map(artifact),
        history: it.history?.map(message)
      })
    )
  return {
    encodeTask: task,
    encodeSend: (params) => {
      const { returnImmediately, ...configuration } = params.configuration ?? {}
      return withoutNulls({
        message: message(params.message),
        // Servers disagree on what a missing `blocking` means.
        configuration: withoutNulls({ ...configuration, blocking: returnImmediately !== true }),
        metadata: params.metadata
      })
    },
    encodeEvent: (event) => {
      const { artifactUpdate, statusUpdate } = event
      if (statusUpdate) {
        const { state } = statusUpdate.status
        const final = isTerminal(state) || isInterrupted(state)
        return form.event("statusUpdate", withoutNulls({ ...statusUpdate, status: status(statusUpdate.status), final }))
      }
      if (artifactUpdate) {
        const body = withoutNulls({ ...artifactUpdate, artifact: artifact(artifactUpdate.artifact) })
        return form.event("artifactUpdate", body)
      }
      if (event.task) return form.event("task", task(event.task))
      return event.message ? form.event("message", message(event.message)) : {}
    }
  }
}

export const jsonRpcEncoders: Encoders = encoders(jsonRpc)

export const restEncoders: Encoders = encoders(rest)
