import assert from "node:assert/strict"
import { Effect, Layer } from "effect"
import { Agent, type Model } from "effect-troupe"
import { AnthropicModel } from "effect-troupe/anthropic"
import { Durable } from "effect-troupe/durable"
import { OpenAiModel } from "effect-troupe/openai"

const ask = (model: Model.Model) => Effect.runPromise(Agent.run(Agent.make("a", { model }), "Go"))

export default async () => {
  const embedded = Effect.scoped(Layer.build(Durable.layerSqlite({ filename: "runs.db", agents: [] })))

  await assert.rejects(ask(OpenAiModel.make({ model: "m" })), /npm install openai/)
  await assert.rejects(ask(AnthropicModel.make({ model: "m" })), /npm install @anthropic-ai\/sdk/)
  await assert.rejects(Effect.runPromise(embedded), /npm install @effect\/sql-libsql.+mark libsql as external/)
}
