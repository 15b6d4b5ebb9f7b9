// An agent's skills as tools for Anthropic Messages: npx tsx examples/anthropic.ts
import Anthropic from "@anthropic-ai/sdk"
import { buildAgentTools, createAgentClient, executeAnthropicToolUses, toAnthropicTools } from "effect-troupe"
import { serveFiles } from "./file-agent/agent.ts"
import { projectFolder, question, startScriptedModel } from "./shared/offline.ts"
import { progress, show } from "./shared/terminal.ts"

const agent = await serveFiles({ folder: projectFolder, readOnly: true })
const standIn = await startScriptedModel()
const anthropic = new Anthropic({ baseURL: standIn.anthropicUrl, apiKey: standIn.apiKey, authToken: null })

const card = await createAgentClient({ address: agent.address }).getAgentCard()
const { tools } = buildAgentTools([card], { parentStream: progress })

const messages: Array<Anthropic.MessageParam> = [{ role: "user", content: question }]
const request = { model: "scripted", max_tokens: 1024, messages, tools: toAnthropicTools(tools) }

let reply = await anthropic.messages.create(request)
while (reply.stop_reason === "tool_use") {
  const results = await executeAnthropicToolUses(tools, reply)
  messages.push({ role: "assistant", content: reply.content }, { role: "user", content: results })
  reply = await anthropic.messages.create(request)
}
show(`Answer: ${reply.content.map((block) => (block.type === "text" ? block.text : "")).join("")}`)

await Promise.all([agent.shutdown(), standIn.close()])
