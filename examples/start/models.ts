import type { Anthropic } from "@anthropic-ai/sdk"
import {
  type AgentTool,
  executeAnthropicToolUses,
  executeOpenAIResponsesCalls,
  toAnthropicTools,
  toOpenAIResponsesTools
} from "effect-troupe"
import type { ClientOptions, OpenAI } from "openai"
import { readModelChoice } from "../shared/modelChoice.ts"

/** Puts a question to a model, carries out its tool calls and resolves to its answer. */
export type Ask = (question: string, tools: ReadonlyArray<AgentTool>, signal: AbortSignal) => Promise<string>

const maxTurns = 10

const tooManyTurns = (): Error => new Error(`the model was still calling tools after ${maxTurns} turns`)

export const askOpenAI =
  (model: string, options: ClientOptions = {}): Ask =>
  async (question, tools, signal) => {
    const { OpenAI } = await import("openai")
    const openai = new OpenAI(options)
    let next: Pick<OpenAI.Responses.ResponseCreateParams, "input" | "previous_response_id"> = { input: question }
    for (let turn = 0; turn < maxTurns; turn++) {
      const request = { ...next, model, tools: toOpenAIResponsesTools(tools) }
      const response: OpenAI.Responses.Response = await openai.responses.create(request, { signal })
      const input = await executeOpenAIResponsesCalls(tools, response.output, { signal })
      if (input.length > 0) next = { input, previous_response_id: response.id }
      else if (response.status === "completed") return response.output_text
      else throw new Error(`the model stopped early (${response.incomplete_details?.reason ?? response.status})`)
    }
    throw tooManyTurns()
  }

const askAnthropic =
  (model: string): Ask =>
  async (question, tools, signal) => {
    const { Anthropic } = await import("@anthropic-ai/sdk")
    const anthropic = new Anthropic()
    const messages: Array<Anthropic.MessageParam> = [{ role: "user", content: question }]
    for (let turn = 0; turn < maxTurns; turn++) {
      const request = { model, max_tokens: 4096, messages, tools: toAnthropicTools(tools) }
      const reply = await anthropic.messages.create(request, { signal })
      const content = await executeAnthropicToolUses(tools, reply, { signal })
      if (content.length > 0) messages.push({ role: "assistant", content: reply.content }, { role: "user", content })
      else if (reply.stop_reason !== "end_turn") throw new Error(`the model stopped early (${reply.stop_reason})`)
      else return reply.content.map((block) => (block.type === "text" ? block.text : "")).join("")
    }
    throw tooManyTurns()
  }

/** Reads `<provider>:<id>`. The SDK takes its key and its base URL from the environment. */
export const askProvider = (choice: string): Ask => {
  const { model, provider } = readModelChoice(choice)
  return provider === "openai" ? askOpenAI(model) : askAnthropic(model)
}
