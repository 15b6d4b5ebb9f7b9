/**
 * Agents: modules with a card, whose tools are their skills.
 */
import * as Effect from "effect/Effect"
import { callerFrame } from "../call/frame.ts"
import type { ToolError } from "../call/ToolError.ts"
import { toText } from "../message/Message.ts"
import type { Tool } from "../tool/definition.ts"
import * as AgentCard from "./AgentCard.ts"
import { type Agent, assemble } from "./definition.ts"
import { callSkill } from "./skill.ts"

export type { Agent } from "./definition.ts"

type Requirements<T> = T extends Tool<infer R> ? R : never

/** Makes an agent with no model, whose skills are `tools`. */
export const fromTools = <T extends Tool<unknown> = never>(
  id: string,
  options: Pick<AgentCard.Options, "name" | "version" | "description" | "defaultSkill"> & {
    readonly tools: ReadonlyArray<T>
  }
): Agent<Requirements<T>> => {
  const skills = options.tools.map(({ description, id: name, inputSchema, outputSchema }) => ({
    name,
    description,
    inputSchema: inputSchema.jsonSchema,
    ...(outputSchema && { outputSchema: outputSchema.jsonSchema })
  }))
  const card = AgentCard.make({ ...options, agentId: id, skills })
  // The compiler cannot see that a union of tools is a tool of the union of their requirements.
  return assemble(card, (_, index) => options.tools[index] as Tool<Requirements<T>>)
}

/** Calls one skill of any agent, through the same checks as a model's call. The result is its text. */
export const call = <R>(agent: Agent<R>, skill: string, input: unknown = {}): Effect.Effect<string, ToolError, R> =>
  Effect.flatMap(callerFrame, (caller) => Effect.map(callSkill(caller, agent, skill, input), toText))
