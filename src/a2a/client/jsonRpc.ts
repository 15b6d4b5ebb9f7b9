/**
 * A2A 1.0 over JSON-RPC and server-sent events.
 */
import type { IncomingMessage } from "node:http"
import * as Effect from "effect/Effect"
import * as Sse from "effect/encoding/Sse"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { Busy, Protocol, Unauthorized } from "../../call/toolReasons.ts"
import type * as Card from "../../message/card.ts"
import { clip, isRecord } from "../../schema/json.ts"
import { extensionUri } from "../extension.ts"
import { StreamEvent } from "../protocol.ts"
import { Exchange, type Headers, type Pool } from "./http.ts"
import type { Failure, Replies, Transport } from "./transport.ts"

const maxReplySize = 64 * 2 ** 20

type Next = Replies["next"]

/** Gives a method's result the form of an event. */
type Shape = (result: unknown) => unknown

const decodeEvent = Schema.decodeUnknownResult(StreamEvent)
const parse = (json: string): unknown => Result.getOrUndefined(Result.try((): unknown => JSON.parse(json)))
const excerpt = (text: string): string => clip(text.slice(0, 1000).replace(/\s+/g, " ").trim(), 200)

const notA2a = (why: string): Protocol => new Protocol({ detail: `the agent's reply is not A2A: ${excerpt(why)}` })

const rpcError = (envelope: unknown): Protocol | undefined => {
  if (!isRecord(envelope) || !isRecord(envelope.error)) return undefined
  const { code, message } = envelope.error
  const detail = Predicate.isString(message) ? clip(message, 2000) : "the agent refused the request"
  return new Protocol({ detail, ...(Predicate.isNumber(code) && Number.isFinite(code) && { code }) })
}

const toEvent = (json: string, shape: Shape): Next => {
  const envelope = parse(json)
  if (!isRecord(envelope) || !isRecord(envelope.result))
    return Effect.fail(rpcError(envelope) ?? notA2a(json || "it is empty"))
  const event = decodeEvent(shape(envelope.result))
  return Result.isSuccess(event) ? Effect.succeed(event.success) : Effect.fail(notA2a(event.failure.message))
}

const refusal = ({ headers, statusCode: status = 0 }: IncomingMessage, body: string): Failure => {
  const error = rpcError(parse(body))
  const said = error?.detail ?? (headers.location ? `a call does not follow its redirect` : excerpt(body))
  const detail = said === "" ? `HTTP ${status}` : `HTTP ${status}: ${said}`
  if (status === 401 || status === 403) return new Unauthorized({ detail })
  if (status === 429 || status === 503) return new Busy({ detail })
  return error ?? new Protocol({ detail: `the agent answered with ${detail}`, code: status })
}

const streamed = (exchange: Exchange, shape: Shape): Next => {
  let pending: Array<string> = []
  let taken = 0
  const parser = Sse.makeParser(
    (event) => {
      if (event._tag === "Event" && event.data !== "" && event.data !== "[DONE]" && event.event !== "ping") {
        pending.push(event.data)
      }
    },
    { maxEventSize: maxReplySize }
  )
  const refill: Next = Effect.flatMap(exchange.read(), (chunk) => {
    if (chunk === null) return Effect.succeed(null)
    pending = []
    taken = 0
    return parser.feed(chunk) === undefined
      ? next
      : Effect.fail(new Protocol({ detail: `an event is larger than ${maxReplySize / 2 ** 20} MiB` }))
  })
  const next: Next = Effect.suspend(() => {
    const json = pending[taken]
    if (json === undefined) return refill
    taken++
    return toEvent(json, shape)
  })
  return next
}

/** The response decides how it is read: any method may be answered with plain JSON, errors above all. */
const replies = (exchange: Exchange, shape: Shape): Replies => {
  let next: Next = Effect.flatMap(exchange.response(), (response) => {
    const isOk = response.statusCode === 200
    next =
      isOk && /^text\/event-stream/i.test(response.headers["content-type"] ?? "")
        ? streamed(exchange, shape)
        : Effect.flatMap(exchange.text(maxReplySize), (body) => {
            next = Effect.succeed(null)
            return isOk ? toEvent(body, shape) : Effect.fail(refusal(response, body))
          })
    return next
  })
  return { exchange, next: Effect.suspend(() => next) }
}

const asEvent: Shape = (result) => result
const asTask: Shape = (task) => ({ task })

export const jsonRpc = (protocol: Card.Protocol, url: URL, given: Headers, pool: Pool | undefined): Transport => {
  const { extension, streaming, tenant } = protocol
  const call = (method: string, params: object, shape: Shape, repeatable = true): Replies => {
    const isStream = method === "SendStreamingMessage" || method === "SubscribeToTask"
    const headers = {
      ...(extension && { "a2a-extensions": extensionUri }),
      ...given,
      accept: isStream ? "text/event-stream" : "application/json",
      "content-type": "application/json",
      "a2a-version": "1.0"
    }
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params: { tenant, ...params } })
    return replies(new Exchange({ url, headers, body, pool, repeatable }), shape)
  }
  const configuration = { historyLength: 0, ...(!streaming && { returnImmediately: true }) }
  return {
    address: url.origin,
    streaming,
    // Only a server that has the extension promises to run a repeated message once.
    send: (message, metadata) =>
      call(
        streaming ? "SendStreamingMessage" : "SendMessage",
        { message, configuration, metadata },
        asEvent,
        extension
      ),
    subscribe: (id) => call("SubscribeToTask", { id }, asEvent),
    get: (id) => call("GetTask", { id, historyLength: 0 }, asTask),
    cancel: (id) => call("CancelTask", { id }, asTask)
  }
}
