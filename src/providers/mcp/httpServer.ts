/**
 * An MCP server on `node:http`. Effect's routes refuse any request with an `Origin`, which a browser adds to every POST.
 */
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http"
import { pipeline } from "node:stream/promises"
import * as McpServer from "effect/ai/McpServer"
import * as Effect from "effect/Effect"
import * as HttpEffect from "effect/http/HttpEffect"
import * as HttpRouter from "effect/http/HttpRouter"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import { AddressInUse, CannotListen, ConnectError } from "../../call/ConnectError.ts"
import { describeThrown } from "../../call/ToolError.ts"
import type { Toolbox } from "../../tool/Toolbox.ts"
import type { HttpServer, ServeHttpOptions } from "./options.ts"
import { protocols, registrations } from "./server.ts"

const path = "/mcp"
const maxBodyBytes = 16 * 1024 * 1024

type Handler = (request: Request) => Promise<Response>

/** The rest of a body that is too large is read and dropped: closing on a client that still writes hides the reply. */
const readBody = async (request: AsyncIterable<Buffer>): Promise<Buffer<ArrayBuffer> | undefined> => {
  const chunks: Array<Buffer> = []
  let bytes = 0
  for await (const chunk of request) if ((bytes += chunk.length) <= maxBodyBytes) chunks.push(chunk)
  return bytes > maxBodyBytes ? undefined : Buffer.concat(chunks)
}

const exchange = async (handle: Handler, request: IncomingMessage, response: ServerResponse): Promise<void> => {
  const gone = new AbortController()
  response.on("close", () => gone.abort())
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
  response.writeHead(reply.status, Object.fromEntries(reply.headers))
  await pipeline(reply.body ?? [], response)
}

const listen = (server: Server, host: string, port: number): Effect.Effect<number, unknown> =>
  Effect.callback((resume) => {
    // It stays attached, so that a later failure to accept one connection does not end the process.
    server.on("error", (error) => resume(Effect.fail(error)))
    try {
      server.listen({ host, port }, () => {
        const address = server.address()
        resume(Effect.succeed(Predicate.hasProperty(address, "port") ? address.port : port))
      })
    } catch (thrown) {
      resume(Effect.fail(thrown))
    }
  })

const close = (server: Server): Effect.Effect<void> =>
  Effect.callback((resume) => {
    server.close(() => resume(Effect.void))
    server.closeAllConnections()
  })

const urlOf = (host: string, port: number): string => {
  const dialled = host === "0.0.0.0" ? "127.0.0.1" : host === "::" ? "::1" : host
  return `http://${dialled.includes(":") ? `[${dialled}]` : dialled}:${port}${path}`
}

export const serve = Effect.fnUntraced(function* (
  toolbox: Toolbox,
  { name, port: wanted = 0, version, ...options }: ServeHttpOptions
): Effect.fn.Return<HttpServer, ConnectError, Scope.Scope> {
  // Node reads an empty host as every interface.
  const host = options.host?.replace(/^\[(.*)\]$/, "$1") || "127.0.0.1"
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
  const server = createServer((request, response) => {
    exchange(handle, request, response).catch(() => response.destroy())
  })
  const port = yield* Effect.acquireRelease(listen(server, host, wanted), () => close(server)).pipe(
    Effect.mapError((thrown) => {
      const inUse = Predicate.hasProperty(thrown, "code") && thrown.code === "EADDRINUSE"
      const reason = inUse ? new AddressInUse() : new CannotListen({ detail: describeThrown(thrown) })
      return new ConnectError({ address: urlOf(host, wanted), reason })
    })
  )
  return { port, url: urlOf(host, port) }
})
