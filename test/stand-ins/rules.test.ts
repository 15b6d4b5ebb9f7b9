import { describe, expect, it } from "vitest"
import type { Json } from "./json.ts"
import { anthropicToolsFault, chatToolsFault, responsesToolsFault } from "./rules.ts"

type Tool = { name?: string; description?: string; schema?: Json; strict?: boolean }

const closed = (properties: Json, required = Object.keys(properties)) => ({
  type: "object",
  properties,
  required,
  additionalProperties: false
})
const text = { type: "string" }
const times = <A>(count: number, make: (n: number) => A) => Array.from({ length: count }, (_, n) => make(n))
const fields = (count: number, schema: Json = text) => Object.fromEntries(times(count, (n) => [`p${n}`, schema]))
const nested = (depth: number): Json => (depth === 0 ? text : closed({ a: nested(depth - 1) }))
const root = (schema: Json): Array<Tool> => [{ schema }]
const loose = (a: Json) => root({ type: "object", properties: { a } })
const strictRoot = (schema: Json): Array<Tool> => [{ schema, strict: true }]
const strict = (a: Json) => strictRoot(closed({ a }))
const named = (name: string): Array<Tool> => [{ name }]
const matching = (pattern: string) => ({ ...text, pattern })
const choices = (count: number, width: number) => ({ ...text, enum: times(count, (n) => `${n}`.padStart(width, "x")) })
const twice = (schema: Json) => [...strictRoot(schema), ...strictRoot(schema)]

const faultsOf = (tools: Array<Tool>, pedantic: boolean) => {
  const all = tools.map(({ schema = closed({}), ...tool }, n) => ({
    schema,
    tool: { name: `t${n}`, strict: false, ...tool }
  }))
  return {
    chat: chatToolsFault(
      all.map(({ schema, tool }) => ({ type: "function", function: { ...tool, parameters: schema } })),
      { pedantic }
    ),
    responses: responsesToolsFault(
      all.map(({ schema, tool }) => ({ type: "function", ...tool, parameters: schema })),
      { pedantic }
    ),
    anthropic: anthropicToolsFault(
      all.map(({ schema, tool }) => ({ ...tool, input_schema: schema })),
      { pedantic }
    )
  }
}

/** The APIs that refuse the tools, with a question mark on those that do so only when pedantic. */
const refusers = (tools: Array<Tool>) => {
  const [sure, suspected] = [faultsOf(tools, false), faultsOf(tools, true)]
  return (["chat", "responses", "anthropic"] as const)
    .flatMap((api) => (sure[api] ? [api] : suspected[api] ? [`${api}?`] : []))
    .join(" ")
}

const all = "chat responses anthropic"
const openai = "chat responses"

