import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as References from "effect/References"
import * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import { attempt } from "../call/options.ts"
import { callerPrefix } from "../call/step.ts"
import { RecordContent } from "../telemetry/span.ts"
import type { Gate, Tool } from "./definition.ts"

const callersKeys = new Set(
  [
    Clock.Clock,
    Scope.Scope,
    Tracer.ParentSpan,
    Tracer.Tracer,
    Layer.CurrentMemoMap,
    RecordContent,
    ...Object.values(References)
  ]
    .filter(Context.isKey)
    .map(({ key }) => key)
)

/**
 * Captures the current services, for a tool or a model to use when it is called later. Those that must come from each
 * caller are left out: the call tree, executor layers, catalog, tracing, logging, clock and scope.
 */
export const captureServices = <R>(): Effect.Effect<Context.Context<R>, never, R> =>
  Effect.map(Effect.context<R>(), (context) =>
    Context.makeUnsafe<R>(
      new Map([...context.mapUnsafe].filter(([key]) => !callersKeys.has(key) && !key.startsWith(callerPrefix)))
    )
  )

/** A copy of the tool whose gates and `execute` run with `services`. */
export const withServices = <R>(tool: Tool<R>, services: Context.Context<R>): Tool => {
  const { authorize, needsApproval } = tool
  const bind =
    (gate: Gate<unknown, R>): Gate<unknown> =>
    (input, call) =>
      Effect.provideContext(
        attempt(() => gate(input, call)),
        services
      )
  // Not a spread: adding keys after one gives each tool its own hidden class in V8, which slows large catalogs.
  return Object.assign({}, tool, {
    authorize: authorize && bind(authorize),
    needsApproval: typeof needsApproval === "function" ? bind(needsApproval) : needsApproval,
    execute: (input: unknown) =>
      Effect.provideContext(
        Effect.suspend(() => tool.execute(input)),
        services
      )
  })
}
