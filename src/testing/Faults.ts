/**
 * Seeded faults in model calls, tool calls and calls to hand-written or remote agents.
 */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Random from "effect/Random"
import * as Executor from "../call/Executor.ts"
import { toMillis } from "../call/options.ts"
import { aroundWork, type Step } from "../call/step.ts"
import { ModelError } from "../errors/ModelError.ts"

/** What to inject. Each attempt draws anew, inside its timeout and its retries. */
export interface Options {
  /** The same seed gives each position in a tree the same faults, in whatever order siblings run. Default: 0. */
  readonly seed?: number | string | undefined
  /** The chance that an attempt fails instead of running. A model fails as `Overloaded`. Default: 0. */
  readonly fail?: number | undefined
  /** The chance that an attempt never ends. Default: 0. */
  readonly hang?: number | undefined
  /** The longest wait before an attempt. Default: none. */
  readonly delay?: Duration.Input | undefined
  /** Which steps to disturb. Default: all. */
  readonly when?: ((step: Pick<Step, "key" | "kind" | "agentId" | "name">) => boolean) | undefined
}

const toChance = (option: string, chance = 0): number => {
  if (chance >= 0 && chance <= 1) return chance
  throw new RangeError(`${option} must be a chance from 0 to 1, not ${chance}`)
}

/** Injects faults into everything that runs with this layer in scope, mocks included. Waits are on Effect's clock. */
export const layer = (options: Options): Layer.Layer<never> => {
  const { seed = 0, when } = options
  const [fail, hang] = [toChance("fail", options.fail), toChance("hang", options.hang)]
  const delay = toMillis("delay", options.delay ?? 0)

  return Layer.suspend(() => {
    const attempts = new Map<string, number>()
    const disturb = Effect.fnUntraced(function* (key: string, isModel: boolean, work: Effect.Effect<unknown, unknown>) {
      const attempt = attempts.get(key) ?? 0
      attempts.set(key, attempt + 1)
      const [draw, wait] = yield* Random.withSeed(Effect.all([Random.next, Random.next]), `${seed}:${key}:${attempt}`)
      if (delay > 0) yield* Effect.sleep(Math.round(wait * delay))
      if (draw >= fail) return yield* draw < fail + hang ? Effect.never : work
      const detail = `injected fault at ${key}, seed ${seed}`
      return yield* Effect.fail(isModel ? ModelError.of("Overloaded", { detail }) : new Error(detail))
    })
    return Executor.layer((step, run) =>
      step.kind === "input" || step.kind === "decision" || step.composite || when?.(step) === false
        ? run
        : aroundWork(step, run, (work) => disturb(step.key, step.kind === "model", work))
    )
  })
}
