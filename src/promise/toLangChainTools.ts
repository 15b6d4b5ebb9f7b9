import { requirePeer } from "../providers/peer.ts"
import type { AgentTool } from "../tool/agentTool.ts"
import { toOpenAIResponsesTools } from "../tool/formats.ts"
import { executeCall, settle } from "./toolCalls.ts"

// oxlint-disable-next-line typescript/ban-ts-comment
/** @ts-ignore The published types must compile for users who have not installed this optional peer. */
type LangChainTool = import("@langchain/core/tools").DynamicStructuredTool

/**
 * Makes LangChain `DynamicStructuredTool`s, loading `@langchain/core` on first use. Invoked with a tool call, one
 * answers with a `ToolMessage`, whose status is `"error"` if it failed. Invoked with plain input, it throws a `ToolError`.
 */
export const toLangChainTools = (tools: ReadonlyArray<AgentTool>): Array<LangChainTool> => {
  const { DynamicStructuredTool } = requirePeer<typeof import("@langchain/core/tools")>("@langchain/core", "/tools")
  const { ToolMessage } = requirePeer<typeof import("@langchain/core/messages")>("@langchain/core", "/messages")

  return toOpenAIResponsesTools(tools).map(({ description, name, parameters }) => {
    const tool: LangChainTool = new DynamicStructuredTool({
      name,
      description,
      schema: parameters,
      func: async (input, _, config?: import("@langchain/core/tools").ToolRunnableConfig) => {
        const result = executeCall(tools, { name, arguments: input }, { signal: config?.signal })
        const id = config?.toolCall?.id
        if (id === undefined) return result
        const { isError, text } = await settle(result)
        return new ToolMessage({ name, tool_call_id: id, content: text, status: isError ? "error" : "success" })
      }
    })
    // LangChain validates before `func`, and would refuse arguments that we can read, with a vaguer error than ours.
    // So a call runs on a view of the tool whose schema lets everything through.
    tool.call = tool.call.bind(Object.create(tool, { schema: { value: {} } }))
    return tool
  })
}
