import { type Fault, firstOf, type RuleOptions } from "./fault.ts"
import { isObject, type Json, listOf, objectOf, objectsOf, stringOf } from "./json.ts"
import { hasBackreferenceOrBoundary, hasLookaround } from "./patterns.ts"
import { hasType, keysOf, metaschemaFault, type Node, nodesOf, optionalKeysOf } from "./schemas.ts"
import { resolve, strictFormats } from "./schemas.ts"

const toolKeys = (
  "type name description input_schema strict cache_control defer_loading allowed_callers input_examples " +
  "eager_input_streaming"
).split(" ")

const notStrict = (
  "oneOf not minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength maxItems " +
  "uniqueItems contains minContains maxContains"
).split(" ")

const suspectedNotStrict = (
  "if then else prefixItems patternProperties propertyNames minProperties maxProperties dependentRequired " +
  "dependentSchemas unevaluatedItems unevaluatedProperties"
).split(" ")

const isRecursive = (root: Json): boolean => {
  const cleared = new Set<unknown>()
  const loops = (target: unknown, trail: ReadonlyArray<unknown>): boolean => {
    if (trail.includes(target)) return true
    if (cleared.has(target)) return false
    cleared.add(target)
    return nodesOf(target).some(
      ({ schema }) => "$ref" in schema && loops(resolve(root, schema.$ref), [...trail, target])
    )
  }
  return loops(root, [])
}

const strictFault = (root: Json, { schema }: Node, pedantic: boolean): string | undefined => {
  const banned = [...notStrict, ...(pedantic ? suspectedNotStrict : [])].find((key) => key in schema)
  if (banned) return `property '${banned}' is not supported`
  if ("anyOf" in schema && ("type" in schema || "properties" in schema)) {
    return "'anyOf' beside 'type' or 'properties' is not supported"
  }
  if (objectsOf(schema.allOf).some((member) => pedantic || "$ref" in member)) return "this 'allOf' is not supported"
  if (listOf(schema.enum).some((value) => typeof value === "object" && value !== null)) {
    return "'enum' may hold only strings, numbers, booleans and null"
  }
  if ("$ref" in schema && resolve(root, schema.$ref) === undefined) return "only local references are supported"
  if (Number(schema.minItems) > 1) return "'minItems' values other than 0 or 1 are not supported"
  if ((hasType(schema, "object") || "properties" in schema) && schema.additionalProperties !== false) {
    return "For 'object' type, 'additionalProperties' must be explicitly set to false"
  }
  const pattern = stringOf(schema.pattern)
  if (hasLookaround(pattern) || hasBackreferenceOrBoundary(pattern)) return `pattern '${pattern}' is not supported`
  if ("format" in schema && schema.format !== "uri" && !strictFormats.includes(schema.format)) {
    return `format ${JSON.stringify(schema.format)} is not supported`
  }
  return undefined
}

const schemaFault = (root: unknown, strict: boolean, pedantic: boolean): string | undefined => {
  if (!isObject(root)) return ": Field required"
  if (root.type !== "object") return ".type: Input should be 'object'"
  if (["oneOf", "allOf", "anyOf"].some((key) => key in root)) {
    return ": input_schema does not support oneOf, allOf, or anyOf at the top level"
  }
  const invalid = metaschemaFault(root)
  if (invalid) return `: JSON schema is invalid. It must match JSON Schema draft 2020-12 (${invalid})`
  const nodes = nodesOf(root)
  const keys = pedantic ? nodes.flatMap(({ schema }) => keysOf(schema)) : keysOf(root)
  const key = keys.find((each) => !/^[a-zA-Z0-9_.-]{1,64}$/.test(each))
  if (key !== undefined) return `.properties: Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$' ('${key}')`
  if (!strict) return undefined
  const problem = firstOf(nodes, (node) => strictFault(root, node, pedantic))
  if (problem) return `: ${problem}`
  return isRecursive(root) ? ": recursive schemas are not supported" : undefined
}

const toolFault = (tool: Json, pedantic: boolean): string | undefined => {
  if (tool.type === "function") return "type: Input tag 'function' does not match any of the expected tags"
  if ((tool.type ?? "custom") !== "custom") return undefined
  if (!/^[a-zA-Z0-9_-]{1,128}$/.test(stringOf(tool.name))) {
    return "custom.name: String should match pattern '^[a-zA-Z0-9_-]{1,128}$'"
  }
  const extra = Object.keys(tool).find((key) => !toolKeys.includes(key))
  if (extra) return `custom.${extra}: Extra inputs are not permitted`
  const problem = schemaFault(tool.input_schema, tool.strict === true, pedantic)
  return problem && `custom.input_schema${problem}`
}

const budgetFault = (strict: ReadonlyArray<Json>): string | undefined => {
  const schemas = strict.flatMap((tool) => nodesOf(tool.input_schema)).map(({ schema }) => schema)
  const unions = schemas
    .flatMap((schema) => objectsOf(Object.values(objectOf(schema.properties))))
    .filter((parameter) => "anyOf" in parameter || listOf(parameter.type).length > 1)
  const limits: ReadonlyArray<readonly [what: string, found: number, limit: number]> = [
    ["strict tools", strict.length, 20],
    ["optional parameters", schemas.flatMap(optionalKeysOf).length, 24],
    ["parameters with union types", unions.length, 16]
  ]
  return firstOf(limits, ([what, found, limit]) =>
    found > limit ? `Too many ${what} (${found}). The limit for one request is ${limit}.` : undefined
  )
}

/** Why Anthropic Messages refuses a request's `tools`. */
export const anthropicToolsFault = (tools: unknown, { pedantic = true }: RuleOptions = {}): Fault | undefined => {
  if (!Array.isArray(tools)) return { message: "tools: Input should be a valid list" }
  const all = objectsOf(tools)
  const message =
    firstOf(all, (tool, index) => {
      const problem = toolFault(tool, pedantic)
      return problem && `tools.${index}.${problem}`
    }) ??
    (new Set(all.map((tool) => tool.name)).size < all.length ? "tools: Tool names must be unique." : undefined) ??
    budgetFault(all.filter((tool) => tool.strict === true))
  return message === undefined ? undefined : { message }
}
