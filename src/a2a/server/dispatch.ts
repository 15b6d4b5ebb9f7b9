/**
 * From a method in some version of A2A to an operation, and back.
 */
import * as Effect from "effect/Effect"
import type { Protocol } from "../../message/card.ts"
import type { Dialect, Method } from "../dialect/dialect.ts"
import { type Body, type BodyError, readJson } from "./body.ts"
import { header, type HttpRequest } from "./exchange.ts"
import type { Bounds } from "./limits.ts"
import type { Operations, Request } from "./operations.ts"
import { noPush, type Refusal, refuse } from "./refusal.ts"

const bodyRefusals: Readonly<Record<BodyError["reason"], Omit<Refusal, "message">>> = {
  TooLarge: { kind: "InvalidRequest", status: 413 },
  TooSlow: { kind: "InvalidRequest", status: 408, headers: { connection: "close" } },
  TooDeep: { kind: "InvalidRequest" },
  NotJson: { kind: "ParseError" }
}

/**
 * Requiring a JSON media type keeps web pages out: a browser sends one to another origin only after a CORS preflight,
 * which this server never grants.
 */
export const readBody = (request: HttpRequest, bounds: Bounds): Effect.Effect<Body, Refusal> =>
  /^application\/(a2a\+)?json\s*(;|$)/i.test(header(request, "content-type") ?? "")
    ? Effect.mapError(readJson(request, bounds), ({ message, reason }) => ({ ...bodyRefusals[reason], message }))
    : refuse("ContentTypeNotSupported", "Send the body with Content-Type: application/json", { status: 415 })

/** The version that a request states, or else `implied`, which is the one whose form it has. */
export const versionOf = (
  request: HttpRequest,
  implied: Protocol["version"],
  legacy: boolean
): Effect.Effect<Protocol["version"], Refusal> => {
  const stated = header(request, "a2a-version") || /[?&]A2A-Version=([^&]+)/i.exec(request.url)?.[1] || implied
  if (/^1(\.0(\.\d+)?)?$/.test(stated)) return Effect.succeed("1.0")
  if (legacy && /^0\.3(\.\d+)?$/.test(stated)) return Effect.succeed("0.3")
  return refuse("VersionNotSupported", `This agent speaks A2A 1.0${legacy ? " and 0.3" : ""}, not ${stated}`)
}

/** Gives a `Subscriber`, or the result as the dialect writes it. */
export const dispatch = (
  operations: Operations,
  dialect: Dialect,
  method: Method,
  request: Request
): Effect.Effect<unknown, Refusal> => {
  const send = (): Request => ({ ...request, params: dialect.decodeSend(request.params) })
  switch (method) {
    case "SendMessage":
      return Effect.map(operations.sendMessage(send()), dialect.encodeEvent)
    case "SendStreamingMessage":
      return operations.sendStreamingMessage(send())
    case "GetTask":
      return Effect.map(operations.getTask(request), dialect.encodeTask)
    case "ListTasks":
      return Effect.map(operations.listTasks(request), (page) => ({
        ...page,
        tasks: page.tasks.map(dialect.encodeTask)
      }))
    case "CancelTask":
      return Effect.map(operations.cancelTask(request), dialect.encodeTask)
    case "SubscribeToTask":
      return operations.subscribeToTask(request)
    case "GetExtendedAgentCard":
      return refuse("UnsupportedOperation", "This agent has no extended card")
    case "CreateTaskPushNotificationConfig":
    case "GetTaskPushNotificationConfig":
    case "ListTaskPushNotificationConfigs":
    case "DeleteTaskPushNotificationConfig":
      return noPush
  }
}

/** What a binding needs to answer a request. */
export interface Backend {
  readonly operations: Operations
  readonly bounds: Bounds
  readonly legacy: boolean
}
