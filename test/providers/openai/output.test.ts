import { Effect, Schema } from "effect"
import { Agent } from "effect-troupe"
import { describe, expect, it } from "vitest"
import type { Turn } from "../../stand-ins/index.ts"
import { type Json, objectOf } from "../../stand-ins/json.ts"
import { enforcing, holds, rule } from "../../stand-ins/strict.ts"
import { apis, call, setUp } from "./kit.ts"

const outputSchema = Schema.Struct({ forecast: Schema.String })
const hasFormat = (body: Json) => (body.response_format ?? objectOf(body.text).format) !== undefined

/** A model that needs its tool, and can answer in the right form only if its instructions give the schema. */
const forecaster = ({ instructions, results, tools }: Turn) => {
  if (tools.length > 0 && results.length === 0) return call({ city: "Oslo" })
  return { text: instructions.includes("forecast") ? JSON.stringify({ forecast: results[0]?.text ?? "Fog" }) : "Eh?" }
}

it("runs the tool on a server that holds the whole reply to a format", async () => {
  const script = (turn: Turn) => (hasFormat(turn.body) ? { text: '{"forecast":"Made up"}' } : forecaster(turn))
  const { inputs, model, sent, weather } = await setUp(script, { api: "chat" })
  const agent = Agent.make("a", { instructions: "Be brief.", model, tools: [weather], outputSchema })

  expect((await Effect.runPromise(Agent.run(agent, "Go"))).output).toEqual({ forecast: "Sunny in Oslo" })
  expect(inputs).toHaveLength(1)
  expect(sent(1)[0]).toEqual(sent(0)[0])
})

it("holds a last call to the format, under the same instructions", async () => {
  const { body, model, sent, weather } = await setUp(forecaster, { api: "chat" })
  const agent = Agent.make("a", { model, tools: [weather], outputSchema, maxSteps: 1, onLimit: "answer" })
  await Effect.runPromise(Agent.run(agent, "Go"))

  expect([hasFormat(body(0)), hasFormat(body(1))]).toEqual([false, true])
  expect(sent(1)[0]).toEqual(sent(0)[0])
})

it("holds a model to the format when it answers in prose after its tool has run", async () => {
  const script = (turn: Turn) => {
    if (hasFormat(turn.body)) return { text: '{"forecast":"Sunny"}' }
    return holds("Sunny in Oslo")(turn.body) ? { text: "It is sunny." } : call({ city: "Oslo" })
  }
  const { inputs, model, weather } = await setUp(script, { api: "chat" })
  const agent = Agent.make("a", { model, tools: [weather], outputSchema, maxSteps: 3 })

  expect((await Effect.runPromise(Agent.run(agent, "Go"))).output).toEqual({ forecast: "Sunny" })
  expect(inputs).toHaveLength(1)
})

it("leaves a model free to call its tool when it has only spoken of doing so", async () => {
  const script = [{ text: "I will look." }, call({ city: "Oslo" }), { text: '{"forecast":"Sunny"}' }]
  const { body, model, weather } = await setUp(script, { api: "chat" })
  await Effect.runPromise(Agent.run(Agent.make("a", { model, tools: [weather], outputSchema }), "Go"))

  expect(hasFormat(body(1))).toBe(false)
})

describe.each(apis)("over %s", (api) => {
  it.each([
    "json mode cannot be combined with tool/function calling",
    "Function calling with a response mime type: 'application/json' is unsupported",
    '"tools" is incompatible with "response_format"',
    "Cannot specify response format and function call at the same time"
  ])("gives typed output where a format with tools is refused: %s", async (message) => {
    const script = enforcing([rule(hasFormat, message)], forecaster)
    const { model, standIn, weather } = await setUp(script, { api })
    const agent = Agent.make("a", { model, tools: [weather], outputSchema, maxSteps: 1, onLimit: "answer" })

    expect((await Effect.runPromise(Agent.run(agent, "Go"))).output).toEqual({ forecast: "Sunny in Oslo" })
    expect(standIn.requests).toHaveLength(3)
  })

  it("states a refused schema in the instructions, and still sends another schema as a format", async () => {
    const refusing = rule((body) => hasFormat(body) && holds("forecast")(body), "'json_schema' is not supported")
    const script = enforcing([refusing], (turn) => (hasFormat(turn.body) ? { text: '{"n":1}' } : forecaster(turn)))
    const { model } = await setUp(script, { api })
    const first = await Effect.runPromise(Agent.run(Agent.make("a", { model, outputSchema }), "Go"))
    const counter = Agent.make("b", { model, outputSchema: Schema.Struct({ n: Schema.Finite }) })

    expect(first.output).toEqual({ forecast: "Fog" })
    expect((await Effect.runPromise(Agent.run(counter, "Go"))).output).toEqual({ n: 1 })
  })
})
