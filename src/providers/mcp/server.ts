/**
 * Serves a toolbox as an MCP server, on stdio or on Streamable HTTP.
 */
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http"
import { pipeline } from "node:stream/promises"
import * as NodeStdio from "@effect/platform-node-shared/NodeStdio"
import * as McpProtocol from "effect/ai/McpProtocol"
import * as McpSchema from "effect/ai/McpSchema"
import * as McpServer from "effect/ai/McpServer"
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as HttpEffect from "effect/http/HttpEffect"
import * as HttpRouter from "effect/http/HttpRouter"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Sink from "effect/Sink"
import * as Stdio from "effect/Stdio"
import * as Stream from "effect/Stream"
import type { AgentEvent } from "../../call/AgentEvent.ts"
import * as Call from "../../call/Call.ts"
import { ConnectError } from "../../errors/ConnectError.ts"
import { bearerToken, identifyBy, Principal } from "../../http/authenticate.ts"
import { bind, portOf, toBound, toDialled, unbind } from "../../http/port.ts"
import type { Toolbox } from "../../tool/Toolbox.ts"
import { type Hooks, makeApprovals } from "./approvals.ts"
import type { HttpServer, ServeHttpOptions, ServeOptions } from "./options.ts"
import { toEntry, toFailure, toResult } from "./served.ts"

const protocols = [
  McpProtocol.v2025_11_25,
  McpProtocol.v2025_06_18,
  McpProtocol.v2025_03_26,
  McpProtocol.v2024_11_05,
  McpProtocol.v2026_07_28
] as const

const wantsProgress = Schema.is(Schema.Struct({ progressToken: McpSchema.ProgressToken }))

/** Sends each `Progress` event as a notification. MCP needs a number that grows, so that is the count of reports. */
const forwardProgress = (server: McpServer.McpServer["Service"], progressToken: McpSchema.ProgressToken) => {
  let progress = 0
  return (event: AgentEvent): Effect.Effect<void> =>
    event._tag === "Progress"
      ? server.notifications["notifications/progress"]({ progressToken, progress: ++progress, message: event.text })
      : Effect.void
}

/**
 * Registers the toolbox's tools. A call to any name goes to the toolbox, listed or not, so that the toolbox alone
 * decides what runs.
 */
const registrations = (toolbox: Toolbox): Layer.Layer<never, never, McpServer.McpServer> =>
  Layer.effectDiscard(
    Effect.gen(function* () {
      const server = yield* McpServer.McpServer
      const withApprovals = yield* makeApprovals
      const tools = toolbox.tools.map((definition) => toEntry(definition, toolbox.toolOf?.(definition.name)))
      const call = Effect.fnUntraced(function* (name: string, input: unknown) {
        const asked = (yield* McpSchema.McpRequestContext).requestMetadata
        const onEvent = wantsProgress(asked) ? forwardProgress(server, asked.progressToken) : undefined
        const work = (hooks: Hooks): Effect.Effect<McpSchema.CallToolResult> =>
          toolbox.callParts(name, input).pipe(
            Call.within(hooks),
            Effect.match({
              onSuccess: (parts) => toResult(parts, toolbox.toolOf?.(name)),
              onFailure: ({ message }) => toFailure(message)
            })
          )
        return yield* withApprovals({ name, input, onEvent, work })
      })
      yield* server.addToolSource({ list: Effect.succeed(tools), call })
    })
  )

/** How long calls in flight may go on after stdin has ended, in milliseconds. */
const drainTimeout = 1000

/**
 * Redirects `process.stdout` to stderr until the scope closes, and gives a sink for the real stdout. One stray
 * `console.log` would corrupt the protocol.
 */
const claimStdout = Effect.gen(function* () {
  const { stderr, stdout } = process
  const write = stdout.write.bind(stdout)
  // A client that has gone breaks the pipe. The end of stdin follows, and stops the server.
  const ignore = (): void => {}
  yield* Effect.acquireRelease(
    Effect.sync(() => (stdout.on("error", ignore).write = stderr.write.bind(stderr))),
    () => Effect.sync(() => (stdout.off("error", ignore).write = write))
  )
  return Sink.forEach((chunk: string | Uint8Array) =>
    Effect.callback<void>((resume) => void write(chunk, () => resume(Effect.void)))
  )
})

export const serveStdio = (toolbox: Toolbox, { name, version }: ServeOptions): Effect.Effect<void> =>
  Effect.gen(function* () {
    const node = yield* Effect.provide(Stdio.Stdio, NodeStdio.layer)
    const stdout = yield* claimStdout
    const ended = yield* Latch.make()
    const stdio = Stdio.make({ ...node, stdin: Stream.onEnd(node.stdin, ended.open), stdout: () => stdout })
    // The server stops by interrupting the fiber that built it, so it gets one of its own.
    const server = yield* McpServer.layerStdio({
      name,
      version,
      protocols,
      registrations: registrations(toolbox)
    }).pipe(Layer.fresh, Layer.launch, Effect.provideService(Stdio.Stdio, stdio), Effect.orDie, Effect.forkScoped)
    yield* Fiber.join(server).pipe(
      Effect.catchCause((cause) => (Cause.hasInterruptsOnly(cause) ? Effect.void : Effect.failCause(cause))),
      Effect.raceFirst(Effect.andThen(ended.await, Effect.sleep(drainTimeout)))
    )
  }).pipe(Effect.scoped)

