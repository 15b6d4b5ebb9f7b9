/**
 * What the bindings share of a reply.
 */
import * as Effect from "effect/Effect"
import type { Dialect } from "../dialect/dialect.ts"
import { extensionUri } from "../extension.ts"
import type { StreamEvent } from "../protocol.ts"
import { header, type HttpReply, type HttpRequest } from "./exchange.ts"
import type { Refusal } from "./refusal.ts"
import type { Subscriber } from "./subscriber.ts"

type Headers = HttpReply["headers"]

const eventStream = { "content-type": "text/event-stream", "cache-control": "no-cache", "x-accel-buffering": "no" }

/** Confirms the extension to a caller that asked for it. */
export const activated = (request: HttpRequest, { extensionHeader }: Dialect): Headers | undefined =>
  header(request, extensionHeader)?.includes(extensionUri) ? { [extensionHeader]: extensionUri } : undefined

export const refusalHeaders = ({ headers, kind }: Refusal, contentType: string): Headers => ({
  "content-type": contentType,
  ...(kind === "Busy" && { "retry-after": "1" }),
  ...headers
})

/** Server-sent events, each between `before` and `after`. A batch with none becomes a comment. */
export const streamReply = (
  subscriber: Subscriber,
  request: HttpRequest,
  dialect: Dialect,
  [before, after]: readonly [string, string] = ["", ""]
): HttpReply => {
  const translate = (json: string): string => {
    if (dialect.pathPrefix === "") return json
    const event: StreamEvent = JSON.parse(json)
    return JSON.stringify(dialect.encodeEvent(event))
  }
  const render = (events: ReadonlyArray<string>): string =>
    events.length === 0
      ? ": keep-alive\n\n"
      : events.map((event) => `data: ${before}${translate(event)}${after}\n\n`).join("")
  return {
    status: 200,
    headers: { ...eventStream, ...activated(request, dialect) },
    body: { source: subscriber, render }
  }
}

/** Answers every failure with `refused`. A defect's cause goes only to the log. */
export const orRefused = (
  reply: Effect.Effect<HttpReply, Refusal>,
  refused: (refusal: Refusal) => HttpReply
): Effect.Effect<HttpReply> =>
  reply.pipe(
    Effect.catch((refusal) => Effect.succeed(refused(refusal))),
    Effect.catchDefect((defect) =>
      Effect.as(
        Effect.logError("A request failed", defect),
        refused({ kind: "InternalError", message: "The server could not handle the request; its log has the cause" })
      )
    )
  )
