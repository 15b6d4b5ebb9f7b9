import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import { callerPrefix, makeStack } from "./stack.ts"

/** One unit of work in a call tree. Kinds are open to additions. */
export interface Step<A = unknown, E = unknown> {
  /** Its position in the tree: unique in a run, and the same each time the run is replayed. */
  readonly key: string
  /** `"agent"` is a call to an agent's skill, and `"tool"` to any other tool. */
  readonly kind: "model" | "tool" | "agent" | "input" | "decision"
  /** The agent called, for an `"agent"` step. Otherwise the agent at work, or `""` outside any. */
  readonly agentId: string
  /** The model, tool, skill, kind of request or decision. */
  readonly name: string
  readonly input: unknown
  /** Whether it is harmless to run it twice. */
  readonly idempotent: boolean
  /** The codec of its result. */
  readonly success: Schema.Codec<A, unknown>
  /** The codec of its failure. */
  readonly error: Schema.Codec<E, unknown>
}

/** Wraps a step. `run` performs it, with its timeout and retries. */
export type Middleware = <A, E>(step: Step<A, E>, run: Effect.Effect<A, E>) => Effect.Effect<A, E>

export const middlewares = makeStack<Middleware>("Executor")

export const runStep = <A, E>(
  executor: ReadonlyArray<Middleware>,
  step: Step<A, E>,
  run: Effect.Effect<A, E>
): Effect.Effect<A, E> => executor.reduceRight((inner, wrap) => Effect.suspend(() => wrap(step, inner)), run)

/** Stands in for, or wraps, one attempt at a step's own work: a tool's `execute` or a model's `generate`. */
export type Interceptor = (work: Effect.Effect<unknown, unknown>, input: unknown) => Effect.Effect<unknown, unknown>

const Intercepted = Context.Reference<{ readonly key: string; readonly interceptor: Interceptor } | undefined>(
  `${callerPrefix}Intercepted`,
  { defaultValue: () => undefined }
)

/** Lets a middleware reach inside a step, so that a mock or a fault meets the step's permit, timeout and retries. */
export const intercept = <A, E>(
  step: Step<A, E>,
  run: Effect.Effect<A, E>,
  interceptor: Interceptor
): Effect.Effect<A, E> =>
  Effect.updateService(run, Intercepted, (outer) => ({
    key: step.key,
    interceptor:
      outer?.key === step.key
        ? (work, input) =>
            outer.interceptor(
              Effect.suspend(() => interceptor(work, input)),
              input
            )
        : interceptor
  }))

export const intercepted = (
  key: string,
  work: Effect.Effect<unknown, unknown>,
  input: unknown
): Effect.Effect<unknown, unknown> =>
  Effect.withFiber((fiber) => {
    const found = fiber.getRef(Intercepted)
    if (found?.key !== key) return work
    return Effect.provideService(found.interceptor(work, input), Intercepted, undefined)
  })