const cases: Array<[what: string, refusedBy: string, bad: Array<Tool>, good: Array<Tool>]> = [
  ["a dot in a name", all, named("a.b"), named("1a_b-c")],
  ["an empty name", all, named(""), named("a")],
  ["a name over 64 characters", "chat responses?", named("a".repeat(65)), named("a".repeat(64))],
  ["a name over 128 characters", all, named("a".repeat(129)), named("a")],
  ["two tools with one name", "anthropic", [{ name: "a" }, { name: "a" }], [{}, {}]],
  ["a long description", "chat?", [{ description: "a".repeat(1025) }], [{ description: "a".repeat(1024) }]],
  ["over 128 tools", "chat", times(129, () => ({})), times(128, () => ({}))],
  ["no tools", "chat?", [], [{}]],
  ["a root that is not an object", all, root(text), root(closed({}))],
  ["a union at the root", all, root({ ...closed({}), anyOf: [closed({})] }), loose({ anyOf: [text] })],
  ["a negation at the root", openai, root({ ...closed({}), not: text }), loose({ not: text })],
  ["a root without properties", openai, root({ type: "object" }), loose({ type: "object" })],
  [
    "an inner array without items",
    openai,
    loose({ anyOf: [{ type: ["array", "null"] }] }),
    loose({ type: "array", items: {} })
  ],
  [
    "a list as items",
    all,
    loose({ type: "array", items: [text] }),
    loose({ type: "array", prefixItems: [text], items: text })
  ],
  [
    "a boolean exclusiveMinimum",
    "chat? responses? anthropic",
    loose({ exclusiveMinimum: true }),
    loose({ exclusiveMinimum: 0 })
  ],
  ["a Unicode property in a pattern", openai, loose(matching("\\p{L}")), loose(matching("\\\\p"))],
  ["a JavaScript named group", openai, loose(matching("(?<a>b)")), loose(matching("(?P<a>b)"))],
  ["a range that starts at a class", openai, loose(matching("[\\w-.]")), loose(matching("[\\w.-]\\u00e9"))],
  ["an unclosed group", openai, loose(matching("(a")), loose(matching("\\(a"))],
  ["lookaround", "responses?", loose(matching("(?!a)b")), loose(matching("[(?!a)]b"))],
  ["brackets in a key", "anthropic", root(closed({ "a[b]": text })), root(closed({ "a.b": text }))],
  [
    "brackets in an inner key",
    "anthropic?",
    loose(closed({ "a[b]": text })),
    loose(closed({ pattern: text, not: text }))
  ],
  ["strict: an open object", all, strict({ type: "object", properties: {} }), strict(closed({}))],
  ["strict: an optional key", openai, strictRoot(closed({ a: text }, [])), strict({ type: ["string", "null"] })],
  ["strict: oneOf", all, strict({ oneOf: [text] }), strict({ anyOf: [text] })],
  ["strict: anyOf beside type", "anthropic", strict({ ...text, anyOf: [text] }), strict({ anyOf: [text] })],
  [
    "strict: uniqueItems",
    all,
    strict({ type: "array", items: text, uniqueItems: true }),
    strict({ type: "array", items: text })
  ],
  ["strict: a boolean schema", openai, strict({ type: "array", items: true }), strict({ type: "array", items: text })],
  ["strict: an untyped schema", "chat? responses?", strict({}), strict({ const: 1 })],
  [
    "strict: an external reference",
    all,
    strict({ $ref: "other.json" }),
    strictRoot({ ...closed({ a: { $ref: "#/$defs/b" }, c: { $ref: "#/$defs/b" } }), $defs: { b: text } })
  ],
  [
    "strict: a rule beside a reference",
    openai,
    strictRoot(closed({ a: text, b: { $ref: "#/properties/a", ...text } })),
    strictRoot(closed({ a: text, b: { $ref: "#/properties/a" } }))
  ],
  ["strict: recursion", "anthropic", strict({ anyOf: [{ $ref: "#" }, text] }), loose({ $ref: "#" })],
  ["strict: number bounds", "anthropic", strict({ type: "number", minimum: 0 }), loose({ type: "number", minimum: 0 })],
  [
    "strict: minItems over 1",
    "anthropic",
    strict({ type: "array", items: text, minItems: 2 }),
    strict({ type: "array", items: text, minItems: 1 })
  ],
  ["strict: an enum of objects", "anthropic", strict({ enum: [{}] }), strict({ enum: [1, null] })],
  ["strict: lookaround", "responses anthropic", strict(matching("(?=a)")), strict(matching("(?:a)"))],
  ["strict: a word boundary", "anthropic", strict(matching("\\ba")), strict(matching("\\da"))],
  [
    "strict: the uri format",
    "chat? responses?",
    strict({ ...text, format: "uri" }),
    strict({ ...text, format: "uuid" })
  ],
  [
    "strict: an unknown format",
    "chat? responses? anthropic",
    strict({ ...text, format: "path" }),
    loose({ ...text, format: "path" })
  ],
  ["strict: over 5,000 properties", openai, strictRoot(closed(fields(5001))), strictRoot(closed(fields(5000)))],
  ["strict: over 10 levels", openai, strictRoot(nested(11)), strictRoot(nested(10))],
  ["strict: over 1,000 enum values", openai, strict(choices(1001, 4)), strict(choices(1000, 4))],
  ["strict: a large enum of long values", openai, strict(choices(251, 60)), strict(choices(250, 61))],
  ["strict: over 120,000 characters", openai, strict(choices(1, 120_000)), strict(choices(1, 119_999))],
  ["over 20 strict tools", "anthropic", times(21, () => ({ strict: true })), times(21, (n) => ({ strict: n < 20 }))],
  [
    "over 16 unions in all strict tools",
    "anthropic",
    twice(closed(fields(9, { anyOf: [text] }))),
    twice(closed(fields(8, { anyOf: [text] })))
  ]
]

describe("the rules for tools", () => {
  it.each(cases)("%s is refused by %s", (_what, refusedBy, bad, good) => {
    expect(refusers(bad)).toBe(refusedBy)
    expect(refusers(good)).toBe("")
  })

  it("Anthropic allows 24 optional parameters in all strict tools", () => {
    expect(faultsOf(twice(closed(fields(12), [])), true).anthropic).toBeUndefined()
    expect(faultsOf(twice(closed(fields(13), [])), false).anthropic?.message).toContain("optional parameters (26)")
  })

  it("a fault names the tool in each API's own way", () => {
    expect(faultsOf([{}, { schema: text }], true)).toMatchObject({
      chat: { param: "tools[1].function.parameters", code: "invalid_function_parameters" },
      responses: { param: "tools[1].parameters", code: "invalid_function_parameters" },
      anthropic: { message: "tools.1.custom.input_schema.type: Input should be 'object'" }
    })
  })
})
