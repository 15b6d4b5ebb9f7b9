/**
 * One request and its reply over `node:http`.
 */
import type { IncomingMessage, ServerResponse } from "node:http"
import * as Effect from "effect/Effect"
import type { EventBody, Handler } from "./exchange.ts"

// The rest of a body that is too large is read and dropped: closing on a client that is still writing hides the reply.
const readText = (request: IncomingMessage, maxBytes: number): Effect.Effect<string | undefined> =>
  Effect.callback((resume) => {
    if (Number(request.headers["content-length"]) > maxBytes) return resume(Effect.undefined)
    const chunks: Array<Buffer> = []
    let bytes = 0
    request.on("data", (chunk: Buffer) => {
      bytes += chunk.length
      if (bytes <= maxBytes) return void chunks.push(chunk)
      chunks.length = 0
      resume(Effect.undefined)
    })
    request.on("end", () => resume(Effect.succeed(Buffer.concat(chunks.splice(0)).toString())))
  })

/** A reader that takes none of what is left for `stallTimeout` loses its socket. */
const finish = (response: ServerResponse, text: string, stallTimeout: number): void => {
  response.end(text)
  if (response.writableLength > 0 && stallTimeout < 2 ** 31) response.setTimeout(stallTimeout)
}

const pump = Effect.fnUntraced(function* (response: ServerResponse, body: EventBody, stallTimeout: number) {
  for (;;) {
    const { events, isLast } = yield* body.source.take
    if (isLast) return finish(response, events.length === 0 ? "" : body.render(events), stallTimeout)
    if (response.write(body.render(events))) continue
    yield* Effect.timeoutOrElse(
      Effect.callback<void>((resume) => {
        if (response.writableNeedDrain) response.once("drain", () => resume(Effect.void))
        else resume(Effect.void)
      }),
      { duration: stallTimeout, orElse: () => Effect.interrupt }
    )
  }
})

/** Interrupt it when the response closes. If it fails, the socket is destroyed. */
export const exchange = (
  handle: Handler,
  request: IncomingMessage,
  response: ServerResponse,
  stallTimeout: number
): Effect.Effect<void> =>
  handle({
    method: request.method ?? "GET",
    url: request.url ?? "/",
    headers: request.headers,
    remoteAddress: request.socket.remoteAddress,
    isSecure: "encrypted" in request.socket,
    text: (maxBytes) => readText(request, maxBytes)
  }).pipe(
    Effect.flatMap(({ body, headers, status }) => {
      if (typeof body === "string") {
        response.writeHead(status, body === "" ? headers : { ...headers, "content-length": Buffer.byteLength(body) })
        finish(response, body, stallTimeout)
        return Effect.void
      }
      response.writeHead(status, headers)
      return Effect.ensuring(
        pump(response, body, stallTimeout),
        Effect.sync(() => body.source.close())
      )
    }),
    Effect.onError(() => Effect.sync(() => response.destroy()))
  )
