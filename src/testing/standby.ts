import * as Layer from "effect/Layer"
import * as Catalog from "../tool/Catalog.ts"
import type { Module } from "../tool/definition.ts"
import { shelves } from "../tool/registry.ts"

/** Modules that are in the catalog only where no other layer has their id. */
export const standby = (modules: ReadonlyArray<Module>): Layer.Layer<Catalog.Catalog> =>
  Layer.merge(
    Layer.orDie(Catalog.layer([])),
    Layer.succeed(shelves.newKey(), { modules, outer: new Set<never>(), isStandby: true })
  )
