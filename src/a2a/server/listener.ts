/**
 * The sockets of a server.
 */
import { createServer, type RequestListener, type Server } from "node:http"
import { createServer as createSecureServer } from "node:https"
import type { Socket } from "node:net"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type { Handler } from "./exchange.ts"
import { exchange } from "./nodeExchange.ts"
import { bind, type Fault, portOf, unbind } from "./port.ts"

type Pem = string | Buffer

/** A server's identity, in PEM. */
export interface Tls {
  /** The private key of `cert`. */
  readonly key: Pem
  /** The server's certificate. */
  readonly cert: Pem
  /** The authorities that complete the certificate's chain. Clients are not asked for certificates. */
  readonly ca?: Pem | Array<Pem> | undefined
}

/** In milliseconds. */
interface Timeouts {
  /** How long a client has for its TLS handshake, and then for its headers. */
  readonly requestTimeout: number
  /** How long a client may read nothing of a reply before its socket is closed. */
  readonly stallTimeout: number
}

interface Listener {
  readonly port: number
  /** Requests wait until this has run. */
  readonly serve: (handle: Handler) => Effect.Effect<void>
  /** Gives unfinished replies a moment, then closes every socket and frees the port. */
  readonly close: Effect.Effect<void>
}

/** Longer than the minute for which proxies keep an idle connection, so it is they that close it. */
const keepAliveTimeout = 65_000
const flushTimeout = 1000

/** Node reads 0 as no limit, and its timers stop short of 2³¹. */
const toNodeTimeout = (millis: number): number => Math.min(Math.max(1, Math.ceil(millis)), 2 ** 30)

const create = (tls: Tls | undefined, { requestTimeout }: Timeouts, onRequest: RequestListener): Server => {
  const timeout = toNodeTimeout(requestTimeout)
  const options = {
    keepAliveTimeout,
    keepAlive: true,
    keepAliveInitialDelay: 30_000,
    headersTimeout: timeout,
    // The handler answers a late body itself. This ends one that goes on after it was refused.
    requestTimeout: toNodeTimeout(3 * timeout),
    connectionsCheckingInterval: Math.min(timeout, 1000)
  }
  if (tls === undefined) return createServer(options, onRequest)
  const { ca, cert, key } = tls
  if (!key || !cert) throw new TypeError("tls needs both a key and a cert")
  return createSecureServer({ ...options, ca, cert, key, handshakeTimeout: timeout }, onRequest)
}

type Servers = readonly [Server, ...Array<Server>]

/** Clients resolve `localhost` to either loopback address, so it takes both where the machine has both. */
const bindLocalhost = (port: number, make: () => Server): Effect.Effect<Servers, Fault> =>
  Effect.flatMap(bind("127.0.0.1", port, make), (v4) =>
    bind("::1", portOf(v4), make).pipe(
      Effect.map((v6): Servers => [v4, v6]),
      Effect.catchTag("CannotListen", () => Effect.succeed<Servers>([v4])),
      Effect.onError(() => unbind(v4))
    )
  ).pipe(Effect.retry({ times: port === 0 ? 5 : 0 }))

export const listen = Effect.fnUntraced(function* (
  host: string,
  port: number,
  tls: Tls | undefined,
  timeouts: Timeouts
): Effect.fn.Return<Listener, Fault> {
  const fork = Effect.runForkWith(yield* Effect.context())
  const handler = Deferred.makeUnsafe<Handler>()
  const quiet = Latch.makeUnsafe(true)
  let open = 0

  const onRequest: RequestListener = (request, response) => {
    open++
    quiet.closeUnsafe()
    const fiber = fork(
      Effect.flatMap(Deferred.await(handler), (handle) => exchange(handle, request, response, timeouts.stallTimeout))
    )
    response.on("close", () => {
      fiber.interruptUnsafe()
      if (--open === 0) quiet.openUnsafe()
    })
  }

  // `closeAllConnections` does not know of a socket that is still in its TLS handshake.
  const sockets = new Set<Socket>()
  const make = (): Server =>
    create(tls, timeouts, onRequest).on("connection", (socket) => {
      sockets.add(socket.on("close", () => sockets.delete(socket)))
    })

  const servers: Servers =
    host.toLowerCase() === "localhost" ? yield* bindLocalhost(port, make) : [yield* bind(host, port, make)]
  const close = Effect.andThen(
    Effect.timeoutOption(quiet.await, flushTimeout),
    Effect.forEach(servers, (server) => unbind(server, sockets), { concurrency: "unbounded", discard: true })
  )
  return {
    port: portOf(servers[0]),
    serve: (handle) => Effect.asVoid(Deferred.succeed(handler, handle)),
    close: yield* Effect.cached(Effect.uninterruptible(close))
  }
})
