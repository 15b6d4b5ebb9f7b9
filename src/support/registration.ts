import type { SchemaAdapter, Untyped } from "../schema/compile.ts"
import { layoutOf } from "../schema/layout.ts"
import { checkDescription, isBlank } from "./catalog.ts"
import { checkCallback, type Fault, synchronous, verdict } from "./faults.ts"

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
  typeof condition === "function" ? verdict(what, condition.call(holder, context)) : condition !== false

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
