import { Effect } from "effect"
import { type CatalogError, type RunError, Tool, type Toolbox, type ToolError } from "effect-troupe"

/** A tool that answers with its own id. */
export const tool = (id: string, options: Partial<Tool.Options<{}, unknown>> = {}) =>
  Tool.make(id, { description: `About ${id}`, ...options, execute: () => Effect.succeed(id) })

export const module = <R = never>(id: string, ...tools: Array<Tool.Tool<R>>) => ({
  id,
  description: `The ${id}`,
  tools
})

export const namesOf = ({ tools }: Toolbox.Toolbox) => tools.map(({ name }) => name)

export const faultsOf = <A, R>(effect: Effect.Effect<A, CatalogError, R>) =>
  Effect.map(Effect.flip(effect), ({ reason }) => reason.faults.map(({ id, message }) => `${id}: ${message}`))

export const reasonOf = <A, R>(effect: Effect.Effect<A, ToolError | RunError, R>) =>
  Effect.map(Effect.flip(effect), ({ reason }) => reason._tag)

/** A value as a JavaScript caller could pass it, whatever the types say. */
export const untyped = (value: unknown) => value as never
