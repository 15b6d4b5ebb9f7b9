/**
 * Lets routes finish their work at a shutdown while their callers are still connected.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"

/** The scope that `Http.toHandler` closes first, before it ends open requests and releases the layer. */
export const DrainScope = Context.Reference<Scope.Scope | undefined>("effect-troupe/DrainScope", {
  defaultValue: () => undefined
})

/** Runs `drain` when the current scope closes, and also earlier under `Http.toHandler`. It must be safe to run twice. */
export const addDrain = Effect.fnUntraced(function* (
  drain: Effect.Effect<void>
): Effect.fn.Return<void, never, Scope.Scope> {
  yield* Effect.addFinalizer(() => drain)
  const early = yield* DrainScope
  if (early !== undefined) yield* Scope.addFinalizer(early, drain)
})
