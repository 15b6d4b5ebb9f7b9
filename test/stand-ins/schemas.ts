import type * as Ajv from "ajv/dist/2020.js"
import { createRequire } from "node:module"
import { isObject, type Json, listOf, objectOf } from "./json.ts"

/** A subschema, with the keys that lead to it and the number of objects around it. */
export interface Node {
  readonly schema: Json
  readonly isBoolean: boolean
  readonly keyword: string
  readonly path: ReadonlyArray<string>
  readonly depth: number
}

const maps = ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"]
const direct = (
  "items prefixItems additionalItems contains additionalProperties propertyNames unevaluatedItems " +
  "unevaluatedProperties anyOf oneOf allOf not if then else"
).split(" ")

/** A schema and all its subschemas, parents first. References are not followed. */
export const nodesOf = (root: unknown): ReadonlyArray<Node> => {
  const nodes: Array<Node> = []
  const visit = (value: unknown, keyword: string, path: ReadonlyArray<string>, depth: number): void => {
    if (!isObject(value) && typeof value !== "boolean") return
    const schema = objectOf(value)
    nodes.push({ schema, isBoolean: typeof value === "boolean", keyword, path, depth })
    for (const key of maps) {
      for (const [name, child] of Object.entries(objectOf(schema[key]))) {
        visit(child, key, [...path, key, name], key === "properties" ? depth + 1 : depth)
      }
    }
    for (const key of direct) {
      const child = schema[key]
      if (Array.isArray(child)) child.forEach((each, index) => visit(each, key, [...path, key, `${index}`], depth))
      else if (child !== undefined) visit(child, key, [...path, key], depth)
    }
  }
  visit(root, "", [], 0)
  return nodes
}

export const hasType = (schema: Json, type: string): boolean =>
  schema.type === type || listOf(schema.type).includes(type)

export const keysOf = (schema: Json): ReadonlyArray<string> => Object.keys(objectOf(schema.properties))

export const optionalKeysOf = (schema: Json): ReadonlyArray<string> => {
  const required = new Set(listOf(schema.required))
  return keysOf(schema).filter((key) => !required.has(key))
}

/** What a local reference points at, or undefined when it is external or dangling. */
export const resolve = (root: Json, ref: unknown): unknown => {
  if (typeof ref !== "string" || !/^#(\/|$)/.test(ref)) return undefined
  let target: unknown = root
  try {
    for (const token of decodeURIComponent(ref).split("/").slice(1)) {
      const key = token.replaceAll("~1", "/").replaceAll("~0", "~")
      if (typeof target !== "object" || target === null || !Object.hasOwn(target, key)) return undefined
      target = Reflect.get(target, key)
    }
  } catch {
    return undefined
  }
  return target
}

let ajv: Ajv.Ajv2020 | undefined

// Loaded on first use, so that a stand-in starts at once.
const loadAjv = (): Ajv.Ajv2020 => {
  const { Ajv2020 }: typeof Ajv = createRequire(import.meta.url)("ajv/dist/2020.js")
  return new Ajv2020({ strict: false, validateFormats: false, code: { optimize: false } })
}

/** How a schema breaks the draft 2020-12 metaschema, whatever dialect it declares. */
export const metaschemaFault = (schema: unknown): string | undefined => {
  ajv ??= loadAjv()
  return ajv.validate("https://json-schema.org/draft/2020-12/schema", schema)
    ? undefined
    : ajv.errorsText(ajv.errors?.slice(0, 1), { dataVar: "schema" })
}

export const strictFormats: ReadonlyArray<unknown> = "date-time time date duration email hostname ipv4 ipv6 uuid".split(
  " "
)
