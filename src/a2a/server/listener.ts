/**
 * The sockets of a server.
 */
import { createServer, type RequestListener, type Server } from "node:http"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Predicate from "effect/Predicate"
import { AddressInUse, CannotListen } from "../../call/ConnectError.ts"
import { describeThrown } from "../../call/ToolError.ts"
import type { Handler } from "./exchange.ts"
import { exchange } from "./nodeExchange.ts"

type Fault = AddressInUse | CannotListen

export interface Listener {
  readonly port: number
  /** Requests wait until this has run. */
  readonly serve: (handle: Handler) => Effect.Effect<void>
  /** Gives unfinished replies a moment, then closes every socket and frees the port. */
  readonly close: Effect.Effect<void>
}

/** Longer than the minute for which proxies keep an idle connection, so it is they that close it. */
const keepAliveTimeout = 65_000
const flushTimeout = 1000

const toFault = (thrown: unknown): Fault =>
  Predicate.hasProperty(thrown, "code") && thrown.code === "EADDRINUSE"
    ? new AddressInUse()
    : new CannotListen({ detail: describeThrown(thrown) })

const bind = (host: string, port: number, onRequest: RequestListener): Effect.Effect<Server, Fault> =>
  Effect.callback((resume) => {
    const server = createServer({ keepAliveTimeout, keepAlive: true, keepAliveInitialDelay: 30_000 }, onRequest)
    // It stays attached, so that a later failure to accept one connection does not end the process.
    server.on("error", (error) => resume(Effect.fail(toFault(error))))
    try {
      server.listen({ host, port }, () => resume(Effect.succeed(server)))
    } catch (thrown) {
      resume(Effect.fail(toFault(thrown)))
    }
  })

const unbind = (server: Server): Effect.Effect<void> =>
  Effect.callback((resume) => {
    server.close(() => resume(Effect.void))
    server.closeAllConnections()
  })

const portOf = (server: Server): number => {
  const address = server.address()
  return typeof address === "object" && address !== null ? address.port : 0
}

type Servers = readonly [Server, ...Array<Server>]

/** Clients resolve `localhost` to either loopback address, so it takes both where the machine has both. */
const bindLocalhost = (port: number, onRequest: RequestListener): Effect.Effect<Servers, Fault> =>
  Effect.flatMap(bind("127.0.0.1", port, onRequest), (v4) =>
    bind("::1", portOf(v4), onRequest).pipe(
      Effect.map((v6): Servers => [v4, v6]),
      Effect.catchTag("CannotListen", () => Effect.succeed<Servers>([v4])),
      Effect.onError(() => unbind(v4))
    )
  ).pipe(Effect.retry({ times: port === 0 ? 5 : 0 }))

export const listen = Effect.fnUntraced(function* (
  host: string,
  port: number,
  stallTimeout: number
): Effect.fn.Return<Listener, Fault> {
  const fork = Effect.runForkWith(yield* Effect.context())
  const handler = Deferred.makeUnsafe<Handler>()
  const quiet = Latch.makeUnsafe(true)
  let open = 0

  const onRequest: RequestListener = (request, response) => {
    open++
    quiet.closeUnsafe()
    const fiber = fork(
      Effect.flatMap(Deferred.await(handler), (handle) => exchange(handle, request, response, stallTimeout))
    )
    response.on("close", () => {
      fiber.interruptUnsafe()
      if (--open === 0) quiet.openUnsafe()
    })
  }

  const servers: Servers =
    host.toLowerCase() === "localhost" ? yield* bindLocalhost(port, onRequest) : [yield* bind(host, port, onRequest)]
  const close = Effect.andThen(
    Effect.timeoutOption(quiet.await, flushTimeout),
    Effect.forEach(servers, unbind, { concurrency: "unbounded", discard: true })
  )
  return {
    port: portOf(servers[0]),
    serve: (handle) => Effect.asVoid(Deferred.succeed(handler, handle)),
    close: yield* Effect.cached(Effect.uninterruptible(close))
  }
})
