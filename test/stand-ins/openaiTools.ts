import { emptyArray, type Fault, firstOf, missing, nameFault, type RuleOptions } from "./fault.ts"
import { stringFault, unknownParameter, wrongType } from "./fault.ts"
import { isObject, type Json, objectOf, objectsOf, stringOf } from "./json.ts"
import { parametersFault } from "./openaiSchema.ts"
import { hasLookaround } from "./patterns.ts"
import { nodesOf } from "./schemas.ts"

const functionFault = (fn: Json, at: string, pedantic: boolean): Fault | undefined => {
  if (fn.description != null && typeof fn.description !== "string") return wrongType(`${at}.description`, "a string")
  const problem = fn.parameters == null ? undefined : parametersFault(fn.parameters, fn.strict === true, pedantic)
  if (problem === undefined) return undefined
  return {
    message: `Invalid schema for function '${stringOf(fn.name)}': ${problem}.`,
    param: `${at}.parameters`,
    code: "invalid_function_parameters"
  }
}

/** Why either API refuses the list in a `tool_choice` of type `allowed_tools`. Each entry must be part of an offered tool. */
export const allowedToolsFault = ({ mode, tools: allowed }: Json, tools: unknown): Fault | undefined => {
  if (mode !== "auto" && mode !== "required") return missing("tool_choice.mode")
  if (objectsOf(allowed).length === 0) return emptyArray("tool_choice.tools")
  const idOf = (tool: Json) => JSON.stringify([tool.type, tool.name, objectOf(tool.function).name, tool.server_label])
  const offered = objectsOf(tools).map(idOf)
  const stray = objectsOf(allowed).find((tool) => !offered.includes(idOf(tool)))
  return stray && { message: `Tool choice ${idOf(stray)} not found in 'tools' parameter.`, param: "tool_choice" }
}

/** Why Chat Completions refuses a request's `tools`. */
export const chatToolsFault = (tools: unknown, { pedantic = true }: RuleOptions = {}): Fault | undefined => {
  if (!Array.isArray(tools)) return wrongType("tools", "an array")
  if (pedantic && tools.length === 0) return emptyArray("tools")
  if (tools.length > 128) {
    return {
      message: `Invalid 'tools': array too long. Expected an array with maximum length 128, but got an array with length ${tools.length} instead.`,
      param: "tools",
      code: "array_above_max_length"
    }
  }
  return firstOf(objectsOf(tools), (tool, index) => {
    const at = `tools[${index}].function`
    if (tool.type === "custom") return undefined
    if (tool.type !== "function") return missing(`tools[${index}].type`)
    if (!isObject(tool.function)) return missing(at)
    const { name, description } = tool.function
    return (
      nameFault(`${at}.name`, name, 64) ??
      (pedantic && description ? stringFault(`${at}.description`, description, 1024) : undefined) ??
      functionFault(tool.function, at, pedantic)
    )
  })
}

const lookaroundFault = (tool: Json, at: string): Fault | undefined => {
  const node = nodesOf(tool.parameters).find(({ schema }) => hasLookaround(stringOf(schema.pattern)))
  return (
    node && {
      message: `Invalid JSON schema: regex lookaround is not supported. Found at $.${node.path.join(".")}.pattern.`,
      param: `${at}.parameters`,
      code: "invalid_json_schema"
    }
  )
}

/** Why Responses refuses a request's `tools`. */
export const responsesToolsFault = (tools: unknown, { pedantic = true }: RuleOptions = {}): Fault | undefined => {
  if (!Array.isArray(tools)) return wrongType("tools", "an array")
  return firstOf(objectsOf(tools), (tool, index) => {
    const at = `tools[${index}]`
    if (typeof tool.type !== "string") return missing(`${at}.type`)
    if (tool.type !== "function") return undefined
    return (
      nameFault(`${at}.name`, tool.name, pedantic ? 64 : 128) ??
      ("function" in tool ? unknownParameter(`${at}.function`) : undefined) ??
      functionFault(tool, at, pedantic) ??
      (pedantic || tool.strict !== false ? lookaroundFault(tool, at) : undefined)
    )
  })
}
