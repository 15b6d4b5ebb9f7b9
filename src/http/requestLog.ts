/**
 * Tells a listener of each request that a server on `node:http` has finished with.
 */
import type { IncomingMessage, ServerResponse } from "node:http"
import * as Context from "effect/Context"
import { clip } from "../schema/json.ts"
import type { RequestNotes } from "./exchange.ts"

/** It holds no header, query or body, since any of them may hold a credential. */
export interface LoggedRequest extends Readonly<RequestNotes> {
  /** When it came, as an ISO timestamp. */
  readonly time: string
  readonly remoteAddress: string | undefined
  readonly method: string
  /** As the caller wrote it. */
  readonly path: string
  /** Absent if the connection closed before any reply. */
  readonly status: number | undefined
  readonly millis: number
  /** Set if the connection closed before the end of the reply. */
  readonly cutOff?: true
}

/** Read when a server starts to listen. */
export const RequestLog = Context.Reference<((request: LoggedRequest) => void) | undefined>(
  "effect-troupe/RequestLog",
  {
    defaultValue: () => undefined
  }
)

/** A target may be a whole URL, with a password before its host. */
const pathOf = (target: string): string => clip(target.replace(/[?#].*/s, "").replace(/^[^/]*\/\/[^/]*/, ""), 300)

/** Calls `log` when the response closes, which for a stream is at its end. The handler fills in the notes meanwhile. */
export const logOnClose = (
  request: IncomingMessage,
  response: ServerResponse,
  log: (request: LoggedRequest) => void
): RequestNotes => {
  const [time, since] = [new Date().toISOString(), performance.now()]
  const { method = "GET", socket, url = "/" } = request
  const { remoteAddress } = socket
  const notes: RequestNotes = {}
  response.on("close", () =>
    log({
      time,
      remoteAddress,
      method,
      path: pathOf(url),
      status: response.headersSent ? response.statusCode : undefined,
      millis: Math.round(performance.now() - since),
      ...notes,
      ...(!response.writableFinished && { cutOff: true })
    })
  )
  return notes
}
