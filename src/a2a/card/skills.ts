/**
 * Reads an A2A card's skills, with the schemas that our extension or another project's convention gives them.
 */
import * as Predicate from "effect/Predicate"
import * as Struct from "effect/Struct"
import type { Skill } from "../../message/card.ts"
import { isRecord, type JsonSchema } from "../../schema/json.ts"
import type { CardParams } from "../extension.ts"
import { field, type Fields, firstText, records } from "./fields.ts"

const fromParameterList = (list: ReadonlyArray<Fields>): JsonSchema | undefined => {
  const named = list.filter(({ name }) => Predicate.isString(name))
  if (named.length === 0) return undefined
  return {
    type: "object",
    properties: Object.fromEntries(
      named.map((parameter) => [parameter.name, Struct.omit(parameter, ["name", "required"])])
    ),
    required: named.filter(({ required }) => required === true).map(({ name }) => name)
  }
}

/** A schema that is only a remote `$ref`, or that describes no object, says nothing that a tool could use. */
const objectSchema = (value: unknown): JsonSchema | undefined => {
  if (!isRecord(value)) return fromParameterList(records(value))
  const isLocalRef = Predicate.isString(value.$ref) && value.$ref.startsWith("#")
  if (value.type === "object" || isRecord(value.properties) || isLocalRef) return value
  const byName = Object.entries(value).map(([name, parameter]): Fields => ({
    ...(isRecord(parameter) && parameter),
    name
  }))
  return byName.every(({ type }) => Predicate.isString(type)) ? fromParameterList(byName) : undefined
}

export const readSkills = (listed: unknown, params: CardParams | undefined): ReadonlyArray<Skill> => {
  const declared = new Map(params?.skills.map((skill) => [skill.id, skill]))
  const entries = isRecord(listed)
    ? Object.entries(listed).map(([id, skill]) => ({ id, ...(isRecord(skill) ? skill : { description: skill }) }))
    : Array.isArray(listed)
      ? listed.map((skill: unknown) => (Predicate.isString(skill) ? { id: skill } : skill))
      : []
  const taken = new Set<string>()
  const repeats = new Map<string, number>()
  return records(entries).map((skill) => {
    const id = firstText(skill, ["id", "skillId", "name", "title"]) ?? "skill"
    let name = id
    while (taken.has(name)) name = `${id}_${repeats.set(id, (repeats.get(id) ?? 1) + 1).get(id)}`
    taken.add(name)
    const description = firstText(skill, ["description", "summary", "name"])
    const { inputSchema, outputSchema } = declared.get(id) ?? {
      inputSchema: objectSchema(field(skill, "inputSchema") ?? skill.parameters),
      outputSchema: objectSchema(field(skill, "outputSchema"))
    }
    return {
      name,
      ...(description && { description }),
      ...(inputSchema && { inputSchema }),
      ...(outputSchema && { outputSchema })
    }
  })
}
