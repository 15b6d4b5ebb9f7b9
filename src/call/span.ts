import * as Effect from "effect/Effect"
import * as Tracer from "effect/Tracer"

/** `Effect.withSpan` without its stack frame, which would cost as much as the rest of a step. */
export const spanned = <A, E, R>(
  name: string,
  attributes: Record<string, unknown>,
  effect: Effect.Effect<A, E, R>
): Effect.Effect<A, E, R> =>
  Effect.useSpan(name, { attributes }, (span) => Effect.provideService(effect, Tracer.ParentSpan, span))
