/**
 * A catalog of the steps that set an application up.
 */
import { type Catalog, index } from "./catalog.ts"
import { checkCallback, orThrow, synchronous, toBoolean } from "./faults.ts"

/** One step of an application's set-up. */
type RegistrationStep<App> = {
  /** Unique among the steps. */
  readonly id: string
  /** Whether the step runs. It sees what the earlier steps did. Default: always. */
  readonly when?: ((app: App) => boolean) | undefined
  /** Does the step, synchronously. */
  readonly register: (app: App) => unknown
}

/** Steps that set an application up. */
export interface RegistrationCatalog<App> extends Catalog<RegistrationStep<App>> {
  /** Runs the steps in order, synchronously. The first throw stops it. */
  install(app: App): void
}

export const installStep = <App>(step: RegistrationStep<App>, app: App): void => {
  if (step.when !== undefined && !toBoolean(`The when of "${step.id}"`, step.when(app))) return
  synchronous(`The register of "${step.id}"`, step.register(app))
}

/** Lists the steps of an ordered, conditional installation. */
export const defineRegistrationCatalog = <App>(steps: ReadonlyArray<RegistrationStep<App>>): RegistrationCatalog<App> =>
  orThrow((faults) => {
    const catalog = index(faults, "step", steps)
    for (const { id, register, when } of catalog.definitions) {
      checkCallback(faults, id, "register", register)
      if (when !== undefined) checkCallback(faults, id, "when", when)
    }
    return Object.freeze({
      ...catalog,
      install: (app: App) => catalog.definitions.forEach((step) => installStep(step, app))
    })
  })
