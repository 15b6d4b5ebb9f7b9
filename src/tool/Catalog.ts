/**
 * What an application can do, composed from layers. The catalog is the `Catalog.layer`s in the caller's context,
 * in the order of their declaration: nothing is registered globally, so concurrent tenants never meet.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { captureServices } from "../call/services.ts"
import type * as Scope from "effect/Scope"
import { type CatalogError, catalogError } from "../errors/CatalogError.ts"
import { capabilityCatalog, type CapabilityCatalog } from "../support/capabilities.ts"
import { collecting, type Fault } from "../support/faults.ts"
import { installStep, type RegistrationCatalog } from "../support/installation.ts"
import type { Module } from "./definition.ts"
import { isLive } from "./live.ts"
import { plan } from "./plan.ts"
import { readRegistry, shelves } from "./registry.ts"
import { withServices } from "./services.ts"
import type * as Toolbox from "./Toolbox.ts"

/** The modules in scope. */
export interface Catalog {
  /** Reads the modules from the context that this Effect runs in, and checks them all. */
  readonly modules: Effect.Effect<CapabilityCatalog<Module>, CatalogError>
}

/** Whatever names a tool or a module by its id requires this service. */
export const Catalog: Context.Service<Catalog, Catalog> = Context.Service("effect-troupe/Catalog")

// The service holds no modules. A tool that captured it when it was built therefore still reads its caller's catalog.
const service: Catalog = {
  modules: Effect.withFiber((fiber) => {
    const registry = readRegistry(fiber.context)
    return Effect.as(Effect.fromResult(plan(registry.modules.ids(), registry)), registry.modules)
  })
}

/** A module, or an Effect that acquires one for as long as the layer lives. */
export type Entry<E = never, R = never> = Module<R> | Effect.Effect<Module<R>, E, R | Scope.Scope>

type ErrorOf<T> = T extends Effect.Effect<unknown, infer E, unknown> ? E : never
type ServicesOf<T> = T extends Effect.Effect<infer M, unknown, infer R> ? R | ServicesOf<M> : Toolbox.Requirements<T>
type Requirements<R> = Exclude<R, Catalog | Scope.Scope>

const acquire = <E, R>(entries: ReadonlyArray<Entry<E, R>>): Effect.Effect<Array<Module<R>>, E, R | Scope.Scope> =>
  Effect.forEach(entries, (entry) => (Effect.isEffect(entry) ? entry : Effect.succeed(entry)), {
    concurrency: "unbounded"
  })

const toLayer = <E, R>(
  acquired: Effect.Effect<ReadonlyArray<Module<R>>, E, R | Scope.Scope>
): Layer.Layer<Catalog, E | CatalogError, Requirements<R>> => {
  const key = shelves.newKey()
  const build = Effect.gen(function* () {
    const declared = yield* acquired
    const faults: Array<Fault> = []
    capabilityCatalog(faults, declared)
    if (faults.length > 0) {
      // Checks across layers normally wait for a toolbox, which sees them all. This layer fails anyway, so run them now
      // on the layers in scope, and report every fault at once.
      const everything = plan(declared, readRegistry(yield* Effect.context()))
      return yield* catalogError([
        ...faults,
        ...(everything._tag === "Failure" ? everything.failure.reason.faults : [])
      ])
    }
    const services = yield* captureServices<R>()
    const modules = declared.map((module) =>
      isLive(module) ? module : { ...module, tools: module.tools.map((tool) => withServices(tool, services)) }
    )
    const outer = new Set(shelves.read(yield* Effect.context()))
    return Context.add(Context.make(Catalog, service), key, { modules, outer })
  })
  // Tools look ids up in their caller's catalog, so this layer does not require one on their behalf.
  return Layer.effectContext(build) as Layer.Layer<Catalog, E | CatalogError, Requirements<R>>
}

/**
 * Adds modules to the catalog. Their tools keep the services that the layer is built with. A module shadows one of the
 * same id in an outer layer; between sibling layers that is a `CatalogError` when a toolbox is built.
 */
export const layer = <T extends Module<unknown> | Effect.Effect<Module<unknown>, unknown, unknown> = never>(
  entries: ReadonlyArray<T>
): Layer.Layer<Catalog, ErrorOf<T> | CatalogError, Requirements<ServicesOf<T>>> =>
  // The compiler cannot see that a union of entries is an entry of the unions of their errors and services.
  toLayer(acquire(entries as ReadonlyArray<Entry<ErrorOf<T>, ServicesOf<T>>>))

/** What the steps of a registration catalog install into. */
export interface Installer<E = never, R = never> {
  add(...entries: ReadonlyArray<Entry<E, R>>): void
  /** Whether an earlier step added this module. An optional agent that is down does not count. */
  has(moduleId: string): boolean
}

/** Adds the modules that the steps install. Each step's modules are acquired before the next step's `when` runs. */
export const layerRegistration = <E = never, R = never>(
  registration: RegistrationCatalog<Installer<E, R>>
): Layer.Layer<Catalog, E | CatalogError, Requirements<R>> =>
  toLayer(
    Effect.gen(function* () {
      const modules: Array<Module<R>> = []
      const has = (id: string): boolean => modules.some((module) => module.id === id && !module.unavailable)
      for (const step of registration.definitions) {
        const added: Array<Entry<E, R>> = []
        const faults: Array<Fault> = []
        collecting(faults, step.id, () => installStep(step, { add: (...entries) => void added.push(...entries), has }))
        if (faults.length > 0) return yield* catalogError(faults)
        modules.push(...(yield* acquire(added)))
      }
      return modules
    })
  )
