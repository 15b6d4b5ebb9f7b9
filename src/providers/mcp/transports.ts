/**
 * Opens a connection to an MCP server: one in a child process, or one behind Streamable HTTP. It wraps Effect's
 * transports to add progress, older protocol versions and the renewal of expired sessions.
 */
import * as McpClient from "effect/ai/McpClient"
import { McpClientError, ProtocolError, TransportError } from "effect/ai/McpClientError"
import * as McpProtocol from "effect/ai/McpProtocol"
import type * as McpSchema from "effect/ai/McpSchema"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Sse from "effect/encoding/Sse"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import * as HttpClient from "effect/http/HttpClient"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import * as ChildProcess from "effect/process/ChildProcess"
import * as Spawner from "effect/process/ChildProcessSpawner"
import * as Record from "effect/Record"
import * as Redacted from "effect/Redacted"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import * as Stream from "effect/Stream"
import type { HttpTarget, StdioTarget } from "./options.ts"
import { type Framing, makeProgressRouter } from "./progress.ts"

export interface Connection {
  readonly transport: McpClient.Transport
  /** What to add to the detail of a failure. */
  readonly failureDetail: Effect.Effect<string>
  /** Stops a server that never became ready, without the wait that an orderly close allows it. */
  readonly kill: Effect.Effect<void>
}

const protocol = McpProtocol.v2025_11_25

const olderVersions = new Set(["2025-06-18", "2025-03-26", "2024-11-05"])

/**
 * Effect's client takes only the revision that it offered, while a server may answer with an older one.
 * Their tool lists and results are subsets of ours, so the client is told that the server agreed.
 */
const acceptOlderVersions = (
  transport: McpClient.Transport,
  onOlder?: (version: string) => void
): McpClient.Transport => ({
  ...transport,
  request: (message, tool) =>
    Effect.map(transport.request(message, tool), (response) => {
      if (message.method !== "initialize" || "error" in response) return response
      const { result } = response
      if (!Predicate.isObject(result) || !Predicate.isString(result.protocolVersion)) return response
      if (!olderVersions.has(result.protocolVersion)) return response
      onOlder?.(result.protocolVersion)
      return {
        jsonrpc: response.jsonrpc,
        id: message.id,
        result: { ...result, protocolVersion: protocol.protocolVersion }
      }
    })
})

const reveal = (values: Readonly<Record<string, string | Redacted.Redacted>> = {}): Record<string, string> =>
  Record.map(values, (value) => (Redacted.isRedacted(value) ? Redacted.value(value) : value))

/** The only environment variables that a child process inherits. */
const inherited =
  process.platform === "win32"
    ? "APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATH PATHEXT PROGRAMFILES SYSTEMDRIVE SYSTEMROOT TEMP USERNAME USERPROFILE"
    : "HOME LANG LOGNAME PATH SHELL TERM TMPDIR USER"

/** How much of the end of a child's stderr is kept for error messages. */
const keptCharacters = 2000
const stop = { forceKillAfter: 1000 }

// Loaded on first use, so that a program which only connects over HTTP does not wait for them.
const platform = Layer.unwrap(
  Effect.map(
    Effect.promise(() =>
      Promise.all([
        import("@effect/platform-node-shared/NodeChildProcessSpawner"),
        import("@effect/platform-node-shared/NodeFileSystem"),
        import("@effect/platform-node-shared/NodePath")
      ])
    ),
    ([spawner, fileSystem, path]) => Layer.provide(spawner.layer, [fileSystem.layer, path.layer])
  )
)

const lines: Framing = (onMessage) => {
  let rest = ""
  return (text) => {
    const pieces = text.split("\n")
    pieces[0] = rest + pieces[0]
    rest = pieces.pop() ?? ""
    for (const line of pieces) onMessage(line)
  }
}

/** Starts a server as a child process, which ends when the scope closes. */
export const openStdio = Effect.fnUntraced(function* (
  target: StdioTarget
): Effect.fn.Return<Connection, McpClientError, Scope.Scope> {
  const env = {
    ...Object.fromEntries(inherited.split(" ").map((name) => [name, process.env[name]])),
    ...reveal(target.env)
  }
  const command = ChildProcess.make(target.command, target.args ?? [], { ...stop, cwd: target.cwd, env })
  const spawner = yield* Effect.provide(Spawner.ChildProcessSpawner, platform)
  const child = yield* Effect.mapError(spawner.spawn(command), ({ cause, reason }) => {
    // The error's own message holds the arguments, which may be secret.
    const description = `it could not be started: ${reason._tag}`
    return new McpClientError({ reason: new TransportError({ description, cause: reason.cause ?? cause }) })
  })

  let stderr = ""
  const reader = yield* Stream.decodeText(child.stderr).pipe(
    Stream.runForEach((text) => Effect.sync(() => (stderr = (stderr + text).slice(-keptCharacters)))),
    Effect.ignore,
    Effect.forkScoped
  )
  // The transport would discard stderr, so it is handed the running child without it.
  const progress = makeProgressRouter()
  const handle = Spawner.makeHandle({ ...child, stdout: progress.tap(child.stdout, lines), stderr: Stream.empty })
  const transport = yield* McpClient.stdio({ command, protocol }).pipe(
    Effect.provideService(
      Spawner.ChildProcessSpawner,
      Spawner.make(() => Effect.succeed(handle))
    )
  )
  return {
    transport: progress.withProgress(acceptOlderVersions(transport)),
    failureDetail: Effect.map(Effect.timeoutOption(Fiber.await(reader), 200), () =>
      stderr.trim() === "" ? "" : `; its stderr ends with ${JSON.stringify(stderr.trim())}`
    ),
    kill: Effect.ignore(child.kill(stop))
  }
})

