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
import type * as Scope from "effect/Scope"
import { bind, portOf, toBound, toDialled, unbind } from "../../a2a/server/port.ts"
import { ConnectError } from "../../errors/ConnectError.ts"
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
  const make = (): Server =>
    createServer((request, response) => {
      exchange(handle, request, response).catch(() => response.destroy())
    })
  const server = yield* Effect.mapError(
    Effect.acquireRelease(bind(host, wanted, make), (bound) => unbind(bound)),
    (reason) => new ConnectError({ address: urlAt(wanted), reason })
  )
  const port = portOf(server)
  return { port, url: urlAt(port) }
})
