/**
 * Tools built for a model: legal names to offer, and one way to carry out the calls that come back.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { enter, type Options as CallOptions } from "../call/frame.ts"
import { captureServices } from "../call/services.ts"
import type { CatalogError } from "../errors/CatalogError.ts"
import type { ToolError } from "../errors/ToolError.ts"
import { type Part, toText } from "../message/Message.ts"
import { type AgentTool, runCall } from "./agentTool.ts"
import type { Catalog } from "./Catalog.ts"
import type { Tool } from "./definition.ts"
import { listsOf, refresh } from "./live.ts"
import type { Request } from "./pipeline.ts"
import { offer, plan, select, type ToolItem } from "./plan.ts"
import { BuiltWith, readRegistry } from "./registry.ts"

export type { ToolItem as Item } from "./plan.ts"

/** A fixed list of tools. */
export interface Toolbox {
  /** Ready for `toOpenAITools`, `toAnthropicTools` and the other converters. */
  readonly tools: ReadonlyArray<AgentTool>
  /** The optional agents that are down. */
  readonly skipped: ReadonlyArray<{ readonly agentId: string; readonly reason: string }>
  /** Carries out one call, given its arguments as the model sent them. */
  readonly call: (name: string, rawArguments?: unknown) => Effect.Effect<string, ToolError>
  /** The same call with its result as parts, so that images and other files are kept. */
  readonly callParts: (name: string, rawArguments?: unknown) => Effect.Effect<ReadonlyArray<Part>, ToolError>
  /** The tool behind a name, for a server that lists more of it than a model is told. @internal */
  readonly toolOf?: (name: string) => Tool<unknown> | undefined
}

/** The toolbox that `Toolbox.layer` provides. */
export const Toolbox: Context.Service<Toolbox, Toolbox> = Context.Service("effect-troupe/Toolbox")

/** What a toolbox is built for. `context` and `stageId` default to those of the tree that builds or calls it. */
export interface Options extends Pick<CallOptions, "context" | "stageId"> {
  /** Lists only the tools that have `asIntent`, with `find_tools` and `call_tool` for the rest. Default: past 128 tools. */
  readonly toolSearch?: boolean | undefined
}

/** What a list of tools requires. An id requires the `Catalog`. */
export type Requirements<T> = T extends string
  ? Catalog
  : T extends { readonly tools: ReadonlyArray<infer U> }
    ? U extends Tool<infer R>
      ? R
      : never
    : T extends Tool<infer R>
      ? R
      : never

/** Builds a toolbox from tools, modules, agents and ids. The tools keep the services that are in scope here. */
export const make = Effect.fnUntraced(function* <T extends ToolItem<unknown> = never>(
  items: ReadonlyArray<T>,
  options: Options = {}
): Effect.fn.Return<Toolbox, CatalogError, Requirements<T>> {
  const here = yield* Effect.context<never>()
  const lists = listsOf(items, readRegistry(here).lists)
  if (lists.length > 0) yield* refresh(lists)
  const registry = readRegistry(here)
  const services = Context.add(yield* captureServices<Requirements<T>>(), BuiltWith, registry)
  const { context } = (yield* enter(options)).tree
  // The compiler cannot see that a union of items is an item of the union of their requirements.
  const planned = yield* Effect.fromResult(plan(items as ReadonlyArray<ToolItem<Requirements<T>>>, registry))
  const offered = offer(planned, yield* Effect.fromResult(select(planned, context, options.toolSearch)))

  const call = (request: Request, metadata?: CallOptions["metadata"]): ReturnType<Toolbox["callParts"]> =>
    Effect.flatMap(enter({ context: options.context, stageId: options.stageId, metadata }), (caller) =>
      Effect.provideContext(offered.call(caller, request), services)
    )
  // Promise code has no context of its own, so it calls from the one where the toolbox was built.
  const fork = Effect.runForkWith(here)

  return {
    tools: offered.definitions.map((definition) => ({
      ...definition,
      execute: (input = {}, { metadata, signal } = {}) =>
        runCall(definition.name, Effect.map(call({ name: definition.name, input }, metadata), toText), [signal], fork)
    })),
    skipped: planned.skipped,
    toolOf: (name) => planned.tools.get(name)?.tool,
    call: (name, input) => Effect.map(call({ name, input, fromModel: true }), toText),
    callParts: (name, input) => call({ name, input, fromModel: true })
  }
})

/** Provides a toolbox as a service. */
export const layer = <T extends ToolItem<unknown> = never>(
  items: ReadonlyArray<T>,
  options?: Options
): Layer.Layer<Toolbox, CatalogError, Requirements<T>> => Layer.effect(Toolbox, make(items, options))
