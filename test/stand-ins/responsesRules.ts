import { digest } from "./api.ts"
import { type Fault, firstOf, missing, nameFault, stringFault, unknownParameter, wrongType } from "./fault.ts"
import { type Json, listOf, objectOf, objectsOf, stringOf } from "./json.ts"
import { allowedToolsFault, responsesToolsFault } from "./openaiTools.ts"

/** What the server remembers of its own responses. */
export interface Memory {
  /** The whole conversation behind each stored response. */
  readonly responses: Map<unknown, ReadonlyArray<Json>>
  readonly stored: Map<unknown, Json>
  /** The reasoning item that each output item came with. */
  readonly reasoningOf: Map<unknown, unknown>
}

/** Depends on the id alone, so that a conversation can go on at another stand-in. */
export const encryptedContentOf = (id: unknown): string => `gAAAAA${digest(stringOf(id))}`

const inputItemsOf = (body: Json): ReadonlyArray<Json> =>
  typeof body.input === "string" ? [{ role: "user", content: body.input }] : objectsOf(body.input)

/** The items of the previous response, if one is named, and then the request's own. */
export const conversationOf = (body: Json, memory: Memory): ReadonlyArray<Json> => [
  ...(memory.responses.get(body.previous_response_id) ?? []),
  ...inputItemsOf(body).map((item) => (item.type === "item_reference" ? (memory.stored.get(item.id) ?? item) : item))
]

const inputParts = ["input_text", "input_image", "input_file", "input_audio"]

const partsByRole = new Map<unknown, ReadonlyArray<string>>([
  ["system", ["input_text"]],
  ["developer", ["input_text"]],
  ["user", inputParts],
  ["assistant", ["output_text", "refusal"]]
])

const idPrefixes = new Map<unknown, string>([
  ["message", "msg"],
  ["function_call", "fc"],
  ["reasoning", "rs"]
])

const contentFault = (content: unknown, param: string, allowed: ReadonlyArray<string>): Fault | undefined => {
  if (typeof content === "string") return undefined
  if (!Array.isArray(content)) return wrongType(param, "one of a string or array of objects")
  return firstOf(objectsOf(content), ({ type }, index) =>
    allowed.includes(stringOf(type))
      ? undefined
      : {
          message: `Invalid value: '${stringOf(type)}'. Supported values are: '${allowed.join("', '")}'.`,
          param: `${param}[${index}]`,
          code: "invalid_value"
        }
  )
}

const shapeFault = (item: Json, at: string, pedantic: boolean): Fault | undefined => {
  const prefix = idPrefixes.get(item.type)
  if (pedantic && prefix && item.id != null && !stringOf(item.id).startsWith(prefix)) {
    return { message: `Invalid '${at}.id'. Expected an ID that begins with '${prefix}'.`, param: `${at}.id` }
  }
  const extra = ["is_error", "tool_calls", "tool_call_id"].find((key) => key in item)
  if (extra) return unknownParameter(`${at}.${extra}`)
  switch (item.type ?? "message") {
    case "message": {
      const allowed = partsByRole.get(item.role)
      if (!allowed) return wrongType(`${at}.role`, "system, developer, user or assistant")
      return contentFault(item.content, `${at}.content`, allowed)
    }
    case "function_call":
      return (
        stringFault(`${at}.call_id`, item.call_id, 64) ??
        (pedantic ? nameFault(`${at}.name`, item.name, Infinity) : undefined) ??
        (typeof item.arguments === "string" ? undefined : wrongType(`${at}.arguments`, "a string"))
      )
    case "function_call_output":
      return (
        stringFault(`${at}.call_id`, item.call_id, 64) ??
        contentFault(item.output, `${at}.output`, inputParts) ??
        (stringOf(item.output) === "" ? undefined : stringFault(`${at}.output`, item.output, 10_485_760))
      )
    case "reasoning":
      if (!Array.isArray(item.summary)) return missing(`${at}.summary`)
      if (item.encrypted_content == null || item.encrypted_content === encryptedContentOf(item.id)) return undefined
      return {
        message: `The encrypted content for item ${stringOf(item.id)} could not be verified.`,
        code: "invalid_encrypted_content"
      }
    default:
      return undefined
  }
}

