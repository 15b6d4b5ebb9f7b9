/**
 * Rewrites a schema into the forms that providers accept: `portable` for any provider when not strict, and
 * `openAiStrict` and `anthropicStrict` for their strict modes. A rule that a form cannot express becomes a hint in a
 * description. Validation still uses the original schema.
 */
import * as Result from "effect/Result"
import {
  anyOf,
  anything,
  childPath,
  clip,
  isRecord,
  type JsonSchema,
  maxDepth,
  type Node,
  nothing,
  own,
  rulesOf,
  targetOf
} from "./json.ts"
import { type Layout, layoutOf } from "./layout.ts"
import { isLinearPattern, isPortablePattern } from "./patterns.ts"
import { allows, extrasOf, shapesOf, typesOf } from "./shapes.ts"

type Wire = Record<string, unknown>

/** A schema as providers take it: an object at the root. */
export type WireSchema = { type: "object"; properties: Record<string, unknown>; [keyword: string]: unknown }

/** The keywords that `portable` and `rewrite` write themselves, and so `keywordsOf` skips. */
const structural = new Set(
  "$ref type description properties required additionalProperties items prefixItems allOf anyOf oneOf".split(" ")
)

const isScalar = (value: unknown): boolean => typeof value !== "object" || value === null

const withHint = (wire: Wire, hint: string): Wire => ({
  ...wire,
  description: typeof wire.description === "string" ? `${wire.description} ${hint}` : hint
})

/** Short JSON for a hint. It stops after 200 values, since a schema whose parts are shared can expand without bound. */
const briefJson = (value: unknown): string => {
  let budget = 200
  const text = JSON.stringify(value, (_, part: unknown) => (--budget < 0 ? undefined : part === nothing ? false : part))
  return clip(text, 400)
}

/** A node's own keywords: those that `keeps` allows as they are, and the others as words in the description. */
const keywordsOf = (layout: Layout, node: Node, keeps: (keyword: string, value: unknown) => boolean): Wire => {
  const wire: Wire = {}
  const hints: Array<string> = []
  if (node.type) wire.type = node.type.length === 1 ? node.type[0] : node.type
  if (node.description) wire.description = node.description
  for (const [keyword, value] of Object.entries(node)) {
    if (structural.has(keyword)) continue
    if (keeps(keyword, value) && (keyword !== "pattern" || isPortablePattern(String(value)))) wire[keyword] = value
    else if (keyword !== "title" && !(keyword === "default" && value === null))
      hints.push(`${keyword}: ${briefJson(value)}`)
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
const itemsOf = ({ prefixItems = [], items = anything, maxItems = Infinity }: Node): Node =>
  anyOf([...prefixItems, ...(maxItems > prefixItems.length ? [items] : [])].filter((item) => item !== nothing))

/** An object's properties under their wire names. */
const propertiesOf = (layout: Layout, node: Node, write: (child: Node, key: string) => Wire): Wire =>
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
const choiceOf = (members: ReadonlyArray<Wire>): Array<Wire> => [
  ...new Map(members.map((member) => [JSON.stringify(member), member])).values()
]

const definitionName = (reference: string): string => reference.slice("#/$defs/".length)

/** A deep copy that shares nothing with its source and holds no lone surrogate, which Anthropic refuses. */
const copy = (value: unknown): unknown => {
  if (typeof value === "string") return value.toWellFormed()
  if (Array.isArray(value)) return value.map(copy)
  return isRecord(value) ? copyRecord(value) : value
}

const copyRecord = (record: Wire): Wire =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key.toWellFormed(), copy(value)]))

const finish = (root: Wire, definitions: ReadonlyMap<string, Wire>): WireSchema => {
  const wire = copyRecord(definitions.size > 0 ? { ...root, $defs: Object.fromEntries(definitions) } : root)
  return { ...wire, type: "object", properties: isRecord(wire.properties) ? wire.properties : {} }
}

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
 * Pass `costlyPatterns` for a result that goes to a provider, and `keepsKeys` for one whose values are not read back.
 */
