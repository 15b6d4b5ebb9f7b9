/**
 * A catalog of tools as a model sees them, which can be narrowed by id, by intent and by each tool's `active`.
 */
import type { SchemaAdapter, Untyped } from "../schema/compile.ts"
import { layoutOf } from "../schema/layout.ts"
import { type Catalog, checkDescription, index, isBlank } from "./catalog.ts"
import { checkCallback, type Fault, hint, orThrow, synchronous, toBoolean } from "./faults.ts"

/** Whether a tool is on offer, outright or given a context. It is not authorization. */
export type ToolCondition<Context = Untyped> = boolean | ((context: Context) => boolean)

/** Makes a tool an entry point for finding out what the user wants: always, under another description, or at times. */
export type AsIntent<Context = Untyped> =
  | ToolCondition<Context>
  | string
  | { readonly description?: string | undefined; readonly when?: ToolCondition<Context> | undefined }

/** A tool as a model sees it. */
export interface ModelToolRegistration<Input = Untyped, Context = Untyped> {
  /** Unique in its catalog, and never blank. */
  readonly id: string
  /** Tells a model when to use the tool. */
  readonly description: string
  /** Its root must be an object. */
  readonly inputSchema: SchemaAdapter<Input>
  /** Default: active. */
  readonly active?: ToolCondition<Context> | undefined
  /** Default: not an intent. */
  readonly asIntent?: AsIntent<Context> | undefined
  /** Maps the parsed input, synchronously. It is not execution. Default: identity. */
  readonly resolve?: ((input: Input, stage: Readonly<{ stageId: string }>) => unknown) | undefined
}

/** Any of a registration's fields. */
export type Overrides = { readonly [K in keyof ModelToolRegistration]?: ModelToolRegistration[K] | undefined }

const holds = (what: string, holder: object, condition: ToolCondition | undefined, context: unknown): boolean =>
  typeof condition === "function" ? toBoolean(what, condition.call(holder, context)) : condition !== false

export const isActive = (tool: Pick<ModelToolRegistration, "id" | "active">, context: unknown): boolean =>
  tool.active === undefined || holds(`The active of "${tool.id}"`, tool, tool.active, context)

/** The description under which a tool is an intent, if it is one. */
export const intentOf = (tool: ModelToolRegistration, context: unknown): string | undefined => {
  const { asIntent = false, description, id } = tool
  if (asIntent === false) return undefined
  if (typeof asIntent === "string") return asIntent
  const what = `The asIntent of "${id}"`
  if (typeof asIntent !== "object") return holds(what, tool, asIntent, context) ? description : undefined
  return holds(what, asIntent, asIntent.when, context) ? (asIntent.description ?? description) : undefined
}

export const resolveInput = (
  tool: Pick<ModelToolRegistration, "id" | "resolve">,
  input: unknown,
  stageId: string
): unknown =>
  tool.resolve === undefined
    ? input
    : synchronous(`The resolve of "${tool.id}"`, tool.resolve(input, Object.freeze({ stageId })))

const checkCondition = (faults: Array<Fault>, id: string, name: string, condition: unknown): void => {
  if (condition !== undefined && typeof condition !== "boolean") checkCallback(faults, id, name, condition)
}

/** Checks all of a registration but its schema. */
export const checkFields = (faults: Array<Fault>, tool: ModelToolRegistration): void => {
  const { active, asIntent, id, resolve } = tool
  checkDescription(faults, tool)
  checkCondition(faults, id, "active", active)
  if (resolve !== undefined) checkCallback(faults, id, "resolve", resolve)
  const intent = typeof asIntent === "string" ? { description: asIntent } : asIntent
  if (typeof intent !== "object" || intent === null) return checkCondition(faults, id, "asIntent", intent)
  checkCondition(faults, id, "asIntent.when", intent.when)
  if (intent.description !== undefined && isBlank(intent.description)) {
    faults.push({ id, message: "its intent's description is blank" })
  }
}

export const checkRegistration = (faults: Array<Fault>, tool: ModelToolRegistration): void => {
  const { id, inputSchema } = tool
  checkFields(faults, tool)
  if (typeof inputSchema?.jsonSchema !== "object" || inputSchema.jsonSchema === null) {
    faults.push({ id, message: "its inputSchema must be { jsonSchema, parse }; schemaAdapter makes one of any schema" })
    return
  }
  checkCallback(faults, id, "inputSchema.parse", Reflect.get(inputSchema, "parse"))
  if (layoutOf(inputSchema.jsonSchema).wrapped)
    faults.push({ id, message: "the root of its inputSchema must be an object" })
}

/** A registration with some fields replaced. Each callback keeps the object that declared it as its `this`. */
export const override = (base: Overrides, changes: Overrides): ModelToolRegistration => {
  const fields = (["id", "description", "inputSchema", "active", "asIntent", "resolve"] as const).flatMap((key) => {
    const source = changes[key] === undefined ? base : changes
    const value = source[key]
    return value === undefined ? [] : [[key, typeof value === "function" ? value.bind(source) : value]]
  })
  return Object.freeze(Object.fromEntries(fields))
}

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

/** Without a context, an `active` function cannot be called, so only `active: false` rules a tool out. */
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
