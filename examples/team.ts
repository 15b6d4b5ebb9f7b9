// An agent whose handler delegates to the team that its caller names: npx tsx examples/team.ts
import {
  buildAgentTools,
  createAgentClient,
  createAgentServer,
  defineSkill,
  executeOpenAIToolCalls,
  toOpenAITools
} from "effect-troupe"
import * as Schema from "effect/Schema"
import OpenAI from "openai"
import { serveFiles } from "./file-agent/agent.ts"
import { projectFolder, question, startScriptedModel } from "./shared/offline.ts"
import { progress, show } from "./shared/terminal.ts"

const standIn = await startScriptedModel()
const openai = new OpenAI({ baseURL: standIn.openaiUrl, apiKey: standIn.apiKey })

const ask = defineSkill(
  "ask",
  async ({ message, teamContext }, ctx) => {
    // Built from `ctx`, these tools share the caller's cancellation, deadline, metadata and progress.
    const { tools } = buildAgentTools(teamContext.members, {
      excludeAgentIds: [ctx.agentId],
      metadata: ctx.metadata.getMap(),
      signal: ctx.signal,
      parentStream: ctx.stream
    })
    ctx.stream.send({ type: "progress", text: `Asking my team (trace ${ctx.metadata.get("x-trace-id")})` })

    const messages: Array<OpenAI.ChatCompletionMessageParam> = [{ role: "user", content: message }]
    const request = { model: "scripted", messages, tools: toOpenAITools(tools) }
    while (true) {
      const reply = (await openai.chat.completions.create(request, { signal: ctx.signal })).choices[0]?.message
      if (!reply?.tool_calls?.length) return reply?.content
      messages.push(reply, ...(await executeOpenAIToolCalls(tools, reply.tool_calls)))
    }
  },
  { description: "Answers with the help of its team", inputSchema: Schema.Struct({ message: Schema.String }) }
)

const files = await serveFiles({ folder: projectFolder, readOnly: true })
const lead = createAgentServer({
  agentId: "lead",
  name: "Lead",
  description: "Hands work to its team",
  version: "1.0.0",
  address: "a2a://127.0.0.1:0",
  skills: [ask]
})
const addresses = [`a2a://127.0.0.1:${await lead.start()}`, files.address]

// The cards given here are the team that the lead sees.
const cards = await Promise.all(addresses.map((address) => createAgentClient({ address }).getAgentCard()))
const { tools } = buildAgentTools(cards, { metadata: { "x-trace-id": "demo-1" }, parentStream: progress })
show(`Answer: ${await tools.find(({ name }) => name === "lead_ask")?.execute({ message: question })}`)

await Promise.all([lead.shutdown(), files.shutdown(), standIn.close()])
