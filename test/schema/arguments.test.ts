import { Result } from "effect"
import { expect, it } from "vitest"
import { readArguments } from "../../src/schema/arguments.ts"
import { compile, type JsonSchema } from "../../src/schema/compile.ts"
// The cases are model-labelled.
import cases from "../fixtures/arguments.json" with { type: "json" }

const outcome = (schema: JsonSchema, raw: unknown) => {
  const read = readArguments(schema, raw)
  if (Result.isFailure(read)) return { error: read.failure.kind === "invalidJson" ? "invalid_json" : "not_an_object" }
  const parsed = Result.try(() => compile(schema).parse(read.success))
  return Result.isSuccess(parsed) ? { input: parsed.success } : { error: "schema_mismatch" }
}

it.each(cases)("reads arguments as models send them: $id", ({ schema, raw, expect: expected }) => {
  expect(outcome(schema, raw)).toStrictEqual(expected)
})

it("leaves the caller's object as it was", () => {
  const schema = { properties: { "a b": { type: "array" }, c: { type: "string" } } }
  expect(outcome(schema, Object.freeze({ a_b: "[1]", c: null }))).toStrictEqual({ input: { "a b": [1] } })
})

it("takes a root that is no object wrapped or bare, but never cut short", () => {
  const text = { type: "string" }
  for (const raw of ['{"input":"hi"}', '"hi"', "hi", { input: "hi" }])
    expect(outcome(text, raw)).toEqual({ input: "hi" })
  expect(outcome(text, "42")).toEqual({ input: "42" })
  expect(outcome(text, '{"input":"h')).toEqual({ error: "invalid_json" })
  expect(outcome({ type: "array" }, "[1]")).toEqual({ input: [1] })
})

it("keeps __proto__ a plain key", () => {
  const schema = JSON.parse('{"properties":{"__proto__":{"properties":{"a":{"type":"string"}}}}}')
  const { input } = outcome(schema, '{"__proto__":{"a":null,"b":1}}')
  expect(JSON.stringify(input)).toBe('{"__proto__":{"b":1}}')
  expect(Object.getPrototypeOf(input)).toBe(Object.prototype)
})

it("refuses bottomless arguments without overflowing the stack", () => {
  const raw = `{"a":${"[".repeat(20_000)}${"]".repeat(20_000)}}`
  expect(outcome({ properties: { a: { items: { $ref: "#/properties/a" } } } }, raw)).toEqual({
    error: "schema_mismatch"
  })
})
