import { firstOf } from "./fault.ts"
import { isObject, type Json, listOf, objectOf } from "./json.ts"
import { compilesInPython } from "./patterns.ts"
import { hasType, keysOf, metaschemaFault, type Node, nodesOf, optionalKeysOf } from "./schemas.ts"
import { resolve, strictFormats } from "./schemas.ts"

const notStrict = (
  "oneOf allOf not if then else prefixItems additionalItems uniqueItems contains minContains maxContains " +
  "patternProperties propertyNames minProperties maxProperties dependencies dependentRequired dependentSchemas " +
  "unevaluatedItems unevaluatedProperties contentEncoding contentMediaType contentSchema $anchor $dynamicAnchor " +
  "$dynamicRef $recursiveAnchor $recursiveRef"
).split(" ")

const annotations = "$ref $comment $defs definitions default description examples readOnly title writeOnly".split(" ")

const inContext = (nodes: ReadonlyArray<Node>, check: (node: Node) => string | undefined): string | undefined =>
  firstOf(nodes, (node) => {
    const problem = check(node)
    return problem && `In context=(${node.path.map((key) => `'${key}'`).join(", ")}), ${problem}`
  })

const looseFault = ({ schema }: Node, pedantic: boolean): string | undefined => {
  if (hasType(schema, "array") && schema.items === undefined) return "array schema missing items"
  if (Array.isArray(schema.items)) return "'items' is not of type 'object', 'boolean'"
  const patterns = [schema.pattern, ...(pedantic ? Object.keys(objectOf(schema.patternProperties)) : [])]
  const broken = patterns.filter((each) => typeof each === "string").find((each) => !compilesInPython(each))
  return broken === undefined ? undefined : `'${broken}' is not a 'regex'`
}

const strictFault = (root: Json, { schema, isBoolean, keyword }: Node, pedantic: boolean): string | undefined => {
  if (isBoolean) return keyword === "additionalProperties" ? undefined : "a boolean schema is not permitted"
  const banned = notStrict.find((key) => key in schema)
  if (banned) return `'${banned}' is not permitted`
  if ("$ref" in schema) {
    if (resolve(root, schema.$ref) === undefined) return "a reference must point at a part of this schema"
    const sibling = Object.keys(schema).find((key) => !annotations.includes(key))
    return sibling && `$ref cannot have keywords {'${sibling}'}`
  }
  if (hasType(schema, "object") || "properties" in schema) {
    if (schema.additionalProperties !== false)
      return "'additionalProperties' is required to be supplied and to be false"
    const [optional] = optionalKeysOf(schema)
    if (optional !== undefined) {
      return `'required' is required to be supplied and to be an array including every key in properties. Missing '${optional}'`
    }
    const extra = listOf(schema.required).find((key) => !Object.hasOwn(objectOf(schema.properties), String(key)))
    if (extra !== undefined) return `extra required key ${JSON.stringify(extra)} supplied`
  }
  if (!pedantic) return undefined
  if ("format" in schema && !strictFormats.includes(schema.format)) {
    return `${JSON.stringify(schema.format)} is not a valid format`
  }
  return ["type", "anyOf", "enum", "const"].some((key) => key in schema) ? undefined : "schema must have a 'type' key"
}

const characters = (values: ReadonlyArray<unknown>): number =>
  values.reduce<number>((sum, value) => sum + (typeof value === "string" ? value : JSON.stringify(value)).length, 0)

const sizeFault = (nodes: ReadonlyArray<Node>): string | undefined => {
  const keys = nodes.flatMap(({ schema }) => keysOf(schema))
  const enums = nodes.map(({ schema }) => listOf(schema.enum))
  const definitions = nodes.flatMap(({ schema }) => Object.keys(objectOf(schema.$defs ?? schema.definitions)))
  const constants = nodes.flatMap(({ schema }) => (schema.const === undefined ? [] : [schema.const]))
  const limits: ReadonlyArray<readonly [what: string, found: number, limit: number]> = [
    ["properties", keys.length, 5000],
    ["levels of nesting", nodes.reduce((deepest, node) => Math.max(deepest, node.depth), 0), 10],
    ["enum values", enums.flat().length, 1000],
    ["characters of names and values", characters([...keys, ...definitions, ...enums.flat(), ...constants]), 120_000],
    ["characters in one large enum", Math.max(0, ...enums.filter((each) => each.length > 250).map(characters)), 15_000]
  ]
  return firstOf(limits, ([what, found, limit]) =>
    found > limit ? `${found} ${what} exceeds limit of ${limit}` : undefined
  )
}

/** Why either OpenAI API refuses a function's parameters. */
export const parametersFault = (root: unknown, strict: boolean, pedantic: boolean): string | undefined => {
  if (!isObject(root) || root.type !== "object") {
    return `schema must be a JSON Schema of 'type: "object"', got 'type: ${JSON.stringify(objectOf(root).type ?? "None")}'`
  }
  if (["oneOf", "anyOf", "allOf", "enum", "not"].some((key) => key in root)) {
    return "schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level"
  }
  if (!isObject(root.properties)) return "In context=(), object schema missing properties"
  const nodes = nodesOf(root)
  return (
    inContext(nodes, (node) => looseFault(node, pedantic)) ??
    (pedantic ? metaschemaFault(root) : undefined) ??
    (strict ? (inContext(nodes, (node) => strictFault(root, node, pedantic)) ?? sizeFault(nodes)) : undefined)
  )
}