const lookupFault = (item: Json, body: Json, memory: Memory): Fault | undefined => {
  const isIdAlone = item.type === "item_reference" || (item.type === "reasoning" && item.encrypted_content == null)
  if (!isIdAlone || (body.store !== false && memory.stored.has(item.id))) return undefined
  return {
    status: 404,
    message: `Item with id '${stringOf(item.id)}' not found. Items are not persisted when \`store\` is set to false.`,
    param: "input"
  }
}

const isCall = ({ type }: Json): boolean => type === "function_call" || type === "custom_tool_call"
const isOutput = ({ type }: Json): boolean => type === "function_call_output" || type === "custom_tool_call_output"

const orderProblem = (items: ReadonlyArray<Json>, memory: Memory): string | undefined => {
  const seen = new Set<unknown>()
  const answered = new Map<unknown, boolean>()
  for (const [index, item] of items.entries()) {
    const [id, callId, next] = [stringOf(item.id), stringOf(item.call_id), items[index + 1]]
    if (id !== "" && seen.has(id)) return `Duplicate item found with id ${id}. Remove duplicate items from your input.`
    seen.add(id)
    const reasoning = memory.reasoningOf.get(id)
    if (reasoning !== undefined && !seen.has(reasoning)) {
      return `Item '${id}' of type '${stringOf(item.type)}' was provided without its required 'reasoning' item: '${stringOf(reasoning)}'.`
    }
    if (item.type === "reasoning" && (!next || isOutput(next) || (next.role ?? "assistant") !== "assistant")) {
      return `Item '${id}' of type 'reasoning' was provided without its required following item.`
    }
    if (isCall(item) && !answered.has(callId)) answered.set(callId, false)
    if (!isOutput(item)) continue
    if (!answered.has(callId)) return `No tool call found for function call output with call_id ${callId}.`
    if (answered.get(callId)) return `Duplicate function call output found for call_id ${callId}.`
    answered.set(callId, true)
  }
  return firstOf([...answered], ([callId, done]) =>
    done ? undefined : `No tool output found for function call ${stringOf(callId)}.`
  )
}

const choiceFault = ({ tools, tool_choice }: Json, pedantic: boolean): Fault | undefined => {
  const { type, name } = objectOf(tool_choice)
  if (type === "allowed_tools") return allowedToolsFault(objectOf(tool_choice), tools)
  if (type === "function" && !objectsOf(tools).some((tool) => tool.name === name)) {
    return { message: `Tool choice '${stringOf(name)}' not found in 'tools' parameter.`, param: "tool_choice" }
  }
  if (!pedantic || tool_choice !== "required" || listOf(tools).length > 0) return undefined
  return { message: "Tool choice 'required' must be specified with 'tools' parameter.", param: "tool_choice" }
}

/** Why Responses refuses a request. */
export const responsesFault = (body: Json, memory: Memory, pedantic: boolean): Fault | undefined => {
  if ("messages" in body) return unknownParameter("messages")
  if (body.previous_response_id == null && inputItemsOf(body).length === 0) return missing("input")
  if (body.previous_response_id != null && !memory.responses.has(body.previous_response_id)) {
    return {
      message: `Previous response with id '${stringOf(body.previous_response_id)}' not found.`,
      param: "previous_response_id",
      code: "previous_response_not_found"
    }
  }
  const problem = orderProblem(conversationOf(body, memory), memory)
  return (
    stringFault("model", body.model, Infinity) ??
    (body.tools == null ? undefined : responsesToolsFault(body.tools, { pedantic })) ??
    choiceFault(body, pedantic) ??
    firstOf(
      inputItemsOf(body),
      (item, n) => shapeFault(item, `input[${n}]`, pedantic) ?? lookupFault(item, body, memory)
    ) ??
    (problem === undefined ? undefined : { message: problem, param: "input" })
  )
}
