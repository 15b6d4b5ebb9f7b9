import { anyOf, anything, type JsonSchema, maxDepth, type Node, nothing, rulesOf } from "./json.ts"
import { layoutOf } from "./layout.ts"
import { isLinearPattern } from "./patterns.ts"
import { extrasOf } from "./shapes.ts"
import {
  choiceOf,
  definitionName,
  finish,
  isScalar,
  itemsOf,
  keywordsOf,
  propertiesOf,
  type Wire,
  type WireSchema
} from "./wire.ts"

export { anthropicStrict, openAiStrict, type StrictSchema } from "./strict.ts"

const maxNodes = 50_000

const kept = new Set([
  ..."title default examples format minLength maxLength minimum maximum exclusiveMinimum".split(" "),
  ..."exclusiveMaximum multipleOf minItems maxItems uniqueItems minProperties maxProperties".split(" ")
])

/**
 * The schema in a form that every provider accepts when not strict. What it cannot say is put in descriptions, and
 * `readArguments` undoes its rewrites. Each call returns a fresh copy.
 *
 * A pattern that may backtrack is only hinted at, since a reader such as an MCP client may run it with no time limit.
 * Pass `costlyPatterns` for a result that goes to a provider.
 */
export const portable = (schema: JsonSchema, options?: { readonly costlyPatterns?: boolean }): WireSchema => {
  const layout = layoutOf(schema)
  const references = new Set<string>()
  let size = 0

  const keeps = (keyword: string, value: unknown, depth: number): boolean => {
    if (keyword === "pattern") return options?.costlyPatterns === true || isLinearPattern(String(value))
    if (keyword !== "enum" && keyword !== "const") return kept.has(keyword)
    // A listed object would not match once its keys are renamed.
    return depth > 0 && (layout.aliases.size === 0 || [value].flat().every(isScalar))
  }

  const write = (node: Node, depth: number): Wire => {
    if (node === nothing || depth > maxDepth || ++size > maxNodes) return {}
    const child = (inner: Node): Wire => write(inner, depth + 1)
    const wire = keywordsOf(layout, node, (keyword, value) => keeps(keyword, value, depth))
    if (node.$ref !== undefined && layout.document.fault === undefined) {
      wire.$ref = node.$ref
      references.add(node.$ref)
    }
    if (node.properties ?? node.type?.includes("object")) wire.properties = propertiesOf(layout, node, child)
    if (node.required) wire.required = node.required.map((key) => layout.aliases.get(key) ?? key)
    if (node.additionalProperties) {
      const extras = extrasOf(node)
      const isFree = extras.some((extra) => rulesOf(extra).length === 0)
      wire.additionalProperties = extras.length > 0 && (isFree || child(anyOf(extras)))
    }
    if (node.items ?? node.prefixItems ?? node.type?.includes("array")) {
      const items = itemsOf(node)
      wire.items = items === anything || Object.keys(items).length === 0 ? { description: "Any value." } : child(items)
      if (node.items === nothing) wire.maxItems = Math.min(node.maxItems ?? Infinity, node.prefixItems?.length ?? 0)
    }
    // Loosened choices may overlap, so `oneOf` would refuse valid input.
    const [choice, ...others] = [node.anyOf, node.oneOf]
      .map((members) => choiceOf((members ?? []).filter((member) => member !== nothing).map(child)))
      .filter((members) => members.length > 0)
    const all = [...(node.allOf ?? []).map(child), ...others.map((anyOf) => ({ anyOf }))]
    if (choice?.length === 1 && Object.keys(wire).length === 0 && all.length === 0) return { ...choice[0] }
    return { ...wire, ...(choice && { anyOf: choice }), ...(all.length > 0 && { allOf: all }) }
  }

  const root = write(layout.root, 0)
  const definitions = new Map<string, Wire>()
  for (const reference of references) {
    definitions.set(definitionName(reference), write(layout.document.definitions.get(reference) ?? anything, 1))
  }
  return finish(root, definitions)
}
