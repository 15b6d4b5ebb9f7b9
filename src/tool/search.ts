/**
 * Tool search: `find_tools` and `call_tool`, which a model gets in place of a list that is too long to send.
 */
import * as Effect from "effect/Effect"
import MiniSearch from "minisearch"
import { currentFrame } from "../call/frame.ts"
import type { ToolError } from "../errors/ToolError.ts"
import { compile } from "../schema/compile.ts"
import { portable } from "../schema/portable.ts"
import { collecting } from "../support/faults.ts"
import { isActive } from "../support/modelTools.ts"
import type { Module, Tool } from "./definition.ts"
import type { ToolDefinition } from "./formats.ts"
import { read, type Request, validate } from "./pipeline.ts"

export const searchNames: ReadonlyArray<string> = ["find_tools", "call_tool"]

let segmenter: Intl.Segmenter | undefined

const words = (run: string): Array<string> => {
  if (/^\w+$/.test(run)) return [run]
  segmenter ??= new Intl.Segmenter(undefined, { granularity: "word" })
  return Array.from(segmenter.segment(run), ({ segment }) => segment)
}

const humps = /(?<=[\p{Ll}\d])(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})/u

/**
 * Indexes each word both whole and in parts: "GitHub" also as "Git" and "Hub". Chinese words are also split into
 * characters, because a query and a description may be segmented into words differently.
 */
const tokenize = (text: string): Array<string> =>
  (text.match(/[\p{L}\p{M}\p{N}]+/gu) ?? []).flatMap(words).flatMap((word) => {
    const parts = /^\p{sc=Han}+$/u.test(word) ? Array.from(word) : word.split(humps)
    return parts.length > 1 ? [word, ...parts] : word
  })

/** The tools to search, by the name that a model calls them. */
type Searchable = ReadonlyMap<string, { readonly tool: Tool<unknown>; readonly module: Module<unknown> | undefined }>

const indexes = new WeakMap<Searchable, MiniSearch>()

const indexOf = (tools: Searchable): MiniSearch => {
  let index = indexes.get(tools)
  if (index !== undefined) return index
  index = new MiniSearch({
    idField: "name",
    fields: ["id", "description", "module"],
    tokenize,
    searchOptions: {
      boost: { id: 3, description: 2 },
      prefix: (term) => term.length > 2,
      fuzzy: (term) => (term.length > 4 && !/\d/.test(term) ? 0.2 : false)
    }
  })
  for (const [name, { module, tool }] of tools) {
    index.add({
      name,
      id: tool.id,
      description: tool.description,
      module: module && `${module.id} ${module.description}`
    })
  }
  indexes.set(tools, index)
  return index
}

const findInput = compile({
  type: "object",
  properties: {
    query: { type: "string", maxLength: 1000, description: "A few words on what the tool should do" },
    limit: { type: "integer", minimum: 1, maximum: 50, description: "Default: 8" }
  },
  required: ["query"]
})

export const findTools = (tools: Searchable, inactive: ReadonlySet<string>): Tool => ({
  id: "find_tools",
  description:
    "Searches the tools that are not listed, and gives their names and input schemas. Run one with call_tool.",
  inputSchema: findInput,
  idempotent: true,
  execute: ({ limit = 8, query }: { query: string; limit?: number }) =>
    Effect.map(currentFrame, ({ tree }) => {
      const found: Array<ToolDefinition> = []
      for (const name of new Set([
        query.trim(),
        ...indexOf(tools)
          .search(query)
          .map(({ id }) => String(id))
      ])) {
        const tool = tools.get(name)?.tool
        if (tool === undefined || inactive.has(name) || !collecting([], name, () => isActive(tool, tree.context)))
          continue
        const inputSchema = portable(tool.inputSchema.jsonSchema)
        if (found.push({ name, description: tool.description, inputSchema }) === limit) break
      }
      return found
    })
})

const callInput = compile({
  type: "object",
  properties: {
    name: { type: "string", description: "A name that find_tools gave" },
    arguments: { type: "object", description: "Input that fits that tool's schema" }
  },
  required: ["name"],
  additionalProperties: false
})

export const callTool: ToolDefinition = {
  name: "call_tool",
  description: "Runs a tool that find_tools gave.",
  inputSchema: callInput.jsonSchema
}

/** Unwraps a `call_tool` request. The inner call takes the same key, so events and the journal show a single call. */
export const readCallTool = Effect.fnUntraced(function* (request: Request): Effect.fn.Return<Request, ToolError> {
  const { fromModel, input, name } = request
  const given = fromModel ? yield* Effect.fromResult(read(name, callInput.jsonSchema, input)) : input
  const inner = yield* validate(name, callInput, given)
  return { ...request, name: inner.name, input: inner.arguments, fromModel: true }
})
