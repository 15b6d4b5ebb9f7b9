import assert from "node:assert/strict"
import { ToolMessage } from "@langchain/core/messages"
import { DynamicStructuredTool } from "@langchain/core/tools"
import { ChatOpenAI } from "@langchain/openai"
import { Effect } from "effect"
import { Tool, toLangChainTools, Toolbox } from "effect-troupe"
import { LangChainModel } from "effect-troupe/langchain"
import { roundTrip } from "../roundTrip.ts"

export default async () => {
  const { OPENAI_API_KEY: apiKey = "", OPENAI_BASE_URL: baseURL } = process.env
  await roundTrip(LangChainModel.make(new ChatOpenAI({ model: "m", apiKey, configuration: { baseURL } })))

  const ping = Tool.fromPromise("ping", { description: "Answers", execute: () => "pong" })
  const [tool] = toLangChainTools((await Effect.runPromise(Toolbox.make([ping]))).tools)
  assert.ok(tool instanceof DynamicStructuredTool)
  const answer = await tool.invoke({ type: "tool_call", id: "1", name: "ping", args: {} })
  assert.equal(answer.constructor, ToolMessage)
  assert.equal(answer.content, "pong")
}
