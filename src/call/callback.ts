import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"

/** What a user's callback may return: a value, a promise of it, or an Effect. */
export type Returned<A, R = never> = A | PromiseLike<A> | Effect.Effect<A, unknown, R>

/** Runs such a callback. Whatever it throws or rejects with is the failure. */
export const attempt = <A, R = never>(callback: () => Returned<A, R>): Effect.Effect<A, unknown, R> =>
  Effect.flatMap(Effect.try({ try: callback, catch: (thrown) => thrown }), (returned) =>
    // `A` is never itself an Effect or a promise, which the guards cannot tell the compiler.
    Effect.isEffect(returned)
      ? (returned as Effect.Effect<A, unknown, R>)
      : Predicate.isPromiseLike(returned)
        ? Effect.tryPromise({ try: () => returned as PromiseLike<A>, catch: (thrown) => thrown })
        : Effect.succeed(returned as A)
  )
