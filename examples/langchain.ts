// An agent's skills as LangChain tools: npx tsx examples/langchain.ts
import { type BaseMessage, HumanMessage } from "@langchain/core/messages"
import { ChatOpenAI } from "@langchain/openai"
import { buildAgentTools, createAgentClient, toLangChainTools } from "effect-troupe"
import { serveFiles } from "./file-agent/agent.ts"
import { projectFolder, question, startScriptedModel } from "./shared/offline.ts"
import { progress, show } from "./shared/terminal.ts"

const agent = await serveFiles({ folder: projectFolder, readOnly: true })
const standIn = await startScriptedModel()
const chat = new ChatOpenAI({
  model: "scripted",
  apiKey: standIn.apiKey,
  configuration: { baseURL: standIn.openaiUrl }
})

const card = await createAgentClient({ address: agent.address }).getAgentCard()
const { tools } = buildAgentTools([card], { parentStream: progress })

const langChainTools = toLangChainTools(tools)
const model = chat.bindTools(langChainTools)
const messages: Array<BaseMessage> = [new HumanMessage(question)]

let reply = await model.invoke(messages)
while (reply.tool_calls?.length) {
  messages.push(reply)
  for (const call of reply.tool_calls) {
    const tool = langChainTools.find(({ name }) => name === call.name)
    if (tool === undefined) throw new Error(`The model called ${call.name}, which is not one of its tools`)
    messages.push(await tool.invoke(call))
  }
  reply = await model.invoke(messages)
}
show(`Answer: ${reply.text}`)

await Promise.all([agent.shutdown(), standIn.close()])
