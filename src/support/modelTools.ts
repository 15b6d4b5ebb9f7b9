import { type Catalog, index } from "./catalog.ts"
import { hint, orThrow, synchronous } from "./faults.ts"
import {
  checkRegistration,
  intentOf,
  isActive,
  type ModelToolRegistration,
  override,
  resolveInput
} from "./registration.ts"

/** Which tools to keep. */
interface ToolSelection {
  /** Default: all. */
  readonly ids?: ReadonlyArray<string> | undefined
  /** Keeps only the tools whose `asIntent` holds, under their intent's description. Default: false. */
  readonly intent?: boolean | undefined
  /** Kept as well, if they are active. Default: none. */
  readonly include?: ReadonlyArray<string> | undefined
}

/** Tools as a model sees them. */
export interface ModelToolCatalog extends Catalog<ModelToolRegistration> {
  /** Narrows the catalog. With a context, `active` predicates filter now and are checked again at `resolve`. */
  select(selection: ReadonlyArray<string> | ToolSelection, context?: unknown): ModelToolCatalog
  /** The same as `select({ intent: true }, context)`. */
  withIntent(context?: unknown): ModelToolCatalog
  /** Looks the tool up, parses the input and applies the tool's `resolve`. */
  resolve(call: { readonly toolId: string; readonly input: unknown }, stage: { readonly stageId: string }): unknown
}

/** Without a context no predicate can be asked, so only `active: false` rules a tool out. */
const isOffered = (tool: ModelToolRegistration, context: unknown): boolean =>
  context === undefined ? tool.active !== false : isActive(tool, context)

const narrow = (
  catalog: Catalog<ModelToolRegistration>,
  { ids, include = [], intent }: ToolSelection,
  context: unknown
): Catalog<ModelToolRegistration> =>
  orThrow((faults) => {
    for (const id of [...(ids ?? []), ...include].filter((id) => !catalog.has(id))) {
      faults.push({ id, message: `unknown tool${hint(id, catalog.ids())}` })
    }
    const [wanted, included] = [ids && new Set(ids), new Set(include)]
    const kept = catalog.definitions.flatMap((tool) => {
      if (!(included.has(tool.id) || (wanted?.has(tool.id) ?? true)) || !isOffered(tool, context)) return []
      const description = intent ? intentOf(tool, context) : tool.description
      if (description === undefined) return included.has(tool.id) ? [tool] : []
      return [description === tool.description ? tool : override(tool, { description })]
    })
    return index(faults, "tool", kept)
  })

export const modelToolCatalog = (catalog: Catalog<ModelToolRegistration>, bound?: unknown): ModelToolCatalog => {
  const select: ModelToolCatalog["select"] = (selection, context = bound) =>
    modelToolCatalog(narrow(catalog, "length" in selection ? { ids: selection } : selection, context), context)
  return Object.freeze<ModelToolCatalog>({
    ...catalog,
    select,
    withIntent: (context) => select({ intent: true }, context),
    resolve: ({ input, toolId }, { stageId }) => {
      const tool = catalog.require(toolId)
      if (!isOffered(tool, bound)) throw new Error(`The tool "${toolId}" is not active`)
      return resolveInput(tool, synchronous(`The parse of "${toolId}"`, tool.inputSchema.parse(input)), stageId)
    }
  })
}

/** Lists the tools that a model may be offered. */
export const defineModelTools = (registrations: ReadonlyArray<ModelToolRegistration>): ModelToolCatalog =>
  orThrow((faults) => {
    const catalog = index(faults, "tool", registrations)
    for (const tool of registrations) if (tool) checkRegistration(faults, tool)
    return modelToolCatalog(catalog)
  })
