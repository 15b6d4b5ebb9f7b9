// An agent's skills as tools for OpenAI Chat Completions: npx tsx examples/openai-chat.ts
import { buildAgentTools, createAgentClient, executeOpenAIToolCalls, toOpenAITools } from "effect-troupe"
import OpenAI from "openai"
import { serveFiles } from "./file-agent/agent.ts"
import { projectFolder, question, startScriptedModel } from "./shared/offline.ts"
import { progress, show } from "./shared/terminal.ts"

const agent = await serveFiles({ folder: projectFolder, readOnly: true })
const standIn = await startScriptedModel()
const openai = new OpenAI({ baseURL: standIn.openaiUrl, apiKey: standIn.apiKey })

const card = await createAgentClient({ address: agent.address }).getAgentCard()
const { tools } = buildAgentTools([card], { parentStream: progress })

const messages: Array<OpenAI.ChatCompletionMessageParam> = [{ role: "user", content: question }]
const request = { model: "scripted", messages, tools: toOpenAITools(tools) }

let reply = (await openai.chat.completions.create(request)).choices[0]?.message
while (reply?.tool_calls?.length) {
  messages.push(reply, ...(await executeOpenAIToolCalls(tools, reply.tool_calls)))
  reply = (await openai.chat.completions.create(request)).choices[0]?.message
}
show(`Answer: ${reply?.content}`)

await Promise.all([agent.shutdown(), standIn.close()])
