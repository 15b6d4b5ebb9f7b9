import { Effect, Schema, Stream } from "effect"
import { Agent, Conversation, Tool } from "effect-troupe"
import { describe, expect, it } from "vitest"
import type { Script } from "./scriptedModel.ts"
import { apis, startLlama, tokensCounted } from "./server.ts"

const call = { name: "weather", arguments: { city: "Oslo" } }
const sunny: Script = { call, answer: ["It is", " sunny."] }
const question = "What is the weather like in Oslo today? Answer in one short sentence."

describe.each(apis)("llama-server's %s", (api) => {
  const setUp = async (script: Script, { contextSize = 4096, forecast = "Sun", maxTokens = -1 } = {}) => {
    const server = await startLlama(script, { contextSize, maxTokens })
    const cities: Array<string> = []
    const weather = Tool.make("weather", {
      description: "Tells the weather",
      inputSchema: Schema.Struct({ city: Schema.String }),
      execute: ({ city }) => Effect.sync(() => (cities.push(city), forecast))
    })
    const options = { instructions: "Be brief.", model: server.models[api], tools: [weather], maxSteps: 4 }
    return { server, cities, options, agent: Agent.make("guide", options) }
  }

  it("runs a call once, answers from its result, and goes on in a later turn", async () => {
    const { agent, cities } = await setUp(sunny)
    const { messages, stopReason, text } = await Effect.runPromise(Agent.run(agent, question))
    expect([text, stopReason, cities]).toEqual(["It is sunny.", "done", ["Oslo"]])

    const conversation = Conversation.make(JSON.parse(JSON.stringify(messages)))
    const later = await Effect.runPromise(Agent.run(agent, "Are you sure?", { conversation }))
    expect([later.text, cities]).toEqual(["It is sunny.", ["Oslo"]])
  })

  it("gives structured output after a call", async () => {
    const { cities, options } = await setUp({ call, answer: ['{"sky":', '"clear"}'] })
    const agent = Agent.make("guide", { ...options, outputSchema: Schema.Struct({ sky: Schema.String }) })
    const { output } = await Effect.runPromise(Agent.run(agent, question))
    expect([output, cities]).toEqual([{ sky: "clear" }, ["Oslo"]])
  })

  it("shows the schema to a model whose answer did not fit it", async () => {
    // The model can tell nothing of its prompt, so the size of the prompt shows what was in it.
    const description = "The state of the sky. ".repeat(100)
    // Held to a format that its script does not fit, it would write until the window is full.
    const { options } = await setUp(sunny, { contextSize: 16_384, maxTokens: 64 })
    const outputSchema = Schema.Struct({ sky: Schema.String.annotate({ description }) })
    const events = Agent.stream(Agent.make("guide", { ...options, outputSchema }), question)
    const prompts = Stream.flatMap(events, (event) =>
      event._tag === "StepFinished" ? Stream.make(event.usage.inputTokens) : Stream.empty
    )
    const [, , third] = await Effect.runPromise(Stream.runCollect(Stream.take(prompts, 3)))
    expect(third).toBeGreaterThan(description.length)
  })

  it("names an overflow", async () => {
    const { agent, cities } = await setUp(sunny, { contextSize: 1024, forecast: "Sun. ".repeat(400) })
    const { reason } = await Effect.runPromise(Effect.flip(Agent.run(agent, question)))
    expect([reason, cities]).toMatchObject([{ reason: { _tag: "ContextOverflow" } }, ["Oslo"]])
  })

  it("stops the server's work when the run is interrupted", async () => {
    const contextSize = 16_384
    const { agent, server } = await setUp({ answer: ["On", " and on. "], isEndless: true }, { contextSize })
    const stopped = Promise.all([server.logs(/cancel task/), server.logs(/stop processing: n_tokens = (\d+)/)])
    const untilText = Stream.takeUntil(Agent.stream(agent, question), ({ _tag }) => _tag === "TextDelta")
    await Effect.runPromise(Stream.runDrain(untilText))
    const [, [, tokens]] = await stopped
    expect(Number(tokens)).toBeLessThan(contextSize - 1)
  })

  it("counts the tokens that the server counts, and those from its cache", async () => {
    const { agent, server } = await setUp(sunny)
    const { usage } = await Effect.runPromise(Agent.run(agent, question))
    const counted = { read: usage.inputTokens - usage.cacheReadTokens, written: usage.outputTokens }
    expect(counted).toEqual(await tokensCounted(server))
    expect([usage.cacheReadTokens > 0, usage.outputTokens, usage.unreported]).toEqual([true, 9, []])
  })
})
