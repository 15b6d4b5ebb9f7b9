import * as Schema from "effect/Schema"
import * as SchemaAST from "effect/SchemaAST"
import { isRecord, type JsonSchema, mapValues, memoize } from "./json.ts"

/**
 * The encoded side, with what Effect's export would lose: the description of a transformed value, and the description
 * and bounds of a number that may be infinite. `recur` is not in Effect's public types: should it go, `tidy` still makes
 * such a number a plain one.
 */
const inputSide: (ast: SchemaAST.AST) => SchemaAST.AST = memoize((ast) => {
  const encoded = ast.encoding?.at(-1)?.to
  if (encoded) {
    const description = SchemaAST.resolveDescription(ast)
    const side = inputSide(encoded)
    return description === undefined ? side : Schema.make<Schema.Top>(side).annotate({ description }).ast
  }
  if (SchemaAST.isNumber(ast)) {
    const checks: SchemaAST.Checks = [Schema.isFinite(), ...(ast.checks ?? [])]
    return new SchemaAST.Number(ast.annotations, checks, undefined, ast.context)
  }
  return "recur" in ast && typeof ast.recur === "function" ? ast.recur(inputSide, (key: SchemaAST.AST) => key) : ast
})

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
  // The second pass is for types such as Date, which get an encoding only from `toCodecJson`.
  const json = Schema.toCodecJson(Schema.make<Schema.Top>(inputSide(source.ast)))
  const { schema, definitions } = Schema.toJsonSchemaDocument(Schema.make(inputSide(json.ast)))
  // A struct with no fields is exported as "anything but null". As a tool's input it means "no arguments".
  if (JSON.stringify(schema) === '{"not":{"type":"null"}}') return { type: "object", properties: {} }
  return tidyRecord(Object.keys(definitions).length > 0 ? { ...schema, $defs: definitions } : schema)
}
