import type { JsonSchema } from "../../src/schema/compile.ts"
import { isRecord } from "../../src/schema/json.ts"
import { layoutOf } from "../../src/schema/layout.ts"
import { toAnthropicTools, toOpenAIResponsesTools, toOpenAITools } from "../../src/tool/formats.ts"
import { anthropicToolsFault, chatToolsFault, responsesToolsFault } from "../stand-ins/rules.ts"
import { Absent } from "./generate.ts"

/** A schema in every format, strict and not, with what the stand-ins hold against each. */
export const everyFormat = (inputSchema: JsonSchema) =>
  [false, true].flatMap((strict) => {
    const tools = [{ name: "tool", description: "A tool", inputSchema }]
    const chat = toOpenAITools(tools, { strict })
    const responses = toOpenAIResponsesTools(tools, { strict })
    const anthropic = toAnthropicTools(tools, { strict })
    const faults = (check: typeof chatToolsFault, list: unknown) =>
      [true, false].flatMap((pedantic) => check(list, { pedantic })?.message ?? [])
    return [
      { api: "chat", ...chat[0]!.function, faults: faults(chatToolsFault, chat) },
      { api: "responses", ...responses[0]!, faults: faults(responsesToolsFault, responses) },
      {
        api: "anthropic",
        ...anthropic[0]!,
        parameters: anthropic[0]!.input_schema,
        faults: faults(anthropicToolsFault, anthropic)
      }
    ]
  })

/** A sample with its keys renamed and each absent key given `fill`'s value, or left out. */
export const spell = (
  value: unknown,
  fill: (absent: Absent) => null | undefined = () => undefined,
  rename = (key: string) => key
): unknown => {
  if (value instanceof Absent) return fill(value)
  if (Array.isArray(value)) return value.map((item) => spell(item, fill, rename))
  if (!isRecord(value)) return value
  const entries = Object.entries(value).map(([key, member]) => [rename(key), spell(member, fill, rename)])
  return Object.fromEntries(entries.filter(([, member]) => member !== undefined))
}

/** What a model sends for a sample. Held to OpenAI's strict mode, it sends null for every key that it leaves out. */
export const onWire = (schema: JsonSchema, sample: unknown, offered?: Record<string, unknown>): unknown => {
  const { aliases, wrapped } = layoutOf(schema)
  const value = spell(sample, offered && (() => null), (key) => aliases.get(key) ?? key)
  if (wrapped || !isRecord(value)) return { input: value }
  return { ...Object.fromEntries(Object.keys(offered ?? {}).map((key) => [key, null])), ...value }
}
