import * as Result from "effect/Result"
import { childPath, isRecord, type JsonSchema, type Node, nothing, own, rulesOf, targetOf } from "./json.ts"
import { layoutOf } from "./layout.ts"
import { allows, extrasOf, shapesOf, typesOf } from "./shapes.ts"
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

/** A strict schema, and what it takes from Anthropic's budget for one request. */
export interface StrictSchema {
  readonly schema: WireSchema
  readonly optionals: number
  readonly unions: number
}

interface Dialect {
  /** Whether every key must be required, with null for a key that is left out. */
  readonly requiresAll: boolean
  readonly allowsRecursion: boolean
  readonly keeps: (keyword: string, value: unknown) => boolean
}

class Refusal extends Error {}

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
  throw new Refusal(`${path === "" ? "its input" : path} ${reason}`)
}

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
    if (error instanceof Refusal) return Result.fail(error.message)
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
