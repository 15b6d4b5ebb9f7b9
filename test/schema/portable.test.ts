import { Validator } from "@cfworker/json-schema"
import { Ajv2020 } from "ajv/dist/2020.js"
import { Result } from "effect"
import { beforeAll, describe, expect, it, vi } from "vitest"
import { readArguments } from "../../src/schema/arguments.ts"
import { compile, type JsonSchema } from "../../src/schema/compile.ts"
import { anthropicStrict, openAiStrict, portable } from "../../src/schema/portable.ts"
// The cases are model-labelled.
import cases from "../fixtures/schemas.json" with { type: "json" }
import { everyFormat, onWire, spell } from "./formats.ts"
import { generate } from "./generate.ts"

const ajv = new Ajv2020({ strict: false, validateFormats: false, validateSchema: false, code: { optimize: false } })
const read = (schema: JsonSchema, wire: unknown) =>
  compile(schema).parse(Result.getOrThrow(readArguments(schema, JSON.stringify(wire))))

beforeAll(() => {
  const quiet = vi.spyOn(process, "emitWarning").mockReturnValue()
  return () => quiet.mockRestore()
})

describe.each(cases)("$id", ({ schema, valid, invalid }) => {
  it("is accepted in every format", () => {
    expect(everyFormat(schema).flatMap(({ faults }) => faults)).toEqual([])
  })

  it("lets valid input through LangChain's validator and on to the handler unchanged", () => {
    for (const value of valid) {
      const wire = onWire(schema, value)
      expect(new Validator(JSON.parse(JSON.stringify(portable(schema)))).validate(wire).errors).toEqual([])
      expect(read(schema, wire)).toStrictEqual(value)
    }
  })

  it("refuses invalid input", () => {
    for (const value of invalid) expect(() => compile(schema).parse(value)).toThrow(/^Invalid input: \S/)
  })
})

it("round-trips valid input through every format, for generated schemas", { timeout: 600_000 }, () => {
  const seeds = Number(process.env.SCHEMA_SEEDS ?? 120)
  const strictApis = new Map<string, number>()
  for (let seed = 0; seed < seeds; seed++) {
    const { schema, sample } = generate(seed)
    const samples = [sample(), sample(), sample()]
    const checked = new Set<string>()
    for (const { api, strict, parameters, faults } of everyFormat(schema)) {
      const label = `seed ${seed}, ${api}, strict ${strict}`
      expect(faults, label).toEqual([])
      if (strict) strictApis.set(api, (strictApis.get(api) ?? 0) + 1)
      if (checked.has(JSON.stringify(parameters))) continue
      checked.add(JSON.stringify(parameters))
      const accepts = ajv.compile(parameters)
      const fillsNulls = strict === true && api !== "anthropic"
      for (const value of samples) {
        const wire = onWire(schema, value, fillsNulls ? parameters.properties : undefined)
        expect(accepts(wire), `${label}: ${ajv.errorsText(accepts.errors)}`).toBe(true)
        const expected = spell(value, ({ nullable }) => (fillsNulls && nullable ? null : undefined))
        expect(read(schema, wire), label).toStrictEqual(expected)
      }
    }
    for (const value of samples) expect(read(schema, spell(value)), `seed ${seed}`).toStrictEqual(spell(value))
  }
  expect(strictApis.get("chat")).toBeGreaterThan(seeds / 3)
  expect(strictApis.get("anthropic")).toBeGreaterThan(seeds / 5)
})

it("tells the model of the rules that the wire cannot hold", () => {
  const schema = { properties: { "due date": { type: "string", pattern: "^(?!-)", description: "When" } } }
  expect(portable(schema).properties).toEqual({
    due_date: { type: "string", description: 'When (pattern: "^(?!-)") (stands for "due date")' }
  })
  const bounded = Result.getOrThrow(anthropicStrict({ properties: { n: { type: "integer", minimum: 1 } } }))
  expect(bounded.schema.properties).toEqual({ n: { type: "integer", description: "(minimum: 1)" } })
})

it("gives a pattern that could hang a validator only to providers", () => {
  const schema = { properties: { a: { pattern: "^(a+)+$" }, b: { pattern: "^a+$" } } }
  expect(portable(schema).properties).toEqual({ a: { description: '(pattern: "^(a+)+$")' }, b: { pattern: "^a+$" } })
  expect(everyFormat(schema)[0]?.parameters.properties).toEqual(schema.properties)
})

it("reads a strict call of a root union whose choices have no tag", () => {
  const text = { type: "string" }
  const keyed = (key: string) => ({ type: "object", properties: { [key]: text }, required: [key] })
  const union = { anyOf: [keyed("url"), keyed("text")] }
  const either = { properties: { url: text, text }, oneOf: [{ required: ["url"] }, { required: ["text"] }] }
  for (const schema of [union, either]) {
    expect(Result.getOrThrow(openAiStrict(schema)).schema.required).toEqual(["url", "text"])
    expect(read(schema, { url: null, text: "t" })).toStrictEqual({ text: "t" })
  }
})

it("never closes a map to make it strict", () => {
  const schema = { type: "object", properties: { counts: { type: "object" } } }
  expect(openAiStrict(schema)).toEqual(Result.fail("counts is an object with free keys"))
})

it("keeps choices that multiply small", () => {
  const choices = Array.from({ length: 40 }, (_, n) => ({
    anyOf: ["a", "b"].map((key) => ({ properties: { [`${key} ${n}`]: { type: "string" } }, required: [`${key} ${n}`] }))
  }))
  const schema = { type: "object", allOf: choices }
  expect(Object.keys(portable(schema).properties)).toHaveLength(80)
  expect(everyFormat(schema).flatMap(({ faults }) => faults)).toEqual([])
  const value = Object.fromEntries(choices.map((_, n) => [`a ${n}`, "x"]))
  expect(read(schema, onWire(schema, value))).toEqual(value)
})

it("writes a tool that providers accept from a circular, doubling or bottomless schema", () => {
  const chain = (link: (next: JsonSchema) => JsonSchema, length: number) => ({
    $ref: "#/$defs/0",
    $defs: Object.fromEntries(Array.from({ length }, (_, n) => [n, link({ $ref: `#/$defs/${n + 1}` })]))
  })
  let deep: JsonSchema = { type: "string" }
  for (let n = 0; n < 20_000; n++) deep = { type: "object", properties: { a: deep } }
  const schemas = [
    { anyOf: [{ $ref: "#" }, { type: "string" }] },
    chain((next) => ({ anyOf: [next, { ...next }] }), 40),
    chain((next) => ({ type: "object", properties: { a: next, b: next } }), 40),
    chain((next) => next, 5000),
    deep
  ]
  for (const schema of schemas) expect(everyFormat(schema).flatMap(({ faults }) => faults)).toEqual([])
})
