/**
 * Modules whose tools change, as an MCP server's do. Whatever is built from one notes the lists that it read, and is
 * built again once they are no longer current.
 */
import * as Effect from "effect/Effect"
import type { Module, Tool } from "./definition.ts"

/** A module whose `tools` is another array after each change. They require no services. */
export interface LiveModule extends Module {
  readonly refresh: Effect.Effect<void>
}

export const isLive = (item: unknown): item is LiveModule =>
  typeof item === "object" && item !== null && "refresh" in item && "tools" in item && Effect.isEffect(item.refresh)

/** Live modules, each with the list that it had when it was read. */
export type Lists = ReadonlyArray<readonly [LiveModule, ReadonlyArray<Tool>]>

/** The lists of the live modules among `items`, and of those in `catalog` that an item names by its id or a tool's. */
export const listsOf = (items: ReadonlyArray<unknown>, catalog: Lists = []): Lists => [
  ...items.filter(isLive).map((module) => [module, module.tools] as const),
  ...catalog.filter(([{ id }]) => items.some((item) => typeof item === "string" && `${item}_`.startsWith(`${id}_`)))
]

export const areCurrent = (lists: Lists): boolean => lists.every(([module, tools]) => module.tools === tools)

export const refresh = (lists: Lists): Effect.Effect<void> =>
  Effect.forEach(new Set(lists.map(([module]) => module)), (module) => module.refresh, {
    concurrency: "unbounded",
    discard: true
  })
