import type Anthropic from "@anthropic-ai/sdk"
import type OpenAI from "openai"
import { beforeEach, expect, expectTypeOf, it, vi } from "vitest"
import { toAnthropicTools, toOpenAIResponsesTools, toOpenAITools } from "../../src/tool/formats.ts"
import { anthropicToolsFault, chatToolsFault } from "../stand-ins/rules.ts"

const tool = (name: string, properties: object = { city: { type: "string" } }, description = "A tool") => ({
  name,
  description,
  inputSchema: { type: "object", properties }
})
const many = (length: number, properties?: object) => Array.from({ length }, (_, n) => tool(`t${n}`, properties))

let warnings: Array<string>
beforeEach(() => {
  warnings = []
  const spy = vi.spyOn(process, "emitWarning").mockImplementation((warning) => void warnings.push(String(warning)))
  return () => spy.mockRestore()
})

it("gives the SDKs' own tool types", () => {
  expectTypeOf(toOpenAITools([])).toExtend<Array<OpenAI.ChatCompletionTool>>()
  expectTypeOf(toOpenAIResponsesTools([])).toExtend<Array<OpenAI.Responses.Tool>>()
  expectTypeOf(toAnthropicTools([])).toExtend<Array<Anthropic.Tool>>()
})

it("passes a plain schema on as it is, and is not strict unless asked", () => {
  const { inputSchema, ...about } = tool("weather")
  const tools = [{ ...about, inputSchema }]
  expect(toOpenAITools(tools)).toStrictEqual([{ type: "function", function: { ...about, parameters: inputSchema } }])
  expect(toOpenAIResponsesTools(tools)).toStrictEqual([
    { type: "function", ...about, parameters: inputSchema, strict: false }
  ])
  expect(toAnthropicTools(tools)).toStrictEqual([{ ...about, input_schema: inputSchema }])
})

it("sends a tool that cannot be strict without it, and warns once", () => {
  const tools = [tool("plain"), tool("bag", { extra: {} })]
  toOpenAITools(tools, { strict: true })
  expect(toOpenAIResponsesTools(tools, { strict: true }).map(({ strict }) => strict)).toEqual([true, false])
  expect(warnings).toEqual(['The tool "bag" is not strict for OpenAI: extra has no type.'])
})

it.each([
  ["tools", {}, 20],
  ["optional parameters", { a: { type: "string" }, b: { type: "string" } }, 12],
  ["unions", { a: { type: ["string", "null"] } }, 16]
])("stays within Anthropic's budget of strict %s", (_, properties, fitting) => {
  const tools = toAnthropicTools(many(25, properties), { strict: true })
  expect(anthropicToolsFault(tools)).toBeUndefined()
  expect(tools.filter(({ strict }) => strict)).toHaveLength(fitting)
  expect(warnings).toHaveLength(25 - fitting)
})

it("keeps every tool past Chat's limit, and warns", () => {
  expect(toOpenAITools(many(129))).toHaveLength(129)
  expect(warnings).toEqual([expect.stringContaining("129 tools")])
})

it("loses nothing of a long description", () => {
  const description = "😀".repeat(2000)
  const tools = toOpenAITools([tool("long", {}, description)])
  expect(chatToolsFault(tools)).toBeUndefined()
  expect(tools[0]?.function.description.isWellFormed()).toBe(true)
  expect(tools[0]?.function.parameters.description).toBe(description)
})

it("sends no lone surrogate", () => {
  const tools = toAnthropicTools([tool("odd", { "\ud800": { description: "\udc00", enum: ["a"] } }, "\ud83d")])
  expect(JSON.stringify(tools)).not.toMatch(/(?<!\\)\\ud[89a-f]/)
})

it.each([false, true])("is not affected by changes to an earlier result (strict: %s)", (strict) => {
  const tools = [tool("pick", { speed: { type: "string", enum: ["slow"] } })]
  const first = toOpenAITools(tools, { strict })
  const before = structuredClone(first)
  const empty = (value: unknown): void => {
    if (typeof value !== "object" || value === null) return
    for (const [key, member] of Object.entries(value)) {
      empty(member)
      Reflect.deleteProperty(value, key)
    }
  }
  empty(first)
  expect(toOpenAITools(tools, { strict })).toEqual(before)
})
