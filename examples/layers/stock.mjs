// An ordinary MCP server, which knows nothing of effect-troupe.
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js"
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js"
import { z } from "zod"

const shelves = new Map([["kettle", 12]])

const server = new McpServer({ name: "stock", version: "1.0.0" })
server.registerTool(
  "count",
  { description: "Counts an item in the warehouse", inputSchema: { item: z.string() } },
  ({ item }) => ({ content: [{ type: "text", text: `${shelves.get(item) ?? 0} in stock` }] })
)
await server.connect(new StdioServerTransport())
