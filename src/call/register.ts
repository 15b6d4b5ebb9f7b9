/**
 * Gives a type to a run's `context`, for the whole program. Add `context` to it once, in any module:
 *
 * ```ts
 * declare module "effect-troupe" {
 *   interface Register {
 *     context: { readonly userId: string }
 *   }
 * }
 * ```
 *
 * It does not make a run give one. If some runs have none, as those that a server starts, add `| undefined`.
 */
export interface Register {}

/** The type that the program has registered for `context`, or `Otherwise` if it has registered none. */
export type RunContext<Otherwise = unknown> = "context" extends keyof Register
  ? Register[Extract<keyof Register, "context">]
  : Otherwise
