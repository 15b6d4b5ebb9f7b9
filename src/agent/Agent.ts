/**
 * Agents: modules with a card, whose tools are their skills.
 */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { callerFrame } from "../call/frame.ts"
import type { CallbackServices } from "../call/options.ts"
import type { ToolError } from "../errors/ToolError.ts"
import { type Part, toText } from "../message/Message.ts"
import type { Untyped } from "../schema/compile.ts"
import { index } from "../support/catalog.ts"
import type { Tool } from "../tool/definition.ts"
import { plan } from "../tool/plan.ts"
import { emptyRegistry } from "../tool/registry.ts"
import type { Requirements } from "../tool/Toolbox.ts"
import * as AgentCard from "./AgentCard.ts"
import { type Agent, assemble, callSkill, type ContextOptions } from "./definition.ts"

export type { Agent, ContextOptions } from "./definition.ts"
export { make, type ModelAgent } from "./make.ts"
export type { Compaction } from "./compaction.ts"
export type { Guard, StepChanges, StepContext } from "./hooks.ts"
export type { Options } from "./make.ts"
export type { RunOptions, RunResult } from "./run.ts"
export { resumeStream, stream } from "./stream.ts"
export { resume, type ResumeOptions, run } from "./suspension.ts"

/** The signatures of a list of tools that is written out. The type of any other list may be that of just one member. */
type Signatures<Tools extends ReadonlyArray<unknown>> = number extends Tools["length"]
  ? unknown
  : { [K in keyof Tools]: Tools[K] extends Tool<unknown, Untyped, unknown, infer S> ? S : unknown }[number]

/** Makes an agent with no model, whose skills are `tools`, or their `modelTools`. It throws a `CatalogError` at faults in them. */
export const fromTools = <
  T extends Tool<unknown> = never,
  const Tools extends ReadonlyArray<unknown> = ReadonlyArray<T>
>(
  id: string,
  options: Pick<AgentCard.Options, "name" | "version" | "description" | "defaultSkill"> & {
    readonly tools: ReadonlyArray<T> & Tools
  }
): Agent<Requirements<T>, NoInfer<Signatures<Tools>>> & { readonly "~noModel"?: true } => {
  // The compiler cannot see that a union of tools is a tool of the union of their requirements.
  const planned = Result.getOrThrow(plan(options.tools as ReadonlyArray<Tool<Requirements<T>>>, emptyRegistry))
  const tools = Array.from(planned.tools.values(), ({ tool }) => tool)
  const skills = tools.map(({ description, id: name, inputSchema, outputSchema }) => ({
    name,
    description,
    inputSchema: inputSchema.jsonSchema,
    ...(outputSchema && { outputSchema: outputSchema.jsonSchema })
  }))
  const byId = index([], "skill", tools)
  const card = AgentCard.make({ ...options, agentId: id, skills })
  return assemble(card, ({ name }) => ({ ...byId.require(name), modelTools: undefined }))
}

/** Calls one skill of any agent, through the same checks as a model's call. The result is its text. */
export const call = <R, RContext = never>(
  agent: Agent<R>,
  skill: string,
  input: unknown = {},
  options?: ContextOptions<RContext>
): Effect.Effect<string, ToolError, R | CallbackServices<RContext>> =>
  Effect.flatMap(callerFrame, (caller) => Effect.map(callSkill(caller, agent, skill, input, options), toText))

/** Like `call`, but it can send files and data beside the input, and gives the result's parts, files included. */
export const callParts = <R, RContext = never>(
  agent: Agent<R>,
  skill: string,
  input: unknown = {},
  options: ContextOptions<RContext> & { readonly attachments?: ReadonlyArray<Part> | undefined } = {}
): Effect.Effect<ReadonlyArray<Part>, ToolError, R | CallbackServices<RContext>> =>
  Effect.flatMap(callerFrame, (caller) => callSkill(caller, agent, skill, input, options))
