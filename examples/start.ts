// A model reads package.json through an agent in another process: npm start [-- --model openai:<id> | anthropic:<id>]
import { constants } from "node:os"
import { parseArgs } from "node:util"
import { buildAgentTools, createAgentClient } from "effect-troupe"
import { projectFolder, question, startScriptedModel } from "./shared/offline.ts"
import { fail, show } from "./shared/terminal.ts"
import { forkFileAgent } from "./start/agentProcess.ts"
import { watchCalls } from "./start/liveCalls.ts"
import { type Ask, askOpenAI, askProvider } from "./start/models.ts"

const stopping = new AbortController()
const { signal } = stopping

const chosenModel = (): string | undefined => {
  try {
    return parseArgs({ options: { model: { type: "string" } } }).values.model
  } catch (cause) {
    const given = process.argv.slice(2).join(" ")
    throw new Error(`cannot read "${given}"; the one option is --model openai:<id> or anthropic:<id>`, { cause })
  }
}

const run = async (ask: Ask, agentFlags: ReadonlyArray<string> = []): Promise<void> => {
  const agent = forkFileAgent(["--folder", projectFolder, ...agentFlags])
  try {
    const address = await agent.address
    const card = await createAgentClient({ address }).getAgentCard()
    show(`Agent: ${card.name} at ${address}, in process ${agent.pid}`)

    const { tools } = buildAgentTools([card], { signal, ...watchCalls() })
    show(`Tools: ${tools.map(({ name }) => name).join(", ")}`)
    show(`Question: ${question}`)
    show(`Answer: ${await ask(question, tools, signal)}`)
  } finally {
    await agent.stop()
  }
}

const main = async (): Promise<void> => {
  const model = chosenModel()
  if (model !== undefined) {
    const ask = askProvider(model)
    show(`Model: ${model}. It may read the files in this folder, and cannot change them.`)
    return run(ask, ["--read-only"])
  }
  const standIn = await startScriptedModel()
  await run(askOpenAI("scripted", { baseURL: standIn.openaiUrl, apiKey: standIn.apiKey })).finally(standIn.close)
}

for (const name of ["SIGINT", "SIGTERM"] as const) {
  process.on(name, () => {
    process.exitCode = 128 + constants.signals[name]
    stopping.abort()
  })
}

await main().catch((error) => signal.aborted || fail(error))
