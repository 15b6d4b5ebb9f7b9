import { emptyArray, type Fault, firstOf, missing, nameFault, stringFault } from "./fault.ts"
import { unknownParameter, wrongType } from "./fault.ts"
import { type Json, listOf, objectOf, objectsOf, stringOf } from "./json.ts"
import { allowedToolsFault, chatToolsFault } from "./openaiTools.ts"

const partsByRole = new Map<unknown, ReadonlyArray<unknown>>([
  ["system", ["text"]],
  ["developer", ["text"]],
  ["user", ["text", "image_url", "input_audio", "file"]],
  ["assistant", ["text", "refusal"]],
  ["tool", ["text"]]
])

const contentFault = ({ role, content, tool_calls, refusal }: Json, at: string, pedantic: boolean) => {
  const param = `${at}.content`
  if (typeof content === "string") return undefined
  if (content == null && (role === "assistant" ? (tool_calls ?? refusal) != null : role === "tool" && !pedantic)) {
    return undefined
  }
  if (!Array.isArray(content)) return wrongType(param, "one of a string or array of objects")
  if (pedantic && content.length === 0) return emptyArray(param)
  return firstOf(objectsOf(content), ({ type }, index) =>
    partsByRole.get(role)?.includes(type)
      ? undefined
      : {
          message: `Invalid '${at}'. Parts of type '${stringOf(type)}' are not allowed for role '${stringOf(role)}'.`,
          param: `${param}[${index}].type`,
          code: "invalid_value"
        }
  )
}

const callFault = (call: Json, at: string, pedantic: boolean): Fault | undefined => {
  const fault = stringFault(`${at}.id`, call.id, 40)
  if (fault || call.type === "custom") return fault
  if (call.type !== "function") return missing(`${at}.type`)
  const fn = objectOf(call.function)
  if (typeof fn.arguments !== "string") return wrongType(`${at}.function.arguments`, "a string")
  return pedantic ? nameFault(`${at}.function.name`, fn.name, Infinity) : undefined
}

const messageFault = (message: Json, at: string, pedantic: boolean): Fault | undefined => {
  if (!partsByRole.has(message.role)) return wrongType(`${at}.role`, "system, developer, user, assistant or tool")
  if (Array.isArray(message.tool_calls) && message.tool_calls.length === 0) return emptyArray(`${at}.tool_calls`)
  if (pedantic && "is_error" in message) return unknownParameter(`${at}.is_error`)
  return (
    contentFault(message, at, pedantic) ??
    firstOf(objectsOf(message.tool_calls), (call, index) => callFault(call, `${at}.tool_calls[${index}]`, pedantic))
  )
}

const pairingFault = (messages: ReadonlyArray<Json>, pedantic: boolean): Fault | undefined => {
  let open = new Set<unknown>()
  // The empty message at the end closes the last run of results.
  for (const [index, message] of [...messages, {}].entries()) {
    if (message.role === "tool") {
      if (open.delete(message.tool_call_id) || !pedantic) continue
      return {
        message:
          "Invalid parameter: messages with role 'tool' must be a response to a preceeding message with 'tool_calls'.",
        param: `messages.[${index}].role`
      }
    }
    if (open.size > 0) {
      return {
        message: `An assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'. The following tool_call_ids did not have response messages: ${[...open].join(", ")}`,
        param: "messages"
      }
    }
    open = new Set(objectsOf(message.tool_calls).map((call) => call.id))
  }
  return undefined
}

const refusesTools = (model: string, effort: unknown, pedantic: boolean): boolean =>
  effort !== "none" &&
  (/^gpt-(5\.6|6-sol)/.test(model) ||
    (pedantic && model.startsWith("gpt-6")) ||
    (effort != null && model.startsWith("gpt-5.4")))

const toolUseFault = (body: Json, pedantic: boolean): Fault | undefined => {
  const model = stringOf(body.model)
  if (listOf(body.tools).length === 0) {
    const param = pedantic && ["tool_choice", "parallel_tool_calls"].find((key) => body[key] != null)
    if (!param) return undefined
    return { message: `Invalid value for '${param}': '${param}' is only allowed when 'tools' are specified.`, param }
  }
  if (refusesTools(model, body.reasoning_effort, pedantic)) {
    return {
      message: `Function tools with reasoning_effort are not supported for ${model} in /v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to 'none'.`,
      param: "reasoning_effort"
    }
  }
  const choice = objectOf(body.tool_choice)
  if (choice.type === "allowed_tools") return allowedToolsFault(objectOf(choice.allowed_tools), body.tools)
  const { name } = objectOf(choice.function)
  if (name === undefined || objectsOf(body.tools).some((tool) => objectOf(tool.function).name === name))
    return undefined
  return { message: `Invalid value for 'tool_choice': no function named '${stringOf(name)}'.`, param: "tool_choice" }
}

/** Why Chat Completions refuses a request. */
export const chatFault = (body: Json, pedantic: boolean): Fault | undefined => {
  if (!Array.isArray(body.messages)) return missing("messages")
  if (body.messages.length === 0) return emptyArray("messages")
  if (body.stream_options != null && body.stream !== true) {
    return { message: "'stream_options' is only allowed when 'stream' is enabled.", param: "stream_options" }
  }
  const messages = objectsOf(body.messages)
  return (
    stringFault("model", body.model, Infinity) ??
    (body.tools == null ? undefined : chatToolsFault(body.tools, { pedantic })) ??
    toolUseFault(body, pedantic) ??
    firstOf(messages, (message, index) => messageFault(message, `messages[${index}]`, pedantic)) ??
    pairingFault(messages, pedantic)
  )
}
