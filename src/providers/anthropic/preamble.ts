/**
 * What comes before the messages, and stays the same for a whole run: the tools, the system text and the output format.
 */
import type Anthropic from "@anthropic-ai/sdk"
import * as Result from "effect/Result"
import type { Request } from "../../model/definition.ts"
import { type JsonSchema, memoize } from "../../schema/json.ts"
import { anthropicStrict, portable, type StrictSchema } from "../../schema/portable.ts"
import { toAnthropicTools } from "../../tool/formats.ts"
import { digestOf } from "../json.ts"
import { cacheMarker, textBlocks } from "./blocks.ts"

interface Preamble {
  readonly tools: Array<Anthropic.Tool>
  readonly system: Array<Anthropic.TextBlockParam> | undefined
  readonly format: Anthropic.JSONOutputFormat | undefined
  /** Changes when the tools or the system text do. */
  readonly digest: string
}

const strictOf = memoize(anthropicStrict)

const askFor = memoize(
  (schema: JsonSchema) =>
    `Give your final answer as JSON alone, fitting this JSON Schema:\n${JSON.stringify(portable(schema, { costlyPatterns: true }))}`
)

/** The output format shares one budget with the strict tools. */
const fitsBudget = (schemas: ReadonlyArray<StrictSchema>): boolean =>
  schemas.reduce((sum, { optionals }) => sum + optionals, 0) <= 24 &&
  schemas.reduce((sum, { unions }) => sum + unions, 0) <= 16

export const makePreamble = (options: {
  readonly cache: boolean
  readonly strict: boolean
}): ((request: Request) => Preamble) => {
  const marked = <Block>(blocks: Array<Block>): Array<Block> =>
    blocks.map((block, index) => (options.cache && index === blocks.length - 1 ? { ...block, ...cacheMarker } : block))

  const convert = memoize((definitions: Request["tools"]) => {
    const tools = toAnthropicTools(definitions, options)
    const strictSchemas = definitions.flatMap(({ inputSchema }, index) =>
      tools[index]?.strict ? (Result.getOrUndefined(strictOf(inputSchema)) ?? []) : []
    )
    return { tools: marked(tools), digest: digestOf(tools), strictSchemas }
  })

  return ({ instructions, outputSchema, tools: definitions }) => {
    const { digest, strictSchemas, tools } = convert(definitions)
    const output = outputSchema && Result.getOrUndefined(strictOf(outputSchema))
    const isEnforced = output !== undefined && fitsBudget([...strictSchemas, output])
    const system = [instructions, outputSchema && !isEnforced ? askFor(outputSchema) : ""].flatMap(textBlocks)
    return {
      tools,
      system: system.length > 0 ? marked(system) : undefined,
      format: isEnforced ? { type: "json_schema", schema: output.schema } : undefined,
      digest: digestOf([digest, system])
    }
  }
}
