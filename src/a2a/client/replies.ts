/**
 * Reads a response, plain JSON or server-sent events, as events of A2A 1.0.
 */
import type { IncomingMessage } from "node:http"
import { StringDecoder } from "node:string_decoder"
import * as Effect from "effect/Effect"
import * as Sse from "effect/encoding/Sse"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { Busy, Protocol, Unauthorized } from "../../errors/ToolError.ts"
import { clip, isRecord } from "../../schema/json.ts"
import { nestsDeeperThan } from "../depth.ts"
import { StreamEvent } from "../protocol.ts"
import type { Exchange } from "./http.ts"
import { type ResolvedLimits, tooDeep, tooLarge } from "./limits.ts"
import type { Failure, Replies } from "./transport.ts"

type Next = Replies["next"]

interface Reading {
  /** Takes the result out of a reply, and gives nothing for an error. */
  readonly unwrap: (reply: Readonly<Record<string, unknown>>) => unknown
  /** Gives a result the form of an event. */
  readonly decode: (result: unknown) => unknown
  readonly limits: ResolvedLimits
}

/** Only the start of an error's body is shown, so a large one is not read. */
const maxErrorBytes = 2 ** 20

const decodeEvent = Schema.decodeUnknownResult(StreamEvent)
const parse = (json: string): unknown => Result.getOrUndefined(Result.try((): unknown => JSON.parse(json)))
const excerpt = (text: string): string => clip(text.slice(0, 1000).replace(/\s+/g, " ").trim(), 200)

const notA2a = (why: string): Protocol => new Protocol({ detail: `the agent's reply is not A2A: ${excerpt(why)}` })

/** HTTP+JSON in 0.3 puts no `error` around its code and message. */
const errorIn = (reply: unknown): Protocol | undefined => {
  if (!isRecord(reply) || !(isRecord(reply.error) || Predicate.isString(reply.message))) return undefined
  const { code, message } = isRecord(reply.error) ? reply.error : reply
  const detail = Predicate.isString(message) ? clip(message, 2000) : "the agent refused the request"
  return new Protocol({ detail, ...(Predicate.isNumber(code) && Number.isFinite(code) && { code }) })
}

const toEvent = (json: string, { limits, decode, unwrap }: Reading): Next => {
  const reply = parse(json)
  const result = isRecord(reply) ? unwrap(reply) : undefined
  if (!isRecord(result)) return Effect.fail(errorIn(reply) ?? notA2a(json || "it is empty"))
  if (nestsDeeperThan(limits.jsonDepth, result)) return Effect.fail(tooDeep("the agent's reply", limits))
  const event = decodeEvent(decode(result))
  return Result.isSuccess(event) ? Effect.succeed(event.success) : Effect.fail(notA2a(event.failure.message))
}

const refusal = ({ headers, statusCode: status = 0 }: IncomingMessage, body: string): Failure => {
  const error = errorIn(parse(body))
  const said = error?.detail ?? (headers.location ? `a call does not follow its redirect` : excerpt(body))
  const detail = said === "" ? `HTTP ${status}` : `HTTP ${status}: ${said}`
  if (status === 401 || status === 403) return new Unauthorized({ detail })
  if (status === 429 || status === 503) return new Busy({ detail })
  return error ?? new Protocol({ detail: `the agent answered with ${detail}`, code: status })
}

const streamed = (exchange: Exchange, reading: Reading): Next => {
  const { eventBytes } = reading.limits
  const overflow = Effect.failSync(() => tooLarge("an event from the agent", "eventBytes", reading.limits))
  const decoder = new StringDecoder()
  let pending: Array<string> = []
  let taken = 0
  const parser = Sse.makeParser(
    (event) => {
      if (event._tag === "Event" && event.data !== "" && event.data !== "[DONE]" && event.event !== "ping") {
        pending.push(event.data)
      }
    },
    // The parser counts characters, field names included, so this only bounds an event that never ends.
    { maxEventSize: eventBytes + "data: ".length }
  )
  const refill: Next = Effect.flatMap(exchange.read(), (chunk) => {
    if (chunk === null) return Effect.succeed(null)
    pending = []
    taken = 0
    return parser.feed(decoder.write(chunk)) === undefined ? next : overflow
  })
  const next: Next = Effect.suspend(() => {
    const json = pending[taken]
    if (json === undefined) return refill
    taken++
    return Buffer.byteLength(json) > eventBytes ? overflow : toEvent(json, reading)
  })
  return next
}

/** The response decides how it is read: any method may be answered with plain JSON, errors above all. */
export const replies = (exchange: Exchange, reading: Reading): Replies => {
  let next: Next = Effect.flatMap(exchange.response(), (response) => {
    const { headers, statusCode = 0 } = response
    const isOk = statusCode >= 200 && statusCode < 300
    next =
      isOk && /^text\/event-stream/i.test(headers["content-type"] ?? "")
        ? streamed(exchange, reading)
        : Effect.flatMap(exchange.bytes(isOk ? reading.limits.eventBytes : maxErrorBytes), (body) => {
            next = Effect.succeed(null)
            if (!isOk) return Effect.fail(refusal(response, body?.toString() ?? ""))
            if (body === undefined) return Effect.fail(tooLarge("the agent's reply", "eventBytes", reading.limits))
            return toEvent(new TextDecoder().decode(body), reading)
          })
    return next
  })
  return { exchange, next: Effect.suspend(() => next) }
}
