import * as Schema from "effect/Schema"
import { isRecord, type JsonSchema, mapValues } from "./json.ts"

const isNonFinite = (member: unknown): boolean =>
  isRecord(member) && Array.isArray(member.enum) && member.enum.join() === "Infinity,-Infinity,NaN"

const tidy = (value: unknown): unknown => {
  if (Array.isArray(value)) return value.map(tidy)
  return isRecord(value) ? tidyRecord(value) : value
}

const tidyRecord = (record: JsonSchema): JsonSchema => {
  const node = mapValues(record, tidy)
  // A struct ignores other keys. To a model, an explicit `true` would invite them.
  if (node.additionalProperties === true && isRecord(node.properties)) delete node.additionalProperties
  if (!Array.isArray(node.anyOf) || !node.anyOf.some(isNonFinite)) return node
  const { anyOf: _, ...rest } = node
  const members: Array<unknown> = node.anyOf.filter((member) => !isNonFinite(member))
  return members.length === 1 && isRecord(members[0]) ? { ...members[0], ...rest } : { ...rest, anyOf: members }
}

/** The JSON Schema of an Effect Schema's input side, with numbers as plain numbers. */
export const exportEffectSchema = (source: Schema.Constraint): JsonSchema => {
  const { schema, definitions } = Schema.toJsonSchemaDocument(source)
  return tidyRecord(Object.keys(definitions).length > 0 ? { ...schema, $defs: definitions } : schema)
}
