import * as Effect from "effect/Effect"
import type * as Types from "effect/Types"
import { currentFrame } from "../call/frame.ts"
import { toCount } from "../call/options.ts"
import type { Part } from "../message/Message.ts"
import type { Model } from "../model/Model.ts"
import { compile, type Infer, type InferInput, type SchemaSource } from "../schema/compile.ts"
import { toJson } from "../schema/json.ts"
import type { ToolItem } from "../tool/plan.ts"
import type { Requirements } from "../tool/Toolbox.ts"
import * as AgentCard from "./AgentCard.ts"
import { type Agent, assemble, type Spec, withSpec } from "./definition.ts"
import { toContent, work } from "./loop.ts"
import type { Restart } from "./restarts.ts"

/** An agent that a model drives, from input `I` to output `O`. */
export interface ModelAgent<I = string | ReadonlyArray<Part>, O = string, R = never> extends Agent<R> {
  /** Only for the type checker. */
  readonly "~types"?: { readonly input: Types.Contravariant<I>; readonly output: Types.Covariant<O> }
}

/**
 * An agent that can be run: any but one whose type `A` has the marker `"~noModel"`, as the results of `Agent.fromTools`
 * and `AgentClient` do. Use `Agent.call` for those. A plain `Agent` passes, since it may hold a model-driven agent, and
 * so does a union with an unmarked member, since `keyof` gives only the keys that all members have.
 *
 * The marker exists only in types. It is written out where it is used, and has no name, so that a user's own
 * declaration files can spell it.
 */
export type Runnable<I, O, R, A> = ModelAgent<I, O, R> &
  A & { readonly "~noModel"?: "~noModel" extends keyof A ? never : true }

/** What a model-driven agent is told, what it may use, and where it stops. */
export interface Options<T, M, S, O> extends Pick<AgentCard.Options, "name" | "version"> {
  /** Tells other models when to ask this agent. Default: its id. */
  readonly description?: string | undefined
  readonly instructions?: string | undefined
  /** Tools, modules, agents, and ids to look up in the `Catalog`. */
  readonly tools?: ReadonlyArray<T> | undefined
  /** Default: the one from `Model.layer`. */
  readonly model?: M
  /** The input of its `ask` skill, which the model reads as JSON. Default: `{ message }`. */
  readonly inputSchema?: S
  /** What its answer must fit. An answer that does not goes back to the model. */
  readonly outputSchema?: O
  /** Model calls in one run. Default: 20. */
  readonly maxSteps?: number | undefined
  /** For each run of this agent, with all below it. Default: none. */
  readonly tokenBudget?: number | undefined
  /** At `maxSteps` or the budget: fail, or make one last call that may use no tools. Default: `"fail"`. */
  readonly onLimit?: "fail" | "answer" | undefined
  /** When a call fails: tell the model, fail and interrupt its siblings, or restart it. Default: `"report"`. */
  readonly onFailure?: "report" | "escalate" | Restart | undefined
  /** Offers only the intents, with `find_tools` and `call_tool` for the rest. Default: past 128 tools. */
  readonly toolSearch?: boolean | undefined
  /** The characters of a result that the model gets. Default: 100,000. */
  readonly maxResultSize?: number | undefined
}

const messageSchema = compile({
  type: "object",
  properties: { message: { type: "string", description: "What to ask or tell the agent" } },
  required: ["message"]
})

const toSpec = (id: string, options: Options<ToolItem, Model | undefined, unknown, SchemaSource | undefined>): Spec => {
  const { instructions = "", model, onFailure = "report", onLimit = "fail", outputSchema, tools = [] } = options
  const refuse = (fault: string): never => {
    throw new TypeError(`The agent "${id}" is not valid: ${fault}`)
  }
  if (typeof instructions !== "string") refuse("its instructions must be a string")
  if (!Array.isArray(tools)) refuse("its tools must be an array")
  if (model !== undefined && typeof model?.generate !== "function")
    refuse("its model must come from Model.make or an adapter")
  if (onLimit !== "fail" && onLimit !== "answer") refuse('onLimit must be "fail" or "answer"')
  if (onFailure !== "report" && onFailure !== "escalate" && onFailure?._tag !== "Restart") {
    refuse('onFailure must be "report", "escalate" or Supervision.restart(…)')
  }
  return {
    id,
    instructions,
    tools,
    model,
    outputSchema: outputSchema && compile(outputSchema),
    maxSteps: toCount("maxSteps", options.maxSteps ?? 20),
    tokenBudget: toCount("tokenBudget", options.tokenBudget ?? Infinity, 0),
    onLimit,
    onFailure,
    toolSearch: options.toolSearch,
    maxResultSize: toCount("maxResultSize", options.maxResultSize ?? 100_000)
  }
}

/** A call's input as the model reads it: the message, or the JSON that the caller sent, and then any files. */
export const inputParts = (isTyped: boolean, input: unknown, attachments: ReadonlyArray<Part>): Array<Part> => {
  if (isTyped) return [{ type: "data", data: toJson(input) }, ...attachments]
  const { message } = messageSchema.parse(input)
  return message === "" && attachments.length > 0 ? [...attachments] : [{ type: "text", text: message }, ...attachments]
}

/** Makes an agent that a model drives. It has one skill, `ask`, so other agents can use it as a tool. */
export const make = <
  T extends ToolItem<unknown> = never,
  M extends Model<unknown> | undefined = undefined,
  S extends SchemaSource | undefined = undefined,
  O extends SchemaSource | undefined = undefined
>(
  id: string,
  options: Options<T, M, S, O> = {}
): ModelAgent<
  S extends undefined ? string | ReadonlyArray<Part> : InferInput<S>,
  O extends undefined ? string : Infer<O>,
  Requirements<T> | (M extends Model<infer R> ? R : Model)
> => {
  // The spec does not track requirements: the result's type asks for them on its behalf.
  const spec = toSpec(id, options as Options<ToolItem, Model | undefined, S, O>)
  const inputSchema = options.inputSchema && compile(options.inputSchema)
  const description = options.description ?? id
  const skill = {
    name: "ask",
    description,
    ...(inputSchema && { inputSchema: inputSchema.jsonSchema }),
    ...(spec.outputSchema && { outputSchema: spec.outputSchema.jsonSchema })
  }
  const card = AgentCard.make({ ...options, agentId: id, description, skills: [skill], defaultSkill: "ask" })
  return assemble(withSpec(card, spec), () => ({
    inputSchema: inputSchema ?? messageSchema,
    outputSchema: spec.outputSchema,
    timeout: Infinity,
    skill: { composite: true, resumable: true },
    execute: () =>
      Effect.flatMap(currentFrame, ({ attachments, input }) =>
        Effect.map(work(spec, inputParts(inputSchema !== undefined, input, attachments)), toContent)
      )
  }))
}
