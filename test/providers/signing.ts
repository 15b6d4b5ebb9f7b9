import { Effect, Stream } from "effect"
import { Model } from "effect-troupe"
import { EffectAi } from "effect-troupe/effect-ai"
import { LanguageModel, type Response } from "effect/ai"

/** A `LanguageModel` that signs each of `thoughts` in turn. It calls `weather` after the first, and then answers. */
export const signing = (thoughts: ReadonlyArray<string>) => {
  const prompts: Array<string> = []
  const reply = (index: number): Array<Response.StreamPartEncoded> => [
    { type: "reasoning-start", id: "r" },
    { type: "reasoning-delta", id: "r", delta: thoughts[index] ?? "" },
    { type: "reasoning-end", id: "r", metadata: { vendor: { signature: "signed" } } },
    index === 0
      ? { type: "tool-call", id: thoughts[0] ?? "", name: "weather", params: {} }
      : { type: "text-delta", id: "t", delta: "Mild." },
    { type: "finish", reason: "stop", usage: { inputTokens: {}, outputTokens: {} } }
  ]
  const provider = LanguageModel.make({
    generateText: () => Effect.succeed([]),
    streamText: ({ prompt }) => Stream.fromIterable(reply(prompts.push(JSON.stringify(prompt.content)) - 1))
  })
  const { generate, name } = EffectAi.model()
  const model = Model.make({
    name,
    generate: (request) => Effect.provideServiceEffect(generate(request), LanguageModel.LanguageModel, provider)
  })
  return { model, prompts }
}
