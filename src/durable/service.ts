/**
 * The service that a durable layer gives, and the way in which `Durable` and `Thread` use it.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { isSqlError, type SqlError } from "effect/sql/SqlError"
import * as Stream from "effect/Stream"
import { durableKey } from "../a2a/server/tasks.ts"
import { untilMistake } from "../call/referee.ts"
import { type DurableError, fromSqlError } from "./DurableError.ts"
import type { Runner } from "./runner.ts"

/** What the functions of `Durable` and `Thread` require: a store of runs, and the runner on it. A durable layer gives it. */
export interface Durable {
  readonly "~effect-troupe/Durable": true
}

export const CurrentRunner = Context.Service<Durable, Runner>(durableKey)

export const withRunner = <A, E>(
  use: (runner: Runner) => Effect.Effect<A, E | SqlError>
): Effect.Effect<A, E | DurableError, Durable> =>
  CurrentRunner.use((runner) =>
    Effect.mapError(untilMistake(runner.referee, use(runner)), (error) =>
      isSqlError(error) ? fromSqlError(error) : error
    )
  )

/** A stream of stored events, which dies if a strict test finds a mistake in any run. */
export const streamOf = <A, E>({ referee }: Runner, events: Stream.Stream<A, E>): Stream.Stream<A, E> =>
  referee ? Stream.interruptWhen(events, referee.mistake) : events
