/**
 * Reads A2A 0.3. Servers mix up its two forms, leave out `kind` and write snake_case, so one reader goes by shape.
 */
import { isRecord } from "../../schema/json.ts"
import { type Fields, toCamelCase } from "../protocol.ts"
import { wrappedData } from "./encodeLegacy.ts"

type Decode = (raw: unknown) => unknown

/** Decodes an object, with its own keys in camelCase. Any other value stays as it is. */
const object =
  (decode: (fields: Fields) => Fields): Decode =>
  (raw) => {
    if (!isRecord(raw)) return raw
    const fields = decode(Object.fromEntries(Object.entries(raw).map(([key, value]) => [toCamelCase(key), value])))
    return Object.fromEntries(Object.entries(fields).filter(([key, value]) => value !== undefined && key !== "kind"))
  }

const each = (decode: Decode, raw: unknown): unknown => (Array.isArray(raw) ? raw.map(decode) : raw)

const file = object((fields) => ({
  raw: fields.bytes ?? fields.fileWithBytes ?? undefined,
  url: fields.uri ?? fields.fileWithUri ?? undefined,
  mediaType: fields.mimeType || undefined,
  filename: fields.name || undefined
}))

const unwrap = (data: unknown, metadata: unknown): Fields => {
  if (!isRecord(metadata) || metadata[wrappedData] !== true || !isRecord(data) || !("value" in data)) {
    return { data, metadata }
  }
  const { [wrappedData]: _, ...others } = metadata
  return { data: data.value, metadata: Object.keys(others).length > 0 ? others : undefined }
}

const part = object(({ data, file: written, kind, type, ...fields }) => {
  const source = file(written)
  if (isRecord(source)) return { ...fields, ...source }
  if (data === undefined || data === null) return fields
  // Only protobuf's form has no kind, and it puts the value one level down.
  const isNested = !(kind ?? type) && isRecord(data) && Object.keys(data).every((key) => key === "data")
  return { ...fields, ...unwrap(isNested ? (data.data ?? {}) : data, fields.metadata) }
})

const roles = new Map<unknown, string>([
  ["user", "ROLE_USER"],
  ["agent", "ROLE_AGENT"]
])

const message = object(({ content, ...fields }) => ({
  ...fields,
  role: roles.get(fields.role) ?? fields.role,
  parts: each(part, fields.parts ?? content ?? [])
}))

const state = (raw: unknown): unknown => {
  if (typeof raw !== "string") return raw ?? "TASK_STATE_UNSPECIFIED"
  const name = raw.toUpperCase().replace("TASK_STATE_", "").replaceAll("-", "_")
  return `TASK_STATE_${name === "UNKNOWN" ? "UNSPECIFIED" : name === "CANCELLED" ? "CANCELED" : name}`
}

const status = object(({ update, ...fields }) => ({
  ...fields,
  state: state(fields.state),
  message: message(fields.message ?? update)
}))

const artifact = object((fields) => ({ ...fields, parts: each(part, fields.parts ?? []) }))

export const decodeTask: Decode = object((fields) => ({
  ...fields,
  status: status(fields.status),
  artifacts: each(artifact, fields.artifacts),
  history: each(message, fields.history)
}))

const statusUpdate = object((fields) => ({ ...fields, status: status(fields.status), final: undefined }))

const artifactUpdate = object((fields) => ({ ...fields, artifact: artifact(fields.artifact) }))

export const decodeEvent: Decode = object((fields) => {
  const { kind } = fields
  if (kind === "artifact-update" || fields.artifact) return { artifactUpdate: artifactUpdate(fields) }
  if (kind === "status-update" || (fields.status && fields.taskId)) return { statusUpdate: statusUpdate(fields) }
  if (kind === "task" || fields.status) return { task: decodeTask(fields) }
  if (kind === "message" || fields.role) return { message: message(fields) }
  return {
    task: decodeTask(fields.task),
    message: message(fields.message ?? fields.msg),
    statusUpdate: statusUpdate(fields.statusUpdate),
    artifactUpdate: artifactUpdate(fields.artifactUpdate)
  }
})

const configuration = (blocksByDefault: boolean): Decode =>
  object(({ blocking, pushNotification, pushNotificationConfig, ...fields }) => ({
    ...fields,
    returnImmediately: (blocking ?? blocksByDefault) === false || undefined,
    taskPushNotificationConfig: pushNotificationConfig ?? pushNotification ?? undefined
  }))

export const decodeSend: Decode = object(({ request, ...fields }) => {
  const sent = fields.message ?? request
  // Protobuf's JSON leaves out a `blocking` that is false.
  const isProtobuf = isRecord(sent) && "content" in sent
  return { ...fields, message: message(sent), configuration: configuration(!isProtobuf)(fields.configuration) }
})
