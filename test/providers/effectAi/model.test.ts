import { Effect, Layer, Stream } from "effect"
import { Agent, Conversation, type Message, Tool } from "effect-troupe"
import { EffectAi } from "effect-troupe/effect-ai"
import { LanguageModel, type Prompt, type Response } from "effect/ai"
import { describe, expect, it } from "vitest"
import { effectAiModel } from "../bridged.ts"
import { keepsTheContract } from "../bridgedContract.ts"

keepsTheContract(effectAiModel, { dropsStreamErrors: true })

const finish: Response.FinishPartEncoded = {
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

describe("signed thinking", () => {
  const thought: Array<Response.StreamPartEncoded> = [
    { type: "reasoning-delta", id: "r", delta: "Hm.", metadata: { acme: { signature: "signed" } } },
    { type: "text-delta", id: "t", delta: "Up." },
    finish
  ]
  const reword = (role: string) => (message: Message.Message) =>
    message.role === role ? { ...message, parts: [{ type: "text", text: "Other" } as const] } : message
  const asItWas = reword("nobody")
  const like = (options: object) => Agent.make("ops", { model: EffectAi.model(), tools: [ping], ...options })

  it.each([
    ["goes back when nothing has changed", agent, asItWas, ["reasoning", "text"]],
    ["is left out under other instructions", like({ instructions: "Be brief." }), asItWas, ["text"]],
    ["is left out beside other tools", like({ tools: [] }), asItWas, ["text"]],
    ["is left out for another model", like({ model: EffectAi.model({ name: "other" }) }), asItWas, ["text"]],
    ["is left out after an earlier message is edited", agent, reword("user"), ["text"]],
    ["is left out after its own message is edited", agent, reword("assistant"), ["text"]]
  ])("%s", async (_, next, edit, types) => {
    const prompts: Array<Prompt.Prompt> = []
    await Effect.gen(function* () {
      const { messages } = yield* Agent.run(agent, "Go")
      yield* Agent.run(next, "More", { conversation: Conversation.make(messages.map(edit)) })
    }).pipe(Effect.provide(scripted([thought, [finish]], prompts)), Effect.runPromise)
    const replayed = prompts[1]?.content.find((message) => message.role === "assistant")
    expect(replayed?.content.map(({ type }) => type)).toEqual(types)
  })
})

it("runs no call of a turn that paused", async () => {
  const paused: Array<Response.StreamPartEncoded> = [
    { type: "tool-call", id: "c", name: "ping", params: {} },
    { ...finish, reason: "pause" }
  ]
  const { messages } = await Effect.runPromise(Effect.provide(Agent.run(agent, "Go"), scripted([paused, [finish]])))
  expect(messages[2]).toMatchObject({ role: "tool", isError: true })
})

it.each<[string, Response.StreamPartEncoded]>([
  ["Incomplete", { type: "text-delta", id: "t", delta: "So" }],
  ["Overloaded", { type: "error", error: { type: "overloaded_error", message: "Overloaded" } }]
])("fails with %s when the stream stops at %o", async (_tag, part) => {
  const error = await Effect.runPromise(Effect.flip(Effect.provide(Agent.run(agent, "Go"), scripted([[part]]))))
  expect(error.reason).toMatchObject({ model: "effect/ai", reason: { _tag } })
})
