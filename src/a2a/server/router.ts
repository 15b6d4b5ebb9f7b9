/**
 * Serves an agent from an `effect/http` router. It is imported on first use, so that other servers do not load
 * `effect/http`.
 */
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Handler } from "../../http/exchange.ts"
import { cardPaths, readinessPath } from "./handler.ts"

// The router reads a single colon as the start of a parameter.
const restPaths = ["/message::send", "/message::stream", "/tasks/*", "/extendedAgentCard"]

const readText = (request: HttpServerRequest, maxBytes: number): Effect.Effect<string | undefined> =>
  Effect.suspend(() => {
    const chunks: Array<Uint8Array> = []
    let bytes = 0
    const read = Stream.runForEachWhile(request.stream, (chunk) =>
      Effect.sync(() => {
        chunks.push(chunk)
        bytes += chunk.length
        return bytes <= maxBytes
      })
    )
    // A body that broke off is passed on as far as it came, and so is refused as invalid JSON.
    return Effect.map(Effect.ignore(read), () => (bytes > maxBytes ? undefined : Buffer.concat(chunks).toString()))
  })

const respond = Effect.fnUntraced(function* (
  handle: Handler,
  request: HttpServerRequest
): Effect.fn.Return<HttpServerResponse.HttpServerResponse, never, Scope.Scope> {
  const { body, headers, status } = yield* handle({
    method: request.method,
    url: request.url,
    headers: request.headers,
    remoteAddress: Option.getOrUndefined(request.remoteAddress),
    text: (maxBytes) => readText(request, maxBytes)
  })
  const options = { status, headers, contentType: headers["content-type"] }
  if (body === "") return HttpServerResponse.empty(options)
  if (typeof body === "string") return HttpServerResponse.text(body, options)

  yield* Effect.addFinalizer(() => Effect.sync(() => body.source.close()))
  const events = Stream.fromEffectRepeat(body.source.take).pipe(
    Stream.takeUntil(({ isLast }) => isLast),
    Stream.map((batch) => body.render(batch.events)),
    Stream.encodeText
  )
  return HttpServerResponse.stream(events, options)
})

export const addRoutes = Effect.fnUntraced(function* (
  handle: Handler,
  path: string
): Effect.fn.Return<void, never, HttpRouter.HttpRouter> {
  const router = yield* HttpRouter.HttpRouter
  const route = (request: HttpServerRequest): ReturnType<typeof respond> => respond(handle, request)
  yield* router.add("POST", `/${path.slice(1)}`, route)
  const add = (method: "GET" | "*", below: string): Effect.Effect<void> =>
    router.add(method, `/${(path + below).slice(1)}`, route)
  for (const below of [...cardPaths, readinessPath]) yield* add("GET", below)
  for (const below of restPaths) yield* Effect.andThen(add("*", below), add("*", `/v1${below}`))
})
