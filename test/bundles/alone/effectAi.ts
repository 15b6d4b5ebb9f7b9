import assert from "node:assert/strict"
import { Effect, Stream } from "effect"
import { Agent } from "effect-troupe"
import { EffectAi } from "effect-troupe/effect-ai"
import { LanguageModel } from "effect/ai"

const scripted = LanguageModel.make({
  generateText: () => Effect.succeed([]),
  streamText: () =>
    Stream.make(
      { type: "text-delta", id: "1", delta: "Hi" } as const,
      { type: "finish", reason: "stop", usage: { inputTokens: { total: 1 }, outputTokens: { total: 1 } } } as const
    )
})

export default async () => {
  const run = Agent.run(Agent.make("a", { model: EffectAi.model({ name: "scripted" }) }), "Go")
  const { text } = await Effect.runPromise(Effect.provideServiceEffect(run, LanguageModel.LanguageModel, scripted))

  assert.equal(text, "Hi")
}