export const portable = (
  schema: JsonSchema,
  options?: { readonly costlyPatterns?: boolean; readonly keepsKeys?: boolean }
): WireSchema => {
  const layout: Layout = options?.keepsKeys ? { ...layoutOf(schema), aliases: new Map() } : layoutOf(schema)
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

/** A strict schema, with its counts of optional properties and of unions, which Anthropic limits for each request. */
export interface StrictSchema {
  readonly schema: WireSchema
  readonly optionals: number
  readonly unions: number
}

/** The rules of one provider's strict mode. */
interface Dialect {
  /** Whether every key must be required, with null for a key that is left out. */
  readonly requiresAll: boolean
  readonly allowsRecursion: boolean
  readonly keeps: (keyword: string, value: unknown) => boolean
}

/** Thrown from deep inside `rewrite` or `measure`, and turned into a failure by `attempt`. */
class NoStrictForm extends Error {}

const maxLevels = 10
const formats = new Set<unknown>("date-time time date duration email hostname ipv4 ipv6 uuid".split(" "))
const common = new Set(["title", "enum", "const", "pattern"])
const bounds = new Set("minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems".split(" "))

const openAi: Dialect = {
  requiresAll: true,
  allowsRecursion: true,
  keeps: (keyword, value) => common.has(keyword) || bounds.has(keyword) || (keyword === "format" && formats.has(value))
}

const anthropic: Dialect = {
  requiresAll: false,
  allowsRecursion: false,
  keeps: (keyword, value) =>
    common.has(keyword) ||
    (keyword === "minItems" && Number(value) <= 1) ||
    (keyword === "format" && (formats.has(value) || value === "uri"))
}

const refuse = (path: string, reason: string): never => {
  throw new NoStrictForm(`${path === "" ? "its input" : path} ${reason}`)
}

/** The schema in a provider's strict form. Throws `NoStrictForm` if it has none. */
const rewrite = (schema: JsonSchema, dialect: Dialect): WireSchema => {
  const layout = layoutOf(schema)
  const { document } = layout
  const definitions = new Map<string, Wire>()
  const unfinished = new Set<string>()
  let size = 0

  const orNull = (node: Node, wire: Wire): Wire => {
    const isNullable = (shape: Node): boolean => allows(shape, "null") && (shape.enum?.includes(null) ?? true)
    if (shapesOf(document, node).some(isNullable)) return wire
    const { description, ...rest } = wire
    const members = Array.isArray(rest.anyOf) ? rest.anyOf : [rest]
    return { ...(description !== undefined && { description }), anyOf: [...members, { type: "null" }] }
  }

  const writeObject = (shape: Node, path: string, depth: number): Wire => {
    const isClosed = (shape.additionalProperties ?? shape.unevaluatedProperties) === nothing
    const isBare = Object.keys(shape.properties ?? {}).length === 0 && (depth > 0 || !shape.properties)
    if (extrasOf(shape).length > 0 || (isBare && !isClosed)) refuse(path, "is an object with free keys")
    const required = new Set(shape.required)
    for (const key of required) if (!own(shape.properties, key)) refuse(childPath(path, key), "has no type")
    const properties = propertiesOf(layout, shape, (child, key) => {
      const wire = write(child, childPath(path, key), depth + 1)
      return dialect.requiresAll && !required.has(key) ? orNull(child, wire) : wire
    })
    const names = Object.keys(properties)
    return {
      properties,
      required: dialect.requiresAll ? names : names.filter((name) => required.has(layout.originals.get(name) ?? name)),
      additionalProperties: false
    }
  }

  const writeShape = (shape: Node, path: string, depth: number): Wire => {
    const type = typesOf(shape) ?? (shape.properties ? ["object"] : refuse(path, "has no type"))
    if (shape.if ?? shape.dependentSchemas) refuse(path, "has conditional rules")
    const values = "const" in shape ? [shape.const] : (shape.enum ?? [])
    if (!values.every(isScalar) || (depth === 0 && values.length > 0)) refuse(path, "lists objects or arrays as values")
    const wire = keywordsOf(layout, { ...shape, type }, dialect.keeps)
    if (type.includes("object")) Object.assign(wire, writeObject(shape, path, depth))
    if (type.includes("array")) wire.items = write(itemsOf(shape), `${path}[]`, depth + 1)
    return wire
  }

  const write = (node: Node, path: string, depth: number): Wire => {
    if (depth > 8 * maxLevels || ++size > 20_000) refuse("", "is too large or too deep")
    const oneOf = (members: ReadonlyArray<Wire>): Wire => {
      const choice = choiceOf(
        members.flatMap((m) => (Object.keys(m).length === 1 && Array.isArray(m.anyOf) ? m.anyOf : m))
      )
      const [first = refuse(path, "accepts no value")] = choice
      const notes = keywordsOf(layout, node, () => false)
      const described = rulesOf(node).length === 1 ? notes.description : node.description
      const description = described === undefined ? {} : { description: described }
      if (choice.length > 1 || (first.$ref && described)) return { ...description, anyOf: choice }
      return { ...description, ...first }
    }
    if (rulesOf(node).length === 1) {
      const target = targetOf(document, node)
      if (target && node.$ref !== undefined) {
        const name = definitionName(node.$ref)
        if (unfinished.has(name) && !dialect.allowsRecursion) refuse(path, "is recursive")
        if (!unfinished.has(name) && !definitions.has(name)) {
          unfinished.add(name)
          definitions.set(name, write(target, path, depth + 1))
          unfinished.delete(name)
        }
        return oneOf([{ $ref: node.$ref }])
      }
      const members = node.anyOf ?? node.oneOf ?? (node.allOf?.length === 1 ? node.allOf : undefined)
      if (members) return oneOf(members.filter((m) => m !== nothing).map((member) => write(member, path, depth + 1)))
    }
    const shapes = shapesOf(document, node).map((shape) => writeShape(shape, path, depth))
    return shapes.length === 1 ? { ...shapes[0] } : oneOf(shapes)
  }

  if (document.fault !== undefined) refuse("", `is unusable: ${document.fault}`)
  return finish(writeShape(layout.root, "", 0), definitions)
}

/** Counts what providers put limits on. With `inline`, a definition counts once for each use. */
const measure = (schema: WireSchema, inline: boolean) => {
  const totals = { levels: 0, properties: 0, characters: 0, values: 0, longestEnum: 0, optionals: 0, unions: 0 }
  const definitions = isRecord(schema.$defs) ? schema.$defs : {}
  const enclosing = new Set<unknown>()
  const deepest = new Map<unknown, number>()
  const list = (value: unknown): ReadonlyArray<unknown> => (Array.isArray(value) ? value : [])
  const length = (values: ReadonlyArray<unknown>): number => values.map(String).join("").length
  let steps = 0
  const visit = (wire: unknown, level: number, counts: boolean): void => {
    if (!isRecord(wire)) return
    if (++steps > 100_000) refuse("", "is too large")
    const target = typeof wire.$ref === "string" ? own(definitions, definitionName(wire.$ref)) : undefined
    if (target !== undefined && !enclosing.has(target)) {
      const seen = deepest.get(target)
      deepest.set(target, Math.max(level, seen ?? 0))
      enclosing.add(target)
      if (inline || seen === undefined || level > seen) visit(target, level, inline || seen === undefined)
      enclosing.delete(target)
    }
    const properties = isRecord(wire.properties) ? wire.properties : {}
    const inner = (wire.properties ?? wire.items) ? level + 1 : level
    totals.levels = Math.max(totals.levels, inner)
    if (counts) {
      const names = Object.keys(properties)
      const values = list(wire.enum)
      totals.properties += names.length
      totals.optionals += names.length - list(wire.required).length
      totals.values += values.length
      totals.characters += length(names) + length(values) + length("const" in wire ? [wire.const] : [])
      if (values.length > 250) totals.longestEnum = Math.max(totals.longestEnum, length(values))
      if (wire.anyOf ?? Array.isArray(wire.type)) totals.unions++
    }
    for (const child of [...Object.values(properties), wire.items, ...list(wire.anyOf)]) visit(child, inner, counts)
  }
  visit(schema, 0, true)
  return { ...totals, characters: totals.characters + length(Object.keys(definitions)) }
}

const attempt = (make: () => StrictSchema): Result.Result<StrictSchema, string> => {
  try {
    return Result.succeed(make())
  } catch (error) {
    if (error instanceof NoStrictForm) return Result.fail(error.message)
    throw error
  }
}

/** The schema for OpenAI's strict mode, or why it has no such form. `readArguments` undoes the rewrites. */
export const openAiStrict = (original: JsonSchema): Result.Result<StrictSchema, string> =>
  attempt(() => {
    const schema = rewrite(original, openAi)
    const { levels, properties, characters, values, longestEnum, optionals, unions } = measure(schema, false)
    if (levels > maxLevels) refuse("", `nests deeper than ${maxLevels} levels`)
    if (properties > 5000) refuse("", "has more than 5000 properties")
    if (values > 1000) refuse("", "has more than 1000 enum values")
    if (characters > 120_000 || longestEnum > 15_000) refuse("", "has too much text in its names and enum values")
    return { schema, optionals, unions }
  })

/** The schema for Anthropic's strict mode, or why it has no such form. `readArguments` undoes the rewrites. */
export const anthropicStrict = (original: JsonSchema): Result.Result<StrictSchema, string> =>
  attempt(() => {
    const schema = rewrite(original, anthropic)
    const { optionals, unions } = measure(schema, true)
    return { schema, optionals, unions }
  })
