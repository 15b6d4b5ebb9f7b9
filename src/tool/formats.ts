import * as Result from "effect/Result"
import type { JsonSchema } from "../schema/json.ts"
import { anthropicStrict, openAiStrict, portable, type StrictSchema } from "../schema/portable.ts"
import { warn } from "../schema/warn.ts"
import type { WireSchema } from "../schema/wire.ts"

/** What a model is told of a tool. `inputSchema` is the original, in any dialect. */
export interface ToolDefinition {
  readonly name: string
  readonly description: string
  readonly inputSchema: JsonSchema
}

/** How tools are written for a provider. */
export interface FormatOptions {
  /** Has the provider hold the model to the schema. A tool that cannot be strict goes without, with a warning. Default: off. */
  readonly strict?: boolean | undefined
}

/** A tool for OpenAI's Chat Completions API. */
export interface OpenAITool {
  type: "function"
  function: { name: string; description: string; parameters: WireSchema; strict?: boolean }
}

/** A tool for OpenAI's Responses API. */
export interface OpenAIResponsesTool {
  type: "function"
  name: string
  description: string
  parameters: WireSchema
  strict: boolean
}

/** A tool for Anthropic's Messages API. */
export interface AnthropicTool {
  name: string
  description: string
  input_schema: WireSchema
  strict?: boolean
}

const maxChatTools = 128
const maxOpenAiDescription = 1024

const warned = new WeakMap<JsonSchema, Set<string>>()

/** Tools are often written out for every request, and one warning is enough. */
const warnOnce = ({ inputSchema }: ToolDefinition, message: string): void => {
  const messages = warned.get(inputSchema) ?? new Set()
  if (!messages.has(message)) warn(message)
  warned.set(inputSchema, messages.add(message))
}

const schemaFor = (
  tool: ToolDefinition,
  provider: string,
  rewrite: ((schema: JsonSchema) => Result.Result<StrictSchema, string>) | undefined
): { readonly schema: WireSchema; readonly strict: boolean } => {
  const result = rewrite?.(tool.inputSchema)
  if (result && Result.isSuccess(result)) return { schema: result.success.schema, strict: true }
  if (result) warnOnce(tool, `The tool ${JSON.stringify(tool.name)} is not strict for ${provider}: ${result.failure}.`)
  return { schema: portable(tool.inputSchema, { costlyPatterns: true }), strict: false }
}

/** A description that is too long is given whole in the schema's own, which has no limit. */
const forOpenAi = (tool: ToolDefinition, options: FormatOptions | undefined): Omit<OpenAIResponsesTool, "type"> => {
  const { schema, strict } = schemaFor(tool, "OpenAI", options?.strict ? openAiStrict : undefined)
  const text = tool.description.toWellFormed()
  if (text.length <= maxOpenAiDescription) return { name: tool.name, description: text, parameters: schema, strict }
  // The whole text is repeated, so that no sentence reaches the model only in halves.
  const description = typeof schema.description === "string" ? `${text}\n\n${schema.description}` : text
  const start = text.slice(0, maxOpenAiDescription - 1).replace(/[\ud800-\udbff]$/, "")
  return { name: tool.name, description: `${start}…`, parameters: { ...schema, description }, strict }
}

/** Writes tools for OpenAI's Chat Completions API and the servers that imitate it. */
export const toOpenAITools = (tools: ReadonlyArray<ToolDefinition>, options?: FormatOptions): Array<OpenAITool> => {
  const excess = tools[maxChatTools]
  if (excess) {
    warnOnce(excess, `OpenAI's Chat Completions API may refuse ${tools.length} tools: its limit is ${maxChatTools}.`)
  }
  return tools.map((tool) => {
    const { strict, ...rest } = forOpenAi(tool, options)
    return { type: "function", function: strict ? { ...rest, strict } : rest }
  })
}

/** Writes tools for OpenAI's Responses API. `strict` is always sent, since leaving it out turns it on. */
export const toOpenAIResponsesTools = (
  tools: ReadonlyArray<ToolDefinition>,
  options?: FormatOptions
): Array<OpenAIResponsesTool> => tools.map((tool) => ({ type: "function", ...forOpenAi(tool, options) }))

/** Writes tools for Anthropic's Messages API. Its budget for strict tools goes to the first ones that fit. */
export const toAnthropicTools = (
  tools: ReadonlyArray<ToolDefinition>,
  options?: FormatOptions
): Array<AnthropicTool> => {
  const left = { tools: 20, optionals: 24, unions: 16 }
  const withinBudget = (schema: JsonSchema): Result.Result<StrictSchema, string> =>
    Result.flatMap(anthropicStrict(schema), (strict) => {
      if (left.tools === 0 || strict.optionals > left.optionals || strict.unions > left.unions) {
        return Result.fail("one request may have only 20 strict tools, with 24 optional and 16 union parameters in all")
      }
      left.tools -= 1
      left.optionals -= strict.optionals
      left.unions -= strict.unions
      return Result.succeed(strict)
    })
  return tools.map((tool) => {
    const { schema, strict } = schemaFor(tool, "Anthropic", options?.strict ? withinBudget : undefined)
    const description = tool.description.toWellFormed()
    return { name: tool.name, description, input_schema: schema, ...(strict && { strict }) }
  })
}
