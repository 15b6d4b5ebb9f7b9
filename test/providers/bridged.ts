import { OpenAiClient, OpenAiLanguageModel } from "@effect/ai-openai-compat"
import { ChatOpenAI, type ChatOpenAIFields } from "@langchain/openai"
import { Effect, Layer, Redacted } from "effect"
import { Model } from "effect-troupe"
import { EffectAi } from "effect-troupe/effect-ai"
import { FetchHttpClient } from "effect/http"
import type { StandIn } from "../stand-ins/index.ts"

export type Patience = Pick<Model.Model, "maxRetries" | "idleTimeout">
export type Address = Pick<StandIn, "openaiUrl" | "apiKey">

/** LangChain's real client, with its address and key given here and not read from the environment. */
export const chatOpenAi = ({ apiKey, openaiUrl }: Address, fields: ChatOpenAIFields = {}) =>
  new ChatOpenAI({ model: "gpt-4o", apiKey, configuration: { baseURL: openaiUrl }, ...fields })

/** `EffectAi.model` over effect/ai's real provider for compatible servers. */
export const effectAiModel = (
  { apiKey, openaiUrl }: Address,
  options?: Parameters<typeof EffectAi.model>[0]
): Model.Model => {
  const provider = OpenAiLanguageModel.layer({ model: "gpt-4o" }).pipe(
    Layer.provide(OpenAiClient.layer({ apiKey: Redacted.make(apiKey), apiUrl: openaiUrl })),
    Layer.provide(FetchHttpClient.layer)
  )
  const model = EffectAi.model(options)
  return Model.make({ ...model, generate: (request) => Effect.provide(model.generate(request), provider) })
}
