/**
 * OpenAI's `tool_choice`, which can narrow the tools of one step and leave the list, and so the prompt cache, as it is.
 */
import type { OpenAI } from "openai"
import type { Request } from "../model/definition.ts"

/** The field for Chat Completions. It is left out when any tool may be called. */
export const chatToolChoice = ({
  allowedTools,
  toolChoice
}: Request): { tool_choice: "none" | OpenAI.ChatCompletionAllowedToolChoice } | undefined => {
  if (toolChoice === "none" || allowedTools?.length === 0) return { tool_choice: "none" }
  const tools = allowedTools?.map((name) => ({ type: "function", function: { name } }))
  return tools && { tool_choice: { type: "allowed_tools", allowed_tools: { mode: "auto", tools } } }
}

/** The field for Responses. A step's list names only the agent's tools, so the `hosted` ones stay allowed. */
export const responsesToolChoice = (
  { allowedTools, toolChoice }: Request,
  hosted: ReadonlyArray<OpenAI.Responses.Tool> = []
): { tool_choice: "none" | OpenAI.Responses.ToolChoiceAllowed } | undefined => {
  if (toolChoice === "none" || allowedTools?.length === 0) return { tool_choice: "none" }
  if (allowedTools === undefined) return undefined
  const tools = [
    ...allowedTools.map((name) => ({ type: "function", name })),
    ...hosted.map((tool) => ({ type: tool.type, ...(tool.type === "mcp" && { server_label: tool.server_label }) }))
  ]
  return { tool_choice: { type: "allowed_tools", mode: "auto", tools } }
}
