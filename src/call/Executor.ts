/**
 * Middleware around every step of a call tree. Mocks and faults are executor layers.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { CallbackServices } from "./options.ts"
import { captureServices } from "./services.ts"
import { type Middleware, middlewares } from "./step.ts"

export type { Middleware, Step } from "./step.ts"

/**
 * Gives middleware those of `services` that a step's caller lacks, and keeps them from the step's own work.
 *
 * The caller's services win. `services` holds all that was in scope when the layer was built, so it would otherwise
 * hide a value that is set anew for each request, such as a tenant.
 */
const withServices = <R>(middleware: Middleware<R>, services: Context.Context<never>): Middleware => {
  const captured = [...services.mapUnsafe]
  // Each step has all of `R`, from its caller or from `services`.
  const wrap = middleware as Middleware
  if (captured.length === 0) return wrap
  return (step, run) =>
    Effect.withFiber(({ context }) => {
      const lent = new Map(captured.filter(([key]) => !context.mapUnsafe.has(key)))
      if (lent.size === 0) return wrap(step, run)
      // What the middleware has itself provided to `run` stays.
      const own = Effect.updateContext(run, ({ mapUnsafe }: Context.Context<never>) =>
        Context.makeUnsafe(new Map([...mapUnsafe].filter(([key, value]) => !lent.has(key) || lent.get(key) !== value)))
      )
      return Effect.provideContext(
        Effect.suspend(() => wrap(step, own)),
        Context.makeUnsafe(lent)
      )
    })
}

/**
 * Wraps each step that runs with this layer in scope. Layers stack rather than replace each other:
 * an outer layer wraps an inner one, and of two siblings the first wraps the second.
 *
 * The layer requires what `middleware` does. Where a step's caller has a service too, the middleware gets the caller's.
 *
 * A suspended or durable run stores what the outermost layer returns, and no layer sees that step again. Only requests
 * for a person, calls to model-driven agents, `active` and `authorize` may come through once more in a replay.
 */
export const layer = <R = never>(middleware: Middleware<R>): Layer.Layer<never, never, CallbackServices<R>> =>
  Layer.effect(
    middlewares.newKey(),
    Effect.map(captureServices<CallbackServices<R>>(), (services) => withServices(middleware, services))
  )
