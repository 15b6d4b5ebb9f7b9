import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as References from "effect/References"
import * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import { RecordContent } from "../telemetry/span.ts"
import { callerPrefix } from "./step.ts"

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
 * Captures the current services, for a tool, a model or middleware to use later. Those that must come from each
 * caller are left out: the call tree, executor layers, catalog, tracing, logging, clock and scope.
 */
export const captureServices = <R>(): Effect.Effect<Context.Context<R>, never, R> =>
  Effect.map(Effect.context<R>(), (context) =>
    Context.makeUnsafe<R>(
      new Map([...context.mapUnsafe].filter(([key]) => !callersKeys.has(key) && !key.startsWith(callerPrefix)))
    )
  )
