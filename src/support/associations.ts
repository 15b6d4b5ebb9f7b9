/**
 * Works out which tools each owner has: shared ones that it names, inline ones, or its default.
 */
import { type Catalog, checkDescription, index } from "./catalog.ts"
import { collecting, type Fault, hint, orThrow, synchronous } from "./faults.ts"
import {
  checkRegistration,
  type ModelToolCatalog,
  modelToolCatalog,
  type ModelToolRegistration,
  override,
  type Overrides
} from "./modelTools.ts"

/** The id of a shared tool, or an inline tool: fields that replace those of its owner's default. */
export type ToolAssociation = string | Overrides

/** Something that models reach through tools. */
type ToolOwner = {
  /** Unique among the owners, and the id of an inline tool that is given no other. */
  readonly id: string
  /** Also describes an inline tool that is given no other description. */
  readonly description: string
  /** Default: the owner's default tool, if it has one. */
  readonly modelTools?: ReadonlyArray<ToolAssociation> | undefined
}

/** Where a tool comes from. */
type ToolSource = {
  readonly id: string
  /** `"shared"` is an entry of `tools`. The others are declared by their one owner. */
  readonly kind: "shared" | "default" | "inline"
  /** The owner that declared it, or those that use it. */
  readonly ownerIds: ReadonlyArray<string>
}

/** Owners with their tools. */
export interface AssociatedCatalog<O> extends Catalog<O> {
  /** Shared tools first, then the owners' own. */
  readonly tools: ModelToolCatalog
  /** By owner id. */
  readonly bindings: Catalog<{ readonly id: string; readonly toolIds: ReadonlyArray<string> }>
  /** By tool id. */
  readonly sources: Catalog<ToolSource>
}

interface Options<O> {
  /** Tools that owners may name. Default: none. */
  readonly tools?: ReadonlyArray<ModelToolRegistration> | Catalog<ModelToolRegistration> | undefined
  /** An owner's default model interface. Default: none. */
  readonly toolDefaults?: ((owner: O) => Overrides | undefined) | undefined
}

/**
 * Builds the catalog, but leaves the check of each tool to the caller: a `Toolbox` allows input schemas that are not
 * objects, and `defineAssociatedCatalog` does not.
 */
export const associatedCatalog = <O extends ToolOwner>(
  faults: Array<Fault>,
  owners: ReadonlyArray<O>,
  options: Options<O>,
  otherIds: () => Iterable<string> = () => []
): AssociatedCatalog<O> => {
  const catalog = index(faults, "owner", owners)
  const { tools: given = [] } = options
  const shared = index(faults, "tool", "definitions" in given ? given.definitions : given)
  const users = new Map(shared.ids().map((id) => [id, new Array<string>()]))
  const own: Array<{ readonly tool: ModelToolRegistration; readonly source: ToolSource }> = []

  const bindings = catalog.definitions.map((owner) => {
    const fault = (message: string): [] => (faults.push({ id: owner.id, message }), [])
    const defaults = collecting(faults, owner.id, () => synchronous("toolDefaults", options.toolDefaults?.(owner)))
    const { modelTools = defaults ? [{}] : [] } = owner
    if (!Array.isArray(modelTools)) return { id: owner.id, toolIds: fault("its modelTools must be an array") }

    const toolIds = modelTools.flatMap((association: ToolAssociation, position) => {
      if (typeof association === "string") {
        if (modelTools.indexOf(association) < position) return fault(`it refers to "${association}" twice`)
        if (users.get(association)?.push(owner.id)) return [association]
        const known = [...shared.ids(), ...otherIds()]
        return fault(`it refers to the unknown tool "${association}"${hint(association, known)}`)
      }
      if (typeof association !== "object" || association === null) return fault("modelTools holds ids and objects only")
      const tool = override(override({ id: owner.id, description: owner.description }, defaults ?? {}), association)
      const kind = owner.modelTools === undefined ? "default" : "inline"
      own.push({ tool, source: { id: tool.id, kind, ownerIds: Object.freeze([owner.id]) } })
      return [tool.id]
    })
    return Object.freeze({ id: owner.id, toolIds: Object.freeze(toolIds) })
  })

  const sources: Array<ToolSource> = [
    ...Array.from(users, ([id, ownerIds]) => ({ id, kind: "shared" as const, ownerIds: Object.freeze(ownerIds) })),
    ...own.map(({ source }) => source)
  ]
  return Object.freeze({
    ...catalog,
    tools: modelToolCatalog(index(faults, "tool", [...shared.definitions, ...own.map(({ tool }) => tool)])),
    bindings: index([], "owner", bindings),
    sources: index(
      [],
      "tool",
      sources.map((source) => Object.freeze(source))
    )
  })
}

/** Lists owners, and works out each one's tools from its `modelTools`. */
export const defineAssociatedCatalog = <O extends ToolOwner>(
  owners: ReadonlyArray<O>,
  options: Options<O> = {}
): AssociatedCatalog<O> =>
  orThrow((faults) => {
    const catalog = associatedCatalog(faults, owners, options)
    for (const owner of catalog.definitions) checkDescription(faults, owner)
    for (const tool of catalog.tools.definitions) checkRegistration(faults, tool)
    return catalog
  })
