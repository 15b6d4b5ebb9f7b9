/**
 * Tools built for a model: legal names to offer, and one way to carry out the calls that come back.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { ToolError } from "../call/ToolError.ts"
import { NotFound } from "../call/toolReasons.ts"
import { enter, type Options as CallOptions } from "../call/tree.ts"
import { toText } from "../message/Message.ts"
import { type AgentTool, runCall } from "./agentTool.ts"
import type { Module, Tool } from "./definition.ts"
import { isActive } from "./gates.ts"
import { legalNames } from "./names.ts"
import { invoke, reject, type Request } from "./pipeline.ts"
import { captureServices, withServices } from "./services.ts"

/** A fixed list of tools. */
export interface Toolbox {
  /** Ready for `toOpenAITools` and its kin. */
  readonly tools: ReadonlyArray<AgentTool>
  /** Carries out one call, given its arguments as the model sent them. */
  readonly call: (name: string, rawArguments: unknown) => Effect.Effect<string, ToolError>
}

/** The toolbox that `Toolbox.layer` provides. */
export const Toolbox: Context.Service<Toolbox, Toolbox> = Context.Service("effect-troupe/Toolbox")

/** What a toolbox is built for. */
export interface Options extends Pick<CallOptions, "context" | "stageId"> {}

/** Builds a toolbox from tools, modules and agents. The tools keep the services that are in scope here. */
export const make = Effect.fnUntraced(function* <R = never>(
  items: ReadonlyArray<Tool<R> | Module<R>>,
  options: Options = {}
): Effect.fn.Return<Toolbox, never, R> {
  const services = yield* captureServices<R>()
  const fork = Effect.runForkWith(services)
  const { context } = (yield* enter(options)).tree
  const tools = items
    .flatMap((item) => ("tools" in item ? item.tools : [item]))
    .filter((tool) => isActive(tool, context))
  const names = legalNames(tools.map(({ id }) => ({ name: id, identity: id })))
  const byName = new Map(tools.map((tool, index) => [names[index] ?? tool.id, withServices(tool, services)]))

  const call = (request: Request, metadata?: CallOptions["metadata"]): Effect.Effect<string, ToolError> =>
    Effect.flatMap(enter({ ...options, metadata }), (caller) => {
      const tool = byName.get(request.name)
      const parts = tool ? invoke(caller, tool, request) : reject(caller, request, new NotFound({ known: names }))
      return Effect.map(parts, toText)
    })

  return {
    tools: Array.from(byName, ([name, { description, inputSchema }]) => ({
      name,
      description,
      inputSchema: inputSchema.jsonSchema,
      execute: (input, { metadata, signal } = {}) => runCall(name, call({ name, input }, metadata), [signal], fork)
    })),
    call: (name, input) => call({ name, input, fromModel: true })
  }
})

/** Provides a toolbox as a service. */
export const layer = <R = never>(
  items: ReadonlyArray<Tool<R> | Module<R>>,
  options?: Options
): Layer.Layer<Toolbox, never, R> => Layer.effect(Toolbox, make(items, options))
