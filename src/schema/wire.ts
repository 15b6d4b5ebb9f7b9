import { anyOf, anything, clip, isRecord, type Node, nothing, own } from "./json.ts"
import type { Layout } from "./layout.ts"
import { isPortablePattern } from "./patterns.ts"
import { shapesOf, typesOf } from "./shapes.ts"

export type Wire = Record<string, unknown>

/** A schema as providers take it: an object at the root. */
export type WireSchema = { type: "object"; properties: Record<string, unknown>; [keyword: string]: unknown }

/** The keywords that each writer spells out for itself. */
const structural = new Set(
  "$ref type description properties required additionalProperties items prefixItems allOf anyOf oneOf".split(" ")
)

export const isScalar = (value: unknown): boolean => typeof value !== "object" || value === null

const withHint = (wire: Wire, hint: string): Wire => ({
  ...wire,
  description: typeof wire.description === "string" ? `${wire.description} ${hint}` : hint
})

/** JSON for a hint. A small budget stops it early on a schema whose parts are shared many times over. */
const sketch = (value: unknown): string => {
  let budget = 200
  const text = JSON.stringify(value, (_, part: unknown) => (--budget < 0 ? undefined : part === nothing ? false : part))
  return clip(text, 400)
}

/** A node's own keywords: those that `keeps` allows as they are, and the others as words in the description. */
export const keywordsOf = (layout: Layout, node: Node, keeps: (keyword: string, value: unknown) => boolean): Wire => {
  const wire: Wire = {}
  const hints: Array<string> = []
  if (node.type) wire.type = node.type.length === 1 ? node.type[0] : node.type
  if (node.description) wire.description = node.description
  for (const [keyword, value] of Object.entries(node)) {
    if (structural.has(keyword)) continue
    if (keeps(keyword, value) && (keyword !== "pattern" || isPortablePattern(String(value)))) wire[keyword] = value
    else if (keyword !== "title" && !(keyword === "default" && value === null))
      hints.push(`${keyword}: ${sketch(value)}`)
  }
  if (node.prefixItems) {
    const name = (item: Node): string =>
      item.title ??
      [...new Set(shapesOf(layout.document, item).flatMap((shape) => typesOf(shape) ?? "any"))].join(" or ")
    hints.push(`items in order: ${clip(node.prefixItems.map(name).join(", "), 400)}`)
  }
  return hints.length > 0 ? withHint(wire, `(${hints.join("; ")})`) : wire
}

/** One schema for all the items of an array, a tuple's included. */
export const itemsOf = ({ prefixItems = [], items = anything, maxItems = Infinity }: Node): Node =>
  anyOf([...prefixItems, ...(maxItems > prefixItems.length ? [items] : [])].filter((item) => item !== nothing))

/** An object's properties under their wire names. */
export const propertiesOf = (layout: Layout, node: Node, write: (child: Node, key: string) => Wire): Wire =>
  Object.fromEntries(
    Object.entries(node.properties ?? {})
      .filter(([, child]) => child !== nothing)
      .map(([key, child]) => {
        const alias = layout.aliases.get(key)
        const wire = write(child, key)
        if (alias === undefined) return [key, wire]
        return [alias, withHint(own(wire, "$ref") ? { anyOf: [wire] } : wire, `(stands for ${JSON.stringify(key)})`)]
      })
  )

/** A choice between schemas, each listed once. */
export const choiceOf = (members: ReadonlyArray<Wire>): Array<Wire> => [
  ...new Map(members.map((member) => [JSON.stringify(member), member])).values()
]

export const definitionName = (reference: string): string => reference.slice("#/$defs/".length)

/** A deep copy that shares nothing with its source and holds no lone surrogate, which Anthropic refuses. */
const copy = (value: unknown): unknown => {
  if (typeof value === "string") return value.toWellFormed()
  if (Array.isArray(value)) return value.map(copy)
  return isRecord(value) ? copyRecord(value) : value
}

const copyRecord = (record: Wire): Wire =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key.toWellFormed(), copy(value)]))

export const finish = (root: Wire, definitions: ReadonlyMap<string, Wire>): WireSchema => {
  const wire = copyRecord(definitions.size > 0 ? { ...root, $defs: Object.fromEntries(definitions) } : root)
  return { ...wire, type: "object", properties: isRecord(wire.properties) ? wire.properties : {} }
}
