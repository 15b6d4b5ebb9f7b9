import type { Task } from "../../src/a2a/protocol.ts"

/** A module for `troupe serve`, whose one skill asks a question. */
export const asking = `export default {
  agentId: "desk",
  skills: [defineSkill("book", async (_, ctx) => "Booked " + (await ctx.ask("Which room?")))]
}`

/** Makes one JSON-RPC request of A2A 1.0, and gives its result. */
export const rpc = async (url: string, method: string, params: object, headers = {}) => {
  const response = await fetch(url, {
    method: "POST",
    headers: { "content-type": "application/json", "a2a-version": "1.0", ...headers },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params })
  })
  return ((await response.json()) as { result: { task: Task } }).result
}
