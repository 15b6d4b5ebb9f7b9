import { Effect, Schema } from "effect"
import { Agent, Tool } from "effect-troupe"
import { describe, expect, it } from "vitest"
import { z } from "zod"
import type { SchemaSource } from "../../../src/schema/compile.ts"
import type { Answer, Turn } from "../../stand-ins/index.ts"
import { apis, call, setUp } from "./kit.ts"

const object = (properties: object, required: Array<string> = []) => ({ type: "object", properties, required })
const either = { oneOf: [object({ a: { type: "string" } }, ["a"]), object({ b: { type: "number" } }, ["b"])] }
const word = object({ word: { type: "string", pattern: "^(?!x)\\p{L}+$" } })

describe.each(apis)("over %s", (api) => {
  /** Has the model make a call, and answer with the result that it was sent. */
  const use = async (inputSchema: SchemaSource, reply: Answer) => {
    const script = ({ results }: Turn) => (results[0] ? { text: results[0].text } : reply)
    const { body, model } = await setUp(script, { api })
    const inputs: Array<unknown> = []
    const execute = (input: unknown) => Effect.sync(() => (inputs.push(input), "ok"))
    const tools = [Tool.make("weather", { description: "Tells the weather", inputSchema, execute })]
    const { text } = await Effect.runPromise(Agent.run(Agent.make("a", { instructions: "", model, tools }), "Go"))
    return { inputs, text, wire: JSON.stringify(body(0).tools) }
  }

  it.each([
    ["a choice at its root", either, { b: 1 }],
    ["a zod tuple", z.object({ at: z.tuple([z.number(), z.string()]) }), { at: [1, "a"] }],
    ["no parameters", { type: "object" }, {}],
    ["an inner array without items", object({ rows: { type: "array", items: { type: "array" } } }), { rows: [[1]] }],
    ["a bracketed key", object({ "filter[id]": { type: "string" } }), { "filter[id]": "a" }],
    ["a validator's stock pattern", z.object({ to: z.email() }), { to: "a@example.com" }],
    ["a pattern that the provider cannot compile", word, { word: "é" }]
  ])("runs a tool whose schema has %s", async (_, schema, input) => {
    expect(await use(schema, call(input))).toMatchObject({ inputs: [input], text: "ok" })
  })

  it("maps a renamed key back", async () => {
    const schema = object({ "filter[id]": { type: "string" } })
    const alias = /"properties":\{"([\w.-]+)"/.exec((await use(schema, call({}))).wire)?.[1] ?? ""

    expect((await use(schema, call({ [alias]: "a" }))).inputs).toEqual([{ "filter[id]": "a" }])
  })

  it("does not let the server make a tool strict", async () => {
    const { wire } = await use(word, call({}))

    expect(/"strict":(\w+)/.exec(wire)?.[1]).toBe(api === "responses" ? "false" : undefined)
  })

  it("decodes arguments once", async () => {
    expect((await use(Schema.Struct({ n: Schema.FiniteFromString }), call({ n: "1" }))).inputs).toEqual([{ n: 1 }])
  })

  it("reads empty arguments as none", async () => {
    expect((await use(word, call(""))).inputs).toEqual([{}])
  })

  it.each([
    ["input that fits neither choice", either, call({}), /^Error/],
    ["a pattern that it was not sent", word, call({ word: "x" }), /word.*pattern/s],
    ["the path and rule of an invalid argument", word, call({ word: 1 }), /word.*string/s],
    ["malformed JSON", word, call("{word: 1}"), /JSON/],
    ["the real names when it invents one", word, call({}, "climate"), /climate.*weather/s],
    ["a call that was cut short", word, { ...call('{"word":"a'), stop: "length" }, /cut/],
    ["a cut call that looks whole", word, { ...call({ word: "a" }), stop: "length" }, /cut/]
  ])("tells the model of %s, runs nothing and goes on", async (_, schema, reply, told) => {
    expect(await use(schema, reply)).toMatchObject({ inputs: [], text: expect.stringMatching(told) })
  })
})
