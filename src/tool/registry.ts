/**
 * Combines the `Catalog.layer`s in a context into one index of modules and tools.
 */
import * as Context from "effect/Context"
import { makeStack } from "../call/step.ts"
import { type CapabilityCatalog, capabilityCatalog } from "../support/capabilities.ts"
import type { Fault } from "../support/faults.ts"
import type { Module, Tool } from "./definition.ts"
import { areCurrent, type Lists, listsOf } from "./live.ts"

/** What one `Catalog.layer` holds. */
export interface Shelf {
  readonly modules: ReadonlyArray<Module>
  /** The layers that were in scope where this one was built, whose modules it may shadow. */
  readonly outer: ReadonlySet<Shelf>
  /** Marks a layer of mocks. Each is used only if no other layer has a working module, or a tool, with its id. */
  readonly isStandby?: boolean
  /** The last registry built with this layer innermost. It is reused only for exactly the same list of layers. */
  cached?: Registry
}

/** The modules that one caller sees, after inner layers have shadowed outer ones. */
export interface Registry {
  /** The same array in the registry that replaces this one when a live module changes. */
  readonly shelves: ReadonlyArray<Shelf>
  readonly lists: Lists
  readonly modules: CapabilityCatalog<Module>
  readonly tools: ReadonlyMap<string, Tool>
  readonly faults: ReadonlyArray<Fault>
}

export const shelves = makeStack<Shelf>("Catalog")

/** The catalog that a toolbox was built with. Its tools look ids up there when their caller has no catalog at all. */
export const BuiltWith = Context.Reference<Registry | undefined>("effect-troupe/Catalog/BuiltWith", {
  defaultValue: () => undefined
})

const withStandbys = (declared: ReadonlyArray<Module>, inScope: ReadonlyArray<Shelf>): ReadonlyArray<Module> => {
  const standbys = new Map(
    inScope.flatMap(({ isStandby, modules }) => (isStandby ? modules : [])).map((module) => [module.id, module])
  )
  if (standbys.size === 0) return declared
  const kept = declared.filter(({ id, unavailable }) => unavailable === undefined || !standbys.has(id))
  for (const module of kept) for (const { id } of [module, ...module.tools]) standbys.delete(id)
  return [...kept, ...standbys.values()]
}

const combine = (inScope: ReadonlyArray<Shelf>): Registry => {
  const regular = inScope.filter(({ isStandby }) => !isStandby)
  const declared = regular.flatMap((shelf) => {
    const inner = regular.filter(({ outer }) => outer.has(shelf))
    const shadowed = new Set(inner.flatMap(({ modules }) => modules.map(({ id }) => id)))
    return shelf.modules.filter(({ id }) => !shadowed.has(id))
  })
  const faults: Array<Fault> = []
  const modules = capabilityCatalog(faults, withStandbys(declared, inScope))
  const tools = new Map(modules.tools.map((tool) => [tool.id, tool]))
  return { shelves: inScope, lists: listsOf(modules.definitions), modules, tools, faults }
}

export const emptyRegistry: Registry = combine([])

export const readRegistry = (context: Context.Context<never>): Registry => {
  const callers = shelves.read(context)
  const hasOwn = callers.some(({ isStandby, modules }) => !isStandby && modules.length > 0)
  const inScope = hasOwn ? callers : [...(Context.get(context, BuiltWith)?.shelves ?? []), ...callers]
  const innermost = inScope.at(-1)
  if (innermost === undefined) return emptyRegistry
  const { cached } = innermost
  const fits = cached?.shelves.length === inScope.length && cached.shelves.every((shelf, at) => shelf === inScope[at])
  return fits && areCurrent(cached.lists) ? cached : (innermost.cached = combine(fits ? cached.shelves : inScope))
}
