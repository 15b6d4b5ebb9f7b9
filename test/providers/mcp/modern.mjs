// A server on version 2 of the official SDK that speaks only 2026-07-28: over stdio, or over HTTP on a port that it prints.
import { fromJsonSchema, McpServer } from "@modelcontextprotocol/server"
import { serveStdio } from "@modelcontextprotocol/server/stdio"

const text = (value) => ({ content: [{ type: "text", text: String(value) }] })
const region = { type: "object", properties: { region: { type: "string", "x-mcp-header": "Region" } } }

const make = (state) => {
  const server = new McpServer({ name: "modern", version: "1" })
  const addExtra = () => server.registerTool("extra", {}, () => text("extra"))
  server.registerTool("where", { inputSchema: fromJsonSchema(region) }, (input) => text(input.region))
  server.registerTool("counts", {}, () => text(`${state.started} started, ${state.cancelled} cancelled`))
  server.registerTool("hang", {}, async ({ mcpReq }) => {
    state.started++
    const cancelled = new Promise((resolve) => mcpReq.signal.addEventListener("abort", resolve))
    const params = { progressToken: mcpReq._meta.progressToken, progress: 1, message: "waiting" }
    await mcpReq.notify({ method: "notifications/progress", params })
    await cancelled
    return text(++state.cancelled)
  })
  server.registerTool("grow", {}, () => {
    state.hasGrown = true
    addExtra()
    return text("grown")
  })
  if (state.hasGrown) addExtra()
  return server
}

const state = { started: 0, cancelled: 0, hasGrown: false }

if (process.argv[2] === "http") {
  const { createMcpHandler } = await import("@modelcontextprotocol/server")
  const { createServer } = await import("node:http")
  const { pipeline } = await import("node:stream/promises")
  const handler = createMcpHandler(() => make(state), { legacy: "reject" })
  const answer = async (request, response) => {
    const gone = new AbortController()
    response.on("close", () => gone.abort())
    const { headers, method } = request
    const body = method === "POST" ? Buffer.concat(await request.toArray()) : null
    const reply = await handler.fetch(
      new Request("http://127.0.0.1/mcp", { method, headers, body, signal: gone.signal })
    )
    response.writeHead(reply.status, Object.fromEntries(reply.headers))
    await pipeline(reply.body ?? [], response)
  }
  const server = createServer((request, response) => void answer(request, response).catch(() => response.destroy()))
  server.listen(0, "127.0.0.1", () => console.log(server.address().port))
} else {
  serveStdio(() => make(state), { legacy: "reject" })
}
