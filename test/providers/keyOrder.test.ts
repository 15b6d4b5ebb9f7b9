import { Effect, Schema } from "effect"
import { Agent, Conversation, Message, type Model, Tool } from "effect-troupe"
import { describe, expect, it } from "vitest"
// Both were written by release 0.1.0, against the stand-ins.
import largeInteger from "../fixtures/formats/largeInteger-0.1.0.json" with { type: "json" }
import released from "../fixtures/formats/thinking-0.1.0.json" with { type: "json" }
import { isObject } from "../stand-ins/json.ts"
import { adapters, serve } from "./adapters.ts"
import { signing } from "./signing.ts"

const weather = Tool.make("weather", {
  description: "Tells the weather",
  execute: () => Effect.succeed({ temperature: 18, city: "Oslo", days: [{ wind: 3, rain: 0 }] })
})

const reordered = (messages: ReadonlyArray<Message.Message>): Array<Message.Message> =>
  JSON.parse(JSON.stringify(messages), (_key, value) =>
    isObject(value) ? Object.fromEntries(Object.entries(value).toReversed()) : value
  )

const load = Schema.decodeUnknownSync(Schema.Array(Message.Message))

const run = (model: Model.Model, input: string | Array<Message.Part>, messages: ReadonlyArray<Message.Message> = []) =>
  Effect.runPromise(
    Agent.run(Agent.make("a", { model, tools: [weather] }), input, { conversation: Conversation.make(messages) })
  )

const callThenAnswer = [
  { reasoning: "Third", calls: [{ name: "weather", arguments: {} }] },
  { reasoning: "Fourth", text: "Mild." }
]

it.each(adapters)("%s sends the same request after a database has reordered the keys", async (name, adapt) => {
  const standIn = await serve([...callThenAnswer, { text: "Yes." }, { text: "Yes." }])
  const model = adapt(standIn)
  const { messages } = await run(model, [{ type: "data", data: { where: "Oslo", at: "noon" } }])
  await run(model, "Sure?", messages)
  await run(model, "Sure?", reordered(messages))

  const [intact, stored] = standIn.requests.slice(2).map(({ body }) => JSON.stringify(body))
  expect([stored, standIn.rejections]).toEqual([intact, []])
  if (name === "Anthropic") expect(stored).toMatch(/Third.*Fourth/)
})

it("an adapter over another library keeps signed thinking after a database has reordered the keys", async () => {
  const { model, prompts } = signing(["One", "Two", "Three"])
  await run(model, "Sure?", reordered((await run(model, "Go")).messages))
  expect(prompts.at(-1)).toMatch(/One.*Two/)
})

describe("a conversation that 0.1.0 stored", () => {
  it.each([
    ["unsorted data", released.anthropic],
    ["a large integer", largeInteger]
  ])("keeps its thinking after %s on Anthropic, and so do the turns that are added to it", async (_, stored) => {
    const standIn = await serve([...callThenAnswer, { text: "Yes." }])
    const [, adapt] = adapters.find(([name]) => name === "Anthropic")!
    const { messages } = await run(adapt(standIn), "Again", load(stored))
    await run(adapt(standIn), "Sure?", messages)
    expect(standIn.rejections).toEqual([])
    expect(JSON.stringify(standIn.requests[2]?.body)).toMatch(/First.*Second.*Third.*Fourth/)
  })

  it("keeps its thinking on an adapter over another library, with results as they were signed", async () => {
    const { model, prompts } = signing(["Third", "Fourth", "Fifth"])
    const { messages } = await run(model, "Again", load(released.effectAi))
    await run(model, "Sure?", messages)
    expect(prompts.at(-1)).toMatch(/First.*\{\\"temperature.*Second.*Third.*Fourth/)
  })
})