const OnAccepted = Context.Reference<() => void>("effect-troupe/Mcp/OnAccepted", { defaultValue: () => () => {} })

/**
 * Notes that the server accepted the current request. The server may then have acted, so the request is never sent
 * again.
 */
const markAccepted: Effect.Effect<void> = Effect.flatMap(OnAccepted, (note) => Effect.sync(note))

const hasExpired = ({ reason }: McpClientError): boolean =>
  reason._tag === "ClosedError" && reason.sessionExpired === true

/**
 * A server may end an HTTP session at any time, and Effect's transport then only fails. This starts a new session and
 * sends the refused request once more. Calls that are running in the old session may still finish.
 */
const renewExpiredSessions = Effect.fnUntraced(function* (
  open: Effect.Effect<McpClient.Transport, McpClientError, Scope.Scope>
): Effect.fn.Return<McpClient.Transport, McpClientError, Scope.Scope> {
  const outer = yield* Effect.scope
  const lock = yield* Semaphore.make(1)
  let current = yield* open
  let initializeRequest: McpSchema.JsonRpcRequest | undefined

  const start = Effect.fnUntraced(function* (initialize: McpSchema.JsonRpcRequest) {
    const fresh = yield* open
    const response = yield* fresh.request(initialize)
    if ("error" in response) {
      const { code, message: description } = response.error
      return yield* new McpClientError({ reason: new ProtocolError({ code, description }) })
    }
    yield* fresh.notify({ jsonrpc: "2.0", method: "notifications/initialized" })
    return fresh
  })

  const renew = Effect.fnUntraced(function* (stale: McpClient.Transport) {
    if (current !== stale || initializeRequest === undefined) return current
    const scope = yield* Scope.fork(outer)
    return (current = yield* start(initializeRequest).pipe(
      Scope.provide(scope),
      Effect.onError((cause) => Scope.close(scope, Exit.failCause(cause)))
    ))
  }, lock.withPermits(1))

  return {
    ...current,
    notify: (message) => Effect.suspend(() => current.notify(message)),
    request: (message, tool) =>
      Effect.suspend(() => {
        if (message.method === "initialize") initializeRequest = message
        const session = current
        let isAccepted = false
        return session.request(message, tool).pipe(
          Effect.provideService(OnAccepted, () => void (isAccepted = true)),
          Effect.catchIf(
            (error) => hasExpired(error) && !isAccepted,
            () => Effect.flatMap(renew(session), (fresh) => fresh.request(message, tool))
          )
        )
      })
  }
})

const events: Framing = (onMessage) => {
  const parser = Sse.makeParser((event) => {
    if (event._tag === "Event") onMessage(event.data)
  })
  return (text) => void parser.feed(text)
}

/** Connects to a server over Streamable HTTP. The session ends when the scope closes. */
export const openHttp = Effect.fnUntraced(function* (
  target: HttpTarget
): Effect.fn.Return<Connection, McpClientError, Scope.Scope> {
  const progress = makeProgressRouter()
  const tapped = (response: HttpClientResponse): HttpClientResponse =>
    /^text\/event-stream/i.test(response.headers["content-type"] ?? "")
      ? Object.create(response, { stream: { get: () => progress.tap(response.stream, events) } })
      : response

  let version: string = protocol.protocolVersion
  const client = (yield* Effect.provide(HttpClient.HttpClient, FetchHttpClient.layer)).pipe(
    HttpClient.mapRequest((request) =>
      // Added here, and not in the transport, because the version is known only after the first answer.
      HttpClientRequest.setHeader(request, "mcp-protocol-version", version)
    ),
    HttpClient.tap(({ status }) => (status < 300 ? markAccepted : Effect.void)),
    HttpClient.transformResponse((response) =>
      response.pipe(
        Effect.map(tapped),
        // A redirect would take the headers to another origin, and a span would record them.
        Effect.provideService(FetchHttpClient.RequestInit, { redirect: "manual" }),
        Effect.provideService(HttpClient.TracerDisabledWhen, () => true)
      )
    )
  )
  const session = McpClient.http({ url: target.url, headers: reveal(target.headers), protocol }).pipe(
    Effect.provideService(HttpClient.HttpClient, client),
    Effect.map((transport) => acceptOlderVersions(transport, (older) => (version = older)))
  )
  return {
    transport: progress.withProgress(yield* renewExpiredSessions(session)),
    failureDetail: Effect.succeed(""),
    kill: Effect.void
  }
})
