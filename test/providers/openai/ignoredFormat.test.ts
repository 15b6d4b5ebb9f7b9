import { Effect, Schema } from "effect"
import { Agent } from "effect-troupe"
import { expect, it } from "vitest"
import { setUp } from "./kit.ts"

const outputSchema = Schema.Struct({ sky: Schema.String.annotate({ description: "As seen from Oslo" }) })

/** How often each request's input holds the schema. */
const timesStated = async (...answers: ReadonlyArray<string>) => {
  const { model, standIn } = await setUp([...answers, '{"sky":"clear"}'].map((text) => ({ text })))
  const { messages } = await Effect.runPromise(Agent.run(Agent.make("guide", { model, outputSchema }), "Go"))
  expect([standIn.rejections, JSON.stringify(messages).includes("Oslo")]).toEqual([[], false])
  return standIn.requests.map(({ body }) => JSON.stringify(body.input).split("Oslo").length - 1)
}

it("shows the schema, once, to a model whose server ignores the format", async () => {
  expect(await timesStated("It is clear.", "Clear, I said.")).toEqual([0, 1, 1])
})

it("adds nothing after an answer that is JSON", async () => {
  expect(await timesStated('{"sky":1}')).toEqual([0, 0])
})
