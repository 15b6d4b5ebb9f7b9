import { createAnthropic } from "@ai-sdk/anthropic"
import { createOpenAI } from "@ai-sdk/openai"
import { AiSdkModel } from "effect-troupe/ai-sdk"
import { describe, expect, it } from "vitest"
import { serve } from "../adapters.ts"
import { keepsTheContract } from "../bridgedContract.ts"
import { look, scoutOn } from "./kit.ts"

describe("over @ai-sdk/openai", () =>
  keepsTheContract(({ apiKey, openaiUrl: baseURL }, patience) =>
    AiSdkModel.make(createOpenAI({ apiKey, baseURL }).chat("gpt-4o"), patience)
  ))

const thoughtful = [{ reasoning: "Look first.", text: "Looking.", calls: [look("sea")] }, { text: "Blue." }]

it("sends OpenAI's Responses API its reasoning back, and tools that are not strict", async () => {
  const { apiKey, openaiUrl: baseURL, rejections, requests } = await serve(thoughtful)
  const params = { providerOptions: { openai: { store: false } } }
  const result = await scoutOn(
    AiSdkModel.make(createOpenAI({ apiKey, baseURL }).responses("gpt-5.5"), { params })
  ).run()
  expect([result.text, rejections]).toEqual(["Blue.", []])
  expect(requests[1]?.body).toMatchObject({
    tools: [{ name: "look", strict: false }],
    input: expect.arrayContaining([expect.objectContaining({ type: "reasoning" })])
  })
})

it("sends Anthropic its signed thinking back", async () => {
  const { anthropicUrl, apiKey, rejections, requests } = await serve(thoughtful)
  const claude = createAnthropic({ apiKey, baseURL: `${anthropicUrl}/v1` })("claude-opus-5-6")
  const result = await scoutOn(AiSdkModel.make(claude)).run()
  expect([result.text, rejections]).toEqual(["Blue.", []])
  expect(requests[1]?.body).toMatchObject({
    messages: [
      {},
      { content: [{ type: "thinking", thinking: "Look first." }, { type: "text" }, { type: "tool_use" }] },
      {}
    ]
  })
})
