// An agent's skills as tools for the OpenAI Responses API: npx tsx examples/openai-responses.ts
import { buildAgentTools, createAgentClient, executeOpenAIResponsesCalls, toOpenAIResponsesTools } from "effect-troupe"
import OpenAI from "openai"
import { serveFiles } from "./file-agent/agent.ts"
import { projectFolder, question, startScriptedModel } from "./shared/offline.ts"
import { progress, show } from "./shared/terminal.ts"

const agent = await serveFiles({ folder: projectFolder, readOnly: true })
const standIn = await startScriptedModel()
const openai = new OpenAI({ baseURL: standIn.openaiUrl, apiKey: standIn.apiKey })

const card = await createAgentClient({ address: agent.address }).getAgentCard()
const { tools } = buildAgentTools([card], { parentStream: progress })

const request = { model: "scripted", tools: toOpenAIResponsesTools(tools, { strict: true }) }

let response = await openai.responses.create({ ...request, input: question })
while (response.output.some(({ type }) => type === "function_call")) {
  const input = await executeOpenAIResponsesCalls(tools, response.output)
  response = await openai.responses.create({ ...request, previous_response_id: response.id, input })
}
show(`Answer: ${response.output_text}`)

await Promise.all([agent.shutdown(), standIn.close()])
