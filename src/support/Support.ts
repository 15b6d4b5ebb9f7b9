/**
 * Plain, synchronous catalogs. Each is frozen and keeps the order of its declaration. A faulty declaration throws one
 * `TypeError` that names every fault, and lists them as `faults: [{ id, message }]`.
 */
import { compile, type Infer, type SchemaAdapter, type SchemaSource } from "../schema/compile.ts"

export type { SchemaAdapter } from "../schema/compile.ts"
export { type AssociatedCatalog, defineAssociatedCatalog, type ToolAssociation } from "./associations.ts"
export { type CapabilityCatalog, defineCapabilityCatalog, type ToolReference } from "./capabilities.ts"
export type { Catalog } from "./catalog.ts"
export {
  type AsIntent,
  defineModelTools,
  type ModelToolCatalog,
  type ModelToolRegistration,
  type ToolCondition
} from "./modelTools.ts"
export { defineRegistrationCatalog, type RegistrationCatalog } from "./installation.ts"

/** Makes a `SchemaAdapter` from an Effect Schema, a Standard Schema such as zod's, or JSON Schema. */
export const schemaAdapter = <S extends SchemaSource>(schema: S): SchemaAdapter<Infer<S>> => compile(schema)
