import { BaseChatModel } from "@langchain/core/language_models/chat_models"
import { AIMessage } from "@langchain/core/messages"
import type { ChatResult } from "@langchain/core/outputs"
import { createAgent, tool } from "langchain"
import { type Contender, description, inputSchema } from "./scene.ts"

export const contender: Contender = ({ execute, maxSteps, reply, toolNames }) => {
  class Instant extends BaseChatModel {
    offered = 0

    _llmType(): string {
      return "instant"
    }

    override bindTools(tools: ReadonlyArray<unknown>): this {
      this.offered = tools.length
      return this
    }

    async _generate(): Promise<ChatResult> {
      const calls = reply(this.offered).map(({ id, json, name }) => ({ id, name, args: JSON.parse(json) }))
      const text = calls.length === 0 ? "done" : ""
      return { generations: [{ text, message: new AIMessage({ content: text, tool_calls: calls }) }] }
    }
  }
  const tools = toolNames.map((name) => tool(execute, { name, description, schema: inputSchema }))
  const agent = createAgent({ model: new Instant({}), tools })
  const input = { messages: [{ role: "user", content: "Go" }] }
  return () =>
    agent.invoke(input, { recursionLimit: 2 * maxSteps + 2 }).then(({ messages }) => messages.at(-1)?.content)
}
