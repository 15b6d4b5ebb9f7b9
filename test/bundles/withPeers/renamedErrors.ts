import assert from "node:assert/strict"
import { Effect } from "effect"
import { Agent } from "effect-troupe"
import { OpenAiModel } from "effect-troupe/openai"
import OpenAI from "openai"
import { SubjectTokenProviderError } from "openai/core/error"

export default async () => {
  // Minifying renames this class, and its instances have no name of their own.
  const apiKey = () => Promise.reject(new SubjectTokenProviderError("the token file is gone", "kubernetes"))
  const model = OpenAiModel.make({ model: "m", client: new OpenAI({ baseURL: process.env.OPENAI_BASE_URL, apiKey }) })
  const error = await Effect.runPromise(Effect.flip(Agent.run(Agent.make("a", { model }), "Go")))

  assert.match(JSON.stringify(error), /"_tag":"Unauthenticated"/)
}
