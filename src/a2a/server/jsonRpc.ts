/**
 * The JSON-RPC binding of A2A 1.0, with server-sent events for streams.
 */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import { describeThrown } from "../../call/ToolError.ts"
import { extensionUri } from "../extension.ts"
import { errorCodes } from "../protocol.ts"
import { header, type HttpReply, type HttpRequest } from "./exchange.ts"
import type { Operations, Request } from "./operations.ts"
import { type Refusal, refuse, toErrorInfo } from "./refusal.ts"
import { Subscriber } from "./subscriber.ts"

type Id = string | number | null

const json = { "content-type": "application/json" }
const eventStream = { "content-type": "text/event-stream", "cache-control": "no-cache", "x-accel-buffering": "no" }

export const errorReply = (id: Id, refusal: Refusal, status = refusal.kind === "Busy" ? 503 : 200): HttpReply => {
  const error = { code: errorCodes[refusal.kind], message: refusal.message, data: [toErrorInfo(refusal)] }
  const headers = status === 503 ? { ...json, "retry-after": "1" } : json
  return { status, headers, body: JSON.stringify({ jsonrpc: "2.0", id, error }) }
}

const resultReply = (id: Id, result: unknown, request: HttpRequest): HttpReply => {
  const activated = header(request, "a2a-extensions")?.includes(extensionUri) && { "a2a-extensions": extensionUri }
  if (!(result instanceof Subscriber)) {
    return { status: 200, headers: { ...json, ...activated }, body: JSON.stringify({ jsonrpc: "2.0", id, result }) }
  }
  const opening = `data: {"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":`
  const render = (events: ReadonlyArray<string>): string => events.map((event) => `${opening}${event}}\n\n`).join("")
  return { status: 200, headers: { ...eventStream, ...activated }, body: { subscriber: result, render } }
}

const dispatch = (operations: Operations, method: string, request: Request): Effect.Effect<unknown, Refusal> => {
  switch (method) {
    case "SendMessage":
      return operations.sendMessage(request)
    case "SendStreamingMessage":
      return operations.sendStreamingMessage(request)
    case "GetTask":
      return operations.getTask(request)
    case "ListTasks":
      return operations.listTasks(request)
    case "CancelTask":
      return operations.cancelTask(request)
    case "SubscribeToTask":
      return operations.subscribeToTask(request)
    case "GetExtendedAgentCard":
      return refuse("UnsupportedOperation", "This agent has no extended card")
    case "CreateTaskPushNotificationConfig":
    case "GetTaskPushNotificationConfig":
    case "ListTaskPushNotificationConfigs":
    case "DeleteTaskPushNotificationConfig":
      return refuse("PushNotificationNotSupported", "This agent sends no push notifications; stream or poll instead")
    default:
      return refuse("MethodNotFound", `A2A 1.0 has no method "${method}"`)
  }
}

/** A request that states no version is in 0.3 if its method has that version's form. */
const versionOf = (request: HttpRequest, method: string): string =>
  header(request, "a2a-version") ||
  /[?&]A2A-Version=([^&]+)/i.exec(request.url)?.[1] ||
  (/^(message|tasks|agent)\//.test(method) ? "0.3" : "1.0")

export const serveJsonRpc = (operations: Operations, request: HttpRequest, body: string): Effect.Effect<HttpReply> => {
  const refused = (id: Id, kind: Refusal["kind"], message: string): Effect.Effect<HttpReply> =>
    Effect.succeed(errorReply(id, { kind, message }))

  const parsed = Result.try({ try: (): unknown => JSON.parse(body), catch: describeThrown })
  if (Result.isFailure(parsed)) return refused(null, "ParseError", `The body is not JSON: ${parsed.failure}`)
  if (!Predicate.isObject(parsed.success)) return refused(null, "InvalidRequest", "Send one JSON-RPC request object")
  const { id, jsonrpc, method, params } = parsed.success
  if (id !== null && typeof id !== "string" && typeof id !== "number") {
    return refused(null, "InvalidRequest", "The request needs an id that is a string or a number")
  }
  if (jsonrpc !== "2.0" || typeof method !== "string") {
    return refused(id, "InvalidRequest", 'The request needs "jsonrpc": "2.0" and a method')
  }
  const version = versionOf(request, method)
  if (!/^1(\.0(\.\d+)?)?$/.test(version)) {
    return refused(id, "VersionNotSupported", `This agent speaks A2A 1.0, not ${version}`)
  }

  return Effect.suspend(() => dispatch(operations, method, { params, caller: request, bytes: body.length })).pipe(
    Effect.match({
      onSuccess: (result) => resultReply(id, result, request),
      onFailure: (refusal) => errorReply(id, refusal)
    }),
    Effect.catchDefect((defect) =>
      Effect.andThen(
        Effect.logError(`${method} failed`, defect),
        refused(id, "InternalError", "The server could not handle the request; its log has the cause")
      )
    )
  )
}
