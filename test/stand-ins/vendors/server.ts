import { EventEmitter, once } from "node:events"
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
import { text } from "node:stream/consumers"
import { setImmediate } from "node:timers/promises"
import { onTestFinished } from "vitest"
import { isTooLong } from "../failures.ts"
import { type Json, objectOf, parseJson } from "../json.ts"
import type { Answer } from "../script.ts"

export type Frame = string | Uint8Array

/** An API that the library reaches only through a provider package of the AI SDK. */
export interface Vendor {
  readonly route: RegExp
  readonly contentType: string
  readonly isAuthorized: (headers: IncomingHttpHeaders) => boolean
  /** The status and message for a wrong key. */
  readonly badKey: Failure
  /** Its words for a request that does not fit the window. */
  readonly overflow: string
  readonly errorBody: (failure: Failure) => Json
  /** Why the API refuses a request. */
  readonly fault: (body: Json, path: string) => string | undefined
  readonly render: (body: Json, answer: Answer) => { events: Array<Frame>; closing: Array<Frame>; error: Frame }
}

export interface Failure {
  readonly status: number
  readonly message: string
  readonly headers?: Record<string, string>
  /** Only Gemini has these. */
  readonly details?: ReadonlyArray<Json>
}

/** An answer, an HTTP error, or the frames of a stream as they are. */
export type VendorReply = Answer | Failure | { readonly frames: ReadonlyArray<Frame> }

export const dummyKey = "stand-in-key"

export const sse = (data: Json): string => `data: ${JSON.stringify(data)}\n\n`

/** Serves one vendor's API from a script, on a free loopback port, until the test ends. */
export const serveVendor = async (
  vendor: Vendor,
  script: ReadonlyArray<VendorReply> | ((body: Json) => VendorReply),
  window?: number
) => {
  let played = 0
  const play = typeof script === "function" ? script : () => script[played++]
  const requests: Array<{ body: Json; headers: IncomingHttpHeaders; hungUp: Promise<boolean> }> = []
  const rejections: Array<string> = []
  const arrivals = new EventEmitter()

  const serve = async (request: IncomingMessage, response: ServerResponse) => {
    const fail = (failure: Failure) =>
      response
        .writeHead(failure.status, { "content-type": "application/json", ...failure.headers })
        .end(JSON.stringify(vendor.errorBody(failure)))
    const hungUp = once(response, "close").then(() => !response.writableEnded)
    const body = objectOf(parseJson(await text(request)))
    const path = decodeURIComponent(request.url ?? "")
    requests.push({ body, headers: request.headers, hungUp })
    arrivals.emit("request")
    if (!vendor.isAuthorized(request.headers)) return fail(vendor.badKey)
    const overflow = isTooLong(body, window) ? vendor.overflow : undefined
    const fault = vendor.route.test(path) ? (vendor.fault(body, path) ?? overflow) : `There is no route ${path}`
    const reply = fault === undefined ? play(body) : undefined
    if (reply === undefined) {
      const message = fault ?? "The script has no reply left"
      rejections.push(message)
      return fail({ status: 400, message })
    }
    if ("status" in reply) return fail(reply)

    const cut = "frames" in reply ? undefined : reply.cut
    const framesOf = (answer: Answer) => {
      const { closing, error, events } = vendor.render(body, answer)
      return [...events, ...(cut === undefined ? closing : cut === "error" ? [error] : [])]
    }
    response.writeHead(200, { "content-type": vendor.contentType })
    for (const frame of "frames" in reply ? reply.frames : framesOf(reply)) {
      response.write(frame)
      await setImmediate()
    }
    if (cut === "reset") return response.socket?.destroySoon()
    return cut === "stall" ? undefined : response.end()
  }

  const server = createServer((request, response) => {
    serve(request, response).catch((error: Error) => response.destroy(error))
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  onTestFinished(async () => {
    server.close().closeAllConnections()
    await once(server, "close")
  })
  const received = async (): Promise<(typeof requests)[number]> =>
    requests[0] ?? once(arrivals, "request").then(received)
  const sent = (index = -1) => JSON.stringify(requests.at(index)?.body)
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, requests, rejections, received, sent }
}
