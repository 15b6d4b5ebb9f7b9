// A server on the official SDK: over stdio, or over HTTP on a port that it prints. "loop" repeats its cursor.
import { randomUUID } from "node:crypto"
import { createServer } from "node:http"
import { Server } from "@modelcontextprotocol/sdk/server/index.js"
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js"
import { CallToolRequestSchema, EmptyResultSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js"

const mode = process.argv[2]
const text = (value) => ({ content: [{ type: "text", text: String(value) }] })
const counts = { started: 0, cancelled: 0, forgotten: 0, sessions: 0 }
const sessions = new Map()

const handlers = {
  echo: ({ word }) => text(word),
  process: () => text(JSON.stringify({ pid: process.pid, env: process.env, ...counts })),
  media: () => ({
    content: [
      { type: "image", mimeType: "image/png", data: "AQID" },
      { type: "audio", mimeType: "audio/wav", data: "BAUG" },
      { type: "resource", resource: { uri: "memo:a", text: "a memo" } },
      { type: "resource", resource: { uri: "memo:b", mimeType: "application/pdf", blob: "BwgJ" } },
      { type: "resource_link", uri: "https://files.example/d", name: "d", mimeType: "image/png" },
      { type: "resource_link", uri: "memo:c", name: "c", mimeType: "text/plain" },
      { type: "text", text: '{ "count": 5 }' }
    ],
    structuredContent: { count: 5 }
  }),
  refuse: () => ({ ...text("the disk is full"), isError: true }),
  steps: async ({ word }, { _meta, sendNotification }) => {
    for (const report of [{ progress: 1, message: word }, { progress: 2, total: 4 }, { progress: 3 }])
      await sendNotification({ method: "notifications/progress", params: { ..._meta, ...report } })
    return text("done")
  },
  forget: async ({ thenPing }, { sendRequest }) => {
    counts.forgotten++
    sessions.clear()
    if (thenPing) await sendRequest({ method: "ping" }, EmptyResultSchema)
    return text("forgotten")
  },
  hang: (_, { signal }) => {
    counts.started++
    return new Promise(() => signal.addEventListener("abort", () => counts.cancelled++))
  },
  die: () => new Promise(() => process.stderr.write("out of memory\n", () => process.exit(3)))
}

const tools = Object.keys(handlers).map((name) => ({ name, description: " ", inputSchema: { type: "object" } }))
Object.assign(tools[0], {
  description: "Says it back",
  inputSchema: { type: "object", properties: { word: { type: "string" } }, required: ["word"] },
  annotations: { idempotentHint: true }
})
tools[1].annotations = { readOnlyHint: true }

const connect = (transport) => {
  const server = new Server({ name: "peer", version: "1" }, { capabilities: { tools: {} } })
  server.setRequestHandler(ListToolsRequestSchema, ({ params }) => {
    if (mode === "loop") return { tools: [], nextCursor: "again" }
    const end = Number(params?.cursor ?? 0) + 2
    return { tools: tools.slice(end - 2, end), ...(end < tools.length && { nextCursor: String(end) }) }
  })
  server.setRequestHandler(CallToolRequestSchema, ({ params }, extra) => handlers[params.name](params.arguments, extra))
  return server.connect(transport)
}

if (mode === "http") {
  const { StreamableHTTPServerTransport } = await import("@modelcontextprotocol/sdk/server/streamableHttp.js")
  const open = async () => {
    counts.sessions++
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => void sessions.set(id, transport)
    })
    await connect(transport)
    return transport
  }
  const answer = async (request, response) => {
    if (request.headers.authorization !== "Bearer dummy") return void response.writeHead(401).end()
    const id = request.headers["mcp-session-id"]
    const transport = id === undefined ? await open() : sessions.get(id)
    if (transport === undefined) return void response.writeHead(404).end()
    await transport.handleRequest(request, response)
  }
  const server = createServer((request, response) => void answer(request, response))
  server.listen(0, "127.0.0.1", () => console.log(server.address().port))
} else {
  await connect(new StdioServerTransport())
}
