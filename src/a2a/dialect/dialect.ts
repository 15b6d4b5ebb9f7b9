/**
 * Pure translations between A2A 1.0 as JSON, which the client and the server speak, and what is on the wire.
 */
import { identity } from "effect/Function"
import * as Record from "effect/Record"
import type { Protocol } from "../../message/card.ts"
import { decodeEvent, decodeSend, decodeTask, type Encoders, jsonRpcEncoders, restEncoders } from "./legacy.ts"
import { type PushDialect, pushDialectOf } from "./pushConfigs.ts"

export type { SendParams } from "./legacy.ts"

const legacyMethods = {
  SendMessage: "message/send",
  SendStreamingMessage: "message/stream",
  GetTask: "tasks/get",
  ListTasks: "tasks/list",
  CancelTask: "tasks/cancel",
  SubscribeToTask: "tasks/resubscribe",
  GetExtendedAgentCard: "agent/getAuthenticatedExtendedCard",
  CreateTaskPushNotificationConfig: "tasks/pushNotificationConfig/set",
  GetTaskPushNotificationConfig: "tasks/pushNotificationConfig/get",
  ListTaskPushNotificationConfigs: "tasks/pushNotificationConfig/list",
  DeleteTaskPushNotificationConfig: "tasks/pushNotificationConfig/delete"
}

/** An operation, by its name in 1.0. */
export type Method = keyof typeof legacyMethods

/**
 * One version and binding of A2A. Its decoders neither throw nor validate: a value that they do not recognise is passed
 * on, for the caller's schema to refuse.
 */
export interface Dialect extends Encoders {
  /** Each operation's name in JSON-RPC. */
  readonly methods: Readonly<Record<Method, string>>
  /** What stands between an HTTP+JSON endpoint and `/message:send` or `/tasks`. */
  readonly pathPrefix: string
  readonly extensionHeader: string
  readonly decodeSend: (raw: unknown) => unknown
  /** Reads a `StreamEvent`, or the reply to a send. */
  readonly decodeEvent: (raw: unknown) => unknown
  /** Reads the reply to a get or a cancel. */
  readonly decodeTask: (raw: unknown) => unknown
  readonly push: PushDialect
}

const current: Dialect = {
  methods: Record.map(legacyMethods, (_, name) => name),
  pathPrefix: "",
  extensionHeader: "a2a-extensions",
  encodeSend: identity,
  decodeSend: identity,
  encodeEvent: identity,
  decodeEvent: identity,
  encodeTask: identity,
  decodeTask: identity,
  push: pushDialectOf("1.0", "JSONRPC")
}

const legacy = (encoders: Encoders, binding: Protocol["binding"]): Dialect => ({
  methods: legacyMethods,
  pathPrefix: "/v1",
  extensionHeader: "x-a2a-extensions",
  ...encoders,
  decodeSend,
  decodeEvent,
  decodeTask,
  push: pushDialectOf("0.3", binding)
})

const legacyDialects = { JSONRPC: legacy(jsonRpcEncoders, "JSONRPC"), "HTTP+JSON": legacy(restEncoders, "HTTP+JSON") }

export const dialectOf = (version: Protocol["version"], binding: Protocol["binding"]): Dialect =>
  version === "1.0" ? current : legacyDialects[binding]
