import { Effect, Layer, Stream } from "effect"
import { Agent, Tool } from "effect-troupe"
import { EffectAi } from "effect-troupe/effect-ai"
import { LanguageModel, type Prompt, type Response } from "effect/ai"
import { expect, it } from "vitest"
import { effectAiModel } from "../bridged.ts"
import { keepsTheContract } from "../bridgedContract.ts"

keepsTheContract(effectAiModel, { dropsStreamErrors: true })

const finish: Response.StreamPartEncoded = {
  type: "finish",
  reason: "stop",
  usage: { inputTokens: {}, outputTokens: {} }
}

const scripted = (replies: Array<Array<Response.StreamPartEncoded>>, prompts: Array<Prompt.Prompt> = []) =>
  Layer.effect(
    LanguageModel.LanguageModel,
    LanguageModel.make({
      generateText: () => Effect.die("only streams are asked for"),
      streamText: ({ prompt }) => Stream.fromIterable(replies[prompts.push(prompt) - 1] ?? [])
    })
  )

const ping = Tool.make("ping", {
  description: "Pings",
  inputSchema: { type: "object" },
  execute: () => Effect.succeed("pong")
})
const agent = Agent.make("ops", { model: EffectAi.model({ maxRetries: 0 }), tools: [ping] })

it("replays reasoning and calls with their provider's metadata", async () => {
  const prompts: Array<Prompt.Prompt> = []
  const first: Array<Response.StreamPartEncoded> = [
    { type: "reasoning-start", id: "r", metadata: { acme: { item: "r" } } },
    { type: "reasoning-delta", id: "r", delta: "Ping first." },
    { type: "reasoning-end", id: "r", metadata: { acme: { signature: "signed" } } },
    { type: "tool-call", id: "c", name: "ping", params: { host: "a" }, metadata: { acme: { item: "c" } } },
    finish
  ]
  const result = await Effect.runPromise(Effect.provide(Agent.run(agent, "Go"), scripted([first, [finish]], prompts)))
  expect(prompts[1]?.content[1]?.content).toMatchObject([
    { type: "reasoning", text: "Ping first.", options: { acme: { item: "r", signature: "signed" } } },
    { type: "tool-call", id: "c", params: { host: "a" }, options: { acme: { item: "c" } } }
  ])
  expect(result.usage.unreported).toEqual(["ops"])
})

it.each<[string, Response.StreamPartEncoded]>([
  ["Incomplete", { type: "text-delta", id: "t", delta: "So" }],
  ["Overloaded", { type: "error", error: { type: "overloaded_error", message: "Overloaded" } }]
])("fails with %s when the stream stops at %o", async (_tag, part) => {
  const error = await Effect.runPromise(Effect.flip(Effect.provide(Agent.run(agent, "Go"), scripted([[part]]))))
  expect(error.reason).toMatchObject({ model: "effect/ai", reason: { _tag } })
})
