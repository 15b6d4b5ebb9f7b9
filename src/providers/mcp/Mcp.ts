/**
 * The Model Context Protocol in both directions: a server's tools as a module, and a toolbox as a server.
 * The client and the server are each loaded on first use.
 */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { ConnectError } from "../../errors/ConnectError.ts"
import type { Module } from "../../tool/definition.ts"
import type { Toolbox } from "../../tool/Toolbox.ts"
import type { ConnectOptions, HttpServer, ModuleOptions, SdkClient, ServeHttpOptions, ServeOptions } from "./options.ts"

export type { ConnectOptions, HttpServer, ServeHttpOptions, ServeOptions } from "./options.ts"

/**
 * Starts or dials an MCP server and gives its tools as a module, with the ids `<id>_<tool name>`. Each run starts with
 * the server's current list. A call reports the server's progress, and interrupting it cancels it there. A child that
 * has died or a session that was lost is replaced. Closing the scope ends the session and the child process.
 */
export const connect = (id: string, options: ConnectOptions): Effect.Effect<Module, ConnectError, Scope.Scope> =>
  Effect.flatMap(
    Effect.promise(() => import("./client.ts")),
    (client) => client.connect(id, options)
  )

/**
 * Like `connect`, for a connected `Client` of the official SDK, version 1 or 2, which brings OAuth and other
 * transports. The client stays yours to reconnect and to close.
 */
export const fromClient = (
  id: string,
  client: SdkClient,
  options: ModuleOptions = {}
): Effect.Effect<Module, ConnectError> =>
  Effect.flatMap(
    Effect.promise(() => import("./sdkClient.ts")),
    (sdk) => sdk.fromClient(id, client, options)
  )

/**
 * Serves a toolbox on this process's stdin and stdout, until stdin ends. Calls in flight then get a second to finish.
 * While it runs, whatever else is written to `process.stdout` goes to stderr.
 */
export const serveStdio = (toolbox: Toolbox, options: ServeOptions): Effect.Effect<void> =>
  Effect.flatMap(
    Effect.promise(() => import("./server.ts")),
    (server) => server.serveStdio(toolbox, options)
  )

/**
 * Serves a toolbox over Streamable HTTP until the scope closes. It refuses web pages. Without `authenticate`,
 * any program that reaches the port can call the tools.
 */
export const serveHttp = (
  toolbox: Toolbox,
  options: ServeHttpOptions
): Effect.Effect<HttpServer, ConnectError, Scope.Scope> =>
  Effect.flatMap(
    Effect.promise(() => import("./server.ts")),
    (server) => server.serveHttp(toolbox, options)
  )
