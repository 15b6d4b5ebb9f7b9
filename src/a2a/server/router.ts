/**
 * Serves an agent from an `effect/http` router. It is imported on first use, so that other servers do not load
 * `effect/http`.
 */
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { Handler } from "../../http/exchange.ts"
import { respond } from "../../http/router.ts"
import { cardPaths, readinessPath } from "./handler.ts"

// The router reads a single colon as the start of a parameter.
const restPaths = ["/message::send", "/message::stream", "/tasks/*", "/extendedAgentCard"]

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
