/**
 * What a model is offered in one run, and the way from a name in its reply to the pipeline.
 */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import type { Frame } from "../call/frame.ts"
import { type CatalogError, catalogError } from "../errors/CatalogError.ts"
import { Inactive, NotFound, type ToolError } from "../errors/ToolError.ts"
import type { Part } from "../message/Message.ts"
import { collecting, type Fault } from "../support/faults.ts"
import { intentOf, isActive } from "../support/modelTools.ts"
import type { Tool } from "./definition.ts"
import type { ToolDefinition } from "./formats.ts"
import { invoke, reject, type Request } from "./pipeline.ts"
import type { Plan } from "./plan.ts"
import { callTool, findTools, readCallTool, searchNames } from "./search.ts"

/** All that a run's context decides about its tools. It is JSON, so that a replay offers the same list. */
export const Selection = Schema.Struct({
  inactive: Schema.Array(Schema.String),
  /** With tool search: the name and description of each intent. */
  intents: Schema.optionalKey(Schema.Array(Schema.Tuple([Schema.String, Schema.String])))
})
export type Selection = typeof Selection.Type

/** The most that Chat Completions takes. */
const maxListed = 128

export const select = <R>(
  plan: Plan<R>,
  context: unknown,
  toolSearch: boolean | undefined
): Result.Result<Selection, CatalogError> => {
  const faults: Array<Fault> = []
  const isOff = (tool: Tool<R>): boolean => collecting(faults, tool.id, () => isActive(tool, context)) === false
  const inactive = new Set(plan.conditional.filter(({ tool }) => isOff(tool)).map(({ name }) => name))
  for (const { by, tool } of plan.required.filter(({ tool }) => isOff(tool))) {
    faults.push({ id: by, message: `it requires the tool "${tool.id}", which is not active` })
  }

  const intents: Array<readonly [string, string]> = []
  const searching = toolSearch ?? plan.tools.size - inactive.size > maxListed
  for (const { name, tool } of searching ? plan.tools.values() : []) {
    if (searchNames.includes(name)) faults.push({ id: tool.id, message: "tool search needs this name; choose another" })
    if (tool.asIntent === undefined || inactive.has(name)) continue
    const description = collecting(faults, tool.id, () => intentOf(tool, context))
    if (description !== undefined) intents.push([name, description])
  }
  if (faults.length > 0) return Result.fail(catalogError(faults))
  return Result.succeed({ inactive: [...inactive], ...(searching && { intents }) })
}

export interface OfferedTools<R = never> {
  /** It never changes, since prompt caches and signed thinking depend on it. */
  readonly definitions: ReadonlyArray<ToolDefinition>
  readonly call: (caller: Frame, request: Request) => Effect.Effect<ReadonlyArray<Part>, ToolError, R>
}

const define = (name: string, tool: Tool<unknown>, description = tool.description): ToolDefinition => ({
  name,
  description,
  inputSchema: tool.inputSchema.jsonSchema
})

export const offer = <R>(plan: Plan<R>, { inactive, intents }: Selection): OfferedTools<R> => {
  const off = new Set(inactive)
  const find = intents && findTools(plan, off)
  const definitions = find
    ? [
        ...intents.flatMap(([name, description]) => {
          const planned = plan.tools.get(name)
          return planned ? [define(name, planned.tool, description)] : []
        }),
        define(find.id, find),
        callTool
      ]
    : [...plan.tools.values()].filter(({ name }) => !off.has(name)).map(({ name, tool }) => define(name, tool))

  const direct: OfferedTools<R>["call"] = (caller, request) => {
    const planned = plan.tools.get(request.name)
    if (planned === undefined)
      return reject(caller, request, new NotFound({ known: definitions.map(({ name }) => name) }))
    return off.has(request.name) ? reject(caller, request, new Inactive()) : invoke(caller, planned.tool, request)
  }
  const call: OfferedTools<R>["call"] = (caller, request) => {
    if (find && request.name === find.id) return invoke(caller, find, request)
    if (!find || request.name !== callTool.name) return direct(caller, request)
    return Effect.matchEffect(readCallTool(request), {
      onFailure: ({ reason }) => reject(caller, request, reason),
      onSuccess: (inner) => direct(caller, inner)
    })
  }
  return { definitions, call }
}
