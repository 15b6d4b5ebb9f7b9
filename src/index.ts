export * as Agent from "./agent/Agent.ts"
export * as AgentCard from "./agent/AgentCard.ts"
export * as AgentEvent from "./call/AgentEvent.ts"
export * as Call from "./call/Call.ts"
export * as Executor from "./call/Executor.ts"
export * as Message from "./message/Message.ts"
export * as Tool from "./tool/Tool.ts"
export * as Toolbox from "./tool/Toolbox.ts"

export { ConnectError } from "./call/ConnectError.ts"
export { RunError } from "./call/RunError.ts"
export { ToolError } from "./call/ToolError.ts"

export { toAnthropicTools, toOpenAIResponsesTools, toOpenAITools } from "./tool/formats.ts"
export type { AgentTool } from "./tool/agentTool.ts"

export type AgentCard = import("./agent/AgentCard.ts").AgentCard
export type AgentEvent = import("./call/AgentEvent.ts").AgentEvent
