import { Effect } from "effect"
import { Agent, type Model } from "effect-troupe"
import { AnthropicModel } from "effect-troupe/anthropic"
import { LangChainModel } from "effect-troupe/langchain"
import { OpenAiModel } from "effect-troupe/openai"
import { expect, it } from "vitest"
import { anthropicClient, openaiClient } from "../stand-ins/clients.ts"
import type { StandIn } from "../stand-ins/index.ts"
import { serve } from "./adapters.ts"
import { providers, setUp } from "./aiSdk/kit.ts"
import { chatOpenAi, effectAiModel } from "./bridged.ts"

const price = { input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75 }
const answer = { text: "Hi.", usage: { input: 10_000, cached: 6000, cacheWrite: 3000, output: 200, reasoning: 50 } }
const cost = (1000 * 3 + 6000 * 0.3 + 3000 * 3.75 + 200 * 15) / 1e6
/** For an API that does not count cache writes, they are plain input. */
const costWithoutWrites = (4000 * 3 + 6000 * 0.3 + 200 * 15) / 1e6

const costOn = async (model: Model.Model) =>
  (await Effect.runPromise(Agent.run(Agent.make("a", { model }), "Hi"))).usage.cost

it.each<[string, (at: StandIn) => Model.Model]>([
  ["OpenAI Responses", (at) => OpenAiModel.make({ model: "gpt-5.5", client: openaiClient(at), price })],
  ["OpenAI Chat", (at) => OpenAiModel.make({ model: "gpt-4o", api: "chat", client: openaiClient(at), price })],
  ["Anthropic", (at) => AnthropicModel.make({ model: "claude-opus-5-6", client: anthropicClient(at), price })],
  ["LangChain Chat", (at) => LangChainModel.make({ model: chatOpenAi(at), price })],
  ["LangChain Responses", (at) => LangChainModel.make({ model: chatOpenAi(at, { useResponsesApi: true }), price })],
  ["effect/ai", (at) => effectAiModel(at, { price })]
])("%s prices fresh input, cache reads, cache writes and output apart", async (_, adapt) => {
  expect(await costOn(adapt(await serve([answer])))).toBeCloseTo(cost, 9)
})

it.each(Object.entries(providers))("%s prices each kind of token that it counts", async (name, provider) => {
  const { model } = await setUp(provider, [answer], { price })
  expect(await costOn(model)).toBeCloseTo(name === "Bedrock" ? cost : costWithoutWrites, 9)
})
