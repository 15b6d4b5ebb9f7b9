/**
 * A catalog of modules, which checks that tool ids are unique and that the tools which a module relies on exist.
 */
import { type Catalog, checkDescription, index } from "./catalog.ts"
import { collecting, type Fault, hint, orThrow, synchronous } from "./faults.ts"

/** A group of tools. It may hold anything else too. */
type CapabilityModule = {
  /** Unique among the modules. */
  readonly id: string
  /** What the module is for. It may not be blank. */
  readonly description: string
  /** Their ids are unique across all modules. */
  readonly tools: ReadonlyArray<{ readonly id: string }>
}

/** Tools that some part of a module relies on. All must be registered; an optional one may be inactive in a run. */
export interface ToolReference {
  /** Names the part that relies on them, and is unique in its module. */
  readonly id: string
  /** The tools that it cannot work without. */
  readonly requiredToolIds: ReadonlyArray<string>
  /** The tools that it uses when they are active. Default: none. */
  readonly optionalToolIds?: ReadonlyArray<string> | undefined
}

/** Modules, and all of their tools. */
export interface CapabilityCatalog<M extends CapabilityModule> extends Catalog<M> {
  /** The tools of every module, in order. */
  readonly tools: ReadonlyArray<M["tools"][number]>
  /** The module that holds a tool, if any does. */
  findToolOwner(toolId: string): M | undefined
}

const isIdList = (ids: unknown): boolean => Array.isArray(ids) && ids.every((id) => typeof id === "string")

/** Checks a module's references, and gives the ids of the tools that they require. */
export const checkReferences = (
  faults: Array<Fault>,
  moduleId: string,
  references: ReadonlyArray<ToolReference>,
  tools: Pick<Catalog<unknown>, "has" | "ids">
): Array<string> => {
  const fault = (message: string): [] => (faults.push({ id: moduleId, message }), [])
  const declared = collecting(faults, moduleId, () => index(faults, "reference", references).definitions) ?? []
  return declared.flatMap(({ id, optionalToolIds = [], requiredToolIds }) => {
    if (![requiredToolIds, optionalToolIds].every(isIdList))
      return fault(`its reference "${id}" must list ids in arrays`)
    for (const toolId of [...requiredToolIds, ...optionalToolIds].filter((toolId) => !tools.has(toolId))) {
      fault(`its reference "${id}" names the unknown tool "${toolId}"${hint(toolId, tools.ids())}`)
    }
    return requiredToolIds
  })
}

export const capabilityCatalog = <M extends CapabilityModule>(
  faults: Array<Fault>,
  modules: ReadonlyArray<M>,
  referencesOf?: (module: M) => ReadonlyArray<ToolReference> | undefined
): CapabilityCatalog<M> => {
  const catalog = index(faults, "module", modules)
  const owners = new Map<string, M>()
  const all: Array<M["tools"][number]> = []
  for (const module of modules.filter((module) => module !== null && typeof module === "object")) {
    checkDescription(faults, module)
    if (!Array.isArray(module.tools)) faults.push({ id: module.id, message: "its tools must be an array" })
    for (const tool of Array.isArray(module.tools) ? module.tools : []) {
      const owner = owners.get(tool?.id)
      if (owner === undefined) all.push(tool)
      else faults.push({ id: tool?.id, message: `duplicate tool id, in the modules "${owner.id}" and "${module.id}"` })
      owners.set(tool?.id, owner ?? module)
    }
  }
  const tools = index(faults, "tool", all)
  for (const module of referencesOf ? catalog.definitions : []) {
    const references = collecting(faults, module.id, () => synchronous("toolReferences", referencesOf?.(module)))
    checkReferences(faults, module.id, references ?? [], tools)
  }
  return Object.freeze({ ...catalog, tools: tools.definitions, findToolOwner: (toolId: string) => owners.get(toolId) })
}

/** Lists modules, kept by identity and with their type. Tool ids are unique across modules. */
export const defineCapabilityCatalog = <M extends CapabilityModule>(
  modules: ReadonlyArray<M>,
  options: {
    /** The tools that a module relies on, each of which must be in some module. Default: none. */
    readonly toolReferences?: ((module: M) => ReadonlyArray<ToolReference> | undefined) | undefined
  } = {}
): CapabilityCatalog<M> =>
  orThrow((faults) => capabilityCatalog(faults, modules, options.toolReferences?.bind(options)))
