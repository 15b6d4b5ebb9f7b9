/**
 * The HTTP+JSON binding. Version 0.3 has the same routes under `/v1`.
 */
import * as Effect from "effect/Effect"
import { dialectOf, type Method } from "../dialect/dialect.ts"
import { errorCodes, toCamelCase } from "../protocol.ts"
import { type Backend, dispatch, readBody, versionOf } from "./dispatch.ts"
import { header, type HttpReply, type HttpRequest } from "./exchange.ts"
import { type Refusal, refuse, toErrorInfo } from "./refusal.ts"
import { activated, refusalHeaders, streamReply } from "./reply.ts"
import { Subscriber } from "./subscriber.ts"

/** Each pattern captures the task's id, if the route has one. */
const routes: ReadonlyArray<readonly [RegExp, Readonly<Record<string, Method>>]> = [
  [/^\/message:send$/, { POST: "SendMessage" }],
  [/^\/message:stream$/, { POST: "SendStreamingMessage" }],
  [/^\/tasks$/, { GET: "ListTasks" }],
  [/^\/tasks\/([^/]+):cancel$/, { POST: "CancelTask" }],
  // The specification gives one verb in its table and the other in its protobuf.
  [/^\/tasks\/([^/]+):subscribe$/, { GET: "SubscribeToTask", POST: "SubscribeToTask" }],
  [/^\/tasks\/([^/]+)$/, { GET: "GetTask" }],
  [
    /^\/tasks\/([^/]+)\/pushNotificationConfigs$/,
    { GET: "ListTaskPushNotificationConfigs", POST: "CreateTaskPushNotificationConfig" }
  ],
  [
    /^\/tasks\/([^/]+)\/pushNotificationConfigs\/[^/]+$/,
    { GET: "GetTaskPushNotificationConfig", DELETE: "DeleteTaskPushNotificationConfig" }
  ],
  [/^\/(?:extendedAgentCard|card)$/, { GET: "GetExtendedAgentCard" }]
]

export interface Route {
  readonly isLegacy: boolean
  readonly id: string | undefined
  readonly verbs: Readonly<Record<string, Method>>
}

/** `target` is a request's path below the agent's own. */
export const findRoute = (target: string): Route | undefined => {
  const isLegacy = target.startsWith("/v1/")
  const path = target.slice(isLegacy ? "/v1".length : 0).replace(/%3a/gi, ":")
  for (const [pattern, verbs] of routes) {
    const match = pattern.exec(path)
    if (match !== null) return { isLegacy, id: match[1], verbs }
  }
  return undefined
}

const statuses: Readonly<Record<Refusal["kind"], readonly [number, string]>> = {
  ParseError: [400, "INVALID_ARGUMENT"],
  InvalidRequest: [400, "INVALID_ARGUMENT"],
  MethodNotFound: [404, "NOT_FOUND"],
  InvalidParams: [400, "INVALID_ARGUMENT"],
  InternalError: [500, "INTERNAL"],
  Busy: [503, "UNAVAILABLE"],
  TaskNotFound: [404, "NOT_FOUND"],
  TaskNotCancelable: [400, "FAILED_PRECONDITION"],
  PushNotificationNotSupported: [400, "FAILED_PRECONDITION"],
  UnsupportedOperation: [400, "FAILED_PRECONDITION"],
  ContentTypeNotSupported: [400, "INVALID_ARGUMENT"],
  VersionNotSupported: [400, "FAILED_PRECONDITION"]
}

const denials: Readonly<Record<number, string>> = { 401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED" }

const mediaTypeFor = (request: HttpRequest): string =>
  ["accept", "content-type"].some((name) => header(request, name)?.includes("application/a2a+json"))
    ? "application/a2a+json"
    : "application/json"

/** A `google.rpc.Status`, or for 0.3 the JSON-RPC code and message. */
export const restRefusal = (refusal: Refusal, request: HttpRequest, { isLegacy }: Route): HttpReply => {
  const { kind, message } = refusal
  const [usual, name] = statuses[kind]
  const status = refusal.status ?? usual
  const error = { code: status, status: denials[status] ?? name, message, details: [toErrorInfo(refusal)] }
  const body = JSON.stringify(isLegacy ? { code: errorCodes[kind], message } : { error })
  return { status, headers: refusalHeaders(refusal, mediaTypeFor(request)), body }
}

const typed = (name: string, value: string): unknown => {
  if (name === "pageSize" || name === "historyLength") return /^-?\d+$/.test(value) ? Number(value) : value
  return name === "includeArtifacts" && /^(true|false)$/i.test(value) ? /true/i.test(value) : value
}

const readQuery = ({ url }: HttpRequest): Record<string, unknown> =>
  Object.fromEntries(
    Array.from(new URLSearchParams(/\?.*/.exec(url)?.[0]), ([key, value]) => {
      const name = toCamelCase(key)
      return [name, typed(name, value)]
    })
  )

export const serveRest = Effect.fnUntraced(function* (
  { bounds, legacy, operations }: Backend,
  request: HttpRequest,
  { id, isLegacy, verbs }: Route
): Effect.fn.Return<HttpReply, Refusal> {
  const method = verbs[request.method]
  if (method === undefined) {
    const allow = Object.keys(verbs).join(", ")
    return yield* refuse("InvalidRequest", `This route takes ${allow}`, { status: 405, headers: { allow } })
  }
  const dialect = dialectOf(yield* versionOf(request, isLegacy ? "0.3" : "1.0", legacy), "HTTP+JSON")
  const { bytes, json: params } =
    method === "SendMessage" || method === "SendStreamingMessage"
      ? yield* readBody(request, bounds)
      : { bytes: 0, json: { ...readQuery(request), id } }

  const result = yield* dispatch(operations, dialect, method, { params, caller: request, bytes })
  if (result instanceof Subscriber) return streamReply(result, request, dialect)
  const headers = { "content-type": mediaTypeFor(request), ...activated(request, dialect) }
  return { status: 200, headers, body: JSON.stringify(result) }
})
