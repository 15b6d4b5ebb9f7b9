/**
 * Reads a message as a call to a skill, or as the answer to a request.
 */
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import { type Agent, findSkill } from "../../agent/definition.ts"
import type { Answer, InputRequest } from "../../call/inputRequest.ts"
import { describeThrown } from "../../call/ToolError.ts"
import { InvalidJson, NotFound, Protocol, type ToolReason } from "../../call/toolReasons.ts"
import { toText } from "../../message/Message.ts"
import type { JsonSchema } from "../../schema/compile.ts"
import type { Tool } from "../../tool/definition.ts"
import { fromWirePart, type Message } from "../protocol.ts"

type Metadata = Message["metadata"]

/** The skill that the `metadata` of a message or of its request names. */
export const namedSkill = (metadata: Metadata): string | undefined =>
  [metadata?.skillId, metadata?.skill].find(Predicate.isString)

/** The one property that plain text can stand for: the only required one, or else the only one, if it is a string. */
const textProperty = ({ properties, required }: JsonSchema): string | undefined => {
  if (!Predicate.isObject(properties)) return undefined
  const names: ReadonlyArray<unknown> =
    Array.isArray(required) && required.length > 0 ? required : Object.keys(properties)
  const [name] = names
  if (names.length !== 1 || !Predicate.isString(name)) return undefined
  const property = properties[name]
  return Predicate.isObject(property) && [property.type].flat().includes("string") ? name : undefined
}

const takesNothing = ({ properties, type }: JsonSchema): boolean =>
  type === "object" && Object.keys(Predicate.isObject(properties) ? properties : {}).length === 0

const fromText = (schema: JsonSchema, text: string): Result.Result<unknown, ToolReason> => {
  if (schema.type === "string") return Result.succeed(text)
  const json = Result.try({
    try: (): unknown => JSON.parse(text),
    catch: (thrown) => new InvalidJson({ detail: describeThrown(thrown) })
  })
  const value = Result.getOrUndefined(json)
  const property = textProperty(schema)
  if (property !== undefined) {
    return Predicate.isObject(value) && Object.hasOwn(value, property) ? json : Result.succeed({ [property]: text })
  }
  return !Predicate.isObject(value) && (text.trim() === "" || takesNothing(schema)) ? Result.succeed({}) : json
}

const readInput = (schema: JsonSchema | undefined, message: Message): Result.Result<unknown, ToolReason> => {
  const parts = message.parts.map(fromWirePart)
  const [only, ...others] = parts.filter((part) => part.type === "data")
  if (only !== undefined && others.length === 0 && (schema !== undefined || parts.length === 1)) {
    return Result.succeed(only.data)
  }
  return schema === undefined ? Result.succeed({ message: toText(parts) }) : fromText(schema, toText(parts))
}

export const readCall = (
  agent: Agent,
  named: string | undefined,
  message: Message
): Result.Result<{ readonly tool: Tool; readonly input: unknown }, ToolReason> => {
  const { defaultSkill, skills } = agent.card
  const name = named ?? defaultSkill ?? (skills.length === 1 ? skills[0]?.name : undefined)
  const tool = name === undefined ? undefined : findSkill(agent, name)
  if (tool === undefined) {
    const known = skills.map((skill) => skill.name)
    const detail = `the message names no skill; set its metadata.skillId to one of: ${known.join(", ")}`
    return Result.fail(name === undefined && known.length > 0 ? new Protocol({ detail }) : new NotFound({ known }))
  }
  const schema = skills.find((skill) => skill.name === name)?.inputSchema
  return Result.map(readInput(schema, message), (input) => ({ tool, input }))
}

/** Only a bare yes grants an approval. Any other text denies it and says why. */
export const readAnswer = (request: InputRequest, message: Message): Answer => {
  const text = toText(message.parts.map(fromWirePart))
  return request.kind === "approval" && /^(y|yes|approved?|true)[.!]?$/i.test(text.trim()) ? true : text
}
