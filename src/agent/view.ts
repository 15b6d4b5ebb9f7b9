/**
 * What a model is sent. The log holds all that has happened, and the view is the part of it that one step shows.
 */
import type { Prompt } from "../model/generate.ts"
import type { OfferedTools } from "../tool/plan.ts"
import type { Spec } from "./definition.ts"
import type { Log } from "./log.ts"

/** In its last call a model still sees the tools, since prompt caches depend on them, but may call none. */
export const viewOf = (spec: Spec, tools: OfferedTools, log: Log, isLast: boolean): Prompt => ({
  agentId: spec.id,
  instructions: spec.instructions,
  messages: log.soFar,
  tools: tools.definitions,
  toolChoice: isLast ? "none" : "auto",
  outputSchema: spec.outputSchema?.jsonSchema
})