const path = "/mcp"
const maxBodyBytes = 16 * 1024 * 1024

/** How long `authenticate` may take, in milliseconds. */
const authenticateTimeout = 30_000

type Handler = (request: Request, context?: Context.Context<never>) => Promise<Response>

/** Gives the way to answer a request from its headers alone, or else a refusal. */
type Gate = (request: IncomingMessage) => Promise<Handler | Response>

const refusal = (status: number, message: string, headers = {}): Response =>
  Response.json({ jsonrpc: "2.0", id: null, error: { code: -32600, message } }, { status, headers })

/** Lets in only the callers that `authenticate` names, and each only to the sessions that it began. */
const makeGate = Effect.fnUntraced(function* (
  authenticate: ServeHttpOptions["authenticate"],
  handle: Handler
): Effect.fn.Return<Gate> {
  if (authenticate === undefined) return () => Promise.resolve(handle)
  if (typeof authenticate !== "function") throw new TypeError("authenticate must be a function")
  const owners = new Map<string, string>()
  const handleFor =
    (principal: string): Handler =>
    async (request) => {
      const session = request.headers.get("mcp-session-id")
      if (session !== null && owners.get(session) !== principal) return refusal(404, "Session not found")
      const reply = await handle(request, Context.make(Principal, principal))
      const begun = reply.headers.get("mcp-session-id")
      if (session === null && begun !== null) owners.set(begun, principal)
      if (session !== null && request.method === "DELETE" && reply.ok) owners.delete(session)
      return reply
    }
  const unauthenticated = (): Response =>
    refusal(401, "This server needs a valid bearer token in the Authorization header", { "www-authenticate": "Bearer" })
  const run = Effect.runPromiseWith(yield* Effect.context<never>())
  return ({ headers, socket: { remoteAddress } }) =>
    identifyBy(
      authenticate,
      { headers, remoteAddress },
      bearerToken(headers.authorization),
      headers.authorization
    ).pipe(
      Effect.map((principal) => (principal === undefined ? unauthenticated() : handleFor(principal))),
      Effect.timeoutOrElse({
        duration: authenticateTimeout,
        orElse: () => Effect.succeed(refusal(503, "The server could not check credentials in time"))
      }),
      run
    )
})

/** The rest of a body that is too large is read and dropped: closing on a client that still writes hides the reply. */
const readBody = async (request: AsyncIterable<Buffer>): Promise<Buffer<ArrayBuffer> | undefined> => {
  const chunks: Array<Buffer> = []
  let bytes = 0
  for await (const chunk of request) if ((bytes += chunk.length) <= maxBodyBytes) chunks.push(chunk)
  return bytes > maxBodyBytes ? undefined : Buffer.concat(chunks)
}

const send = (reply: Response, response: ServerResponse): Promise<void> =>
  pipeline(reply.body ?? [], response.writeHead(reply.status, Object.fromEntries(reply.headers)))

const exchange = async (gate: Gate, request: IncomingMessage, response: ServerResponse): Promise<void> => {
  const gone = new AbortController()
  response.on("close", () => gone.abort())
  const handle = await gate(request)
  if (handle instanceof Response) return send(handle, response)
  const body = await readBody(request)
  if (body === undefined) return void response.writeHead(413).end(`A request may hold at most ${maxBodyBytes} bytes`)
  const reply = await handle(
    new Request(`http://localhost${request.url}`, {
      method: request.method ?? "GET",
      headers: Object.entries(request.headers).map(([name, value]): [string, string] => [name, String(value)]),
      body: request.method === "POST" ? body : null,
      signal: gone.signal
    })
  )
  await send(reply, response)
}

/**
 * Web pages are kept out by Effect's routes, which refuse any request with an `Origin`. A browser adds one to every
 * POST.
 */
export const serveHttp = Effect.fnUntraced(function* (
  toolbox: Toolbox,
  { name, port: wanted = 0, version, ...options }: ServeHttpOptions
): Effect.fn.Return<HttpServer, ConnectError, Scope.Scope> {
  const host = toBound(options.host)
  const urlAt = (port: number): string => `http://${toDialled(host)}:${port}${path}`
  const routes = McpServer.layerHttp({
    name,
    version,
    path,
    protocols,
    allowSessionTermination: true,
    registrations: registrations(toolbox)
  })
  // Fresh, or two servers built in one layer would share their tools.
  const app = yield* Effect.orDie(HttpRouter.toHttpEffect(Layer.fresh(routes)))
  const handle = HttpEffect.toWebHandlerWith<never, Effect.Services<typeof app>>(yield* Effect.context<never>())(app)
  const gate = yield* makeGate(options.authenticate, handle)
  const make = (): Server =>
    createServer((request, response) => {
      exchange(gate, request, response).catch(() => response.destroy())
    })
  const server = yield* Effect.mapError(
    Effect.acquireRelease(bind(host, wanted, make), (bound) => unbind(bound)),
    (reason) => new ConnectError({ address: urlAt(wanted), reason })
  )
  const port = portOf(server)
  return { port, url: urlAt(port) }
})
