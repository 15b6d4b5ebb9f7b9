import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import type { AgentEvent } from "../call/AgentEvent.ts"
import { attempt } from "../call/callback.ts"
import type { CatalogError } from "../call/CatalogError.ts"
import type { RunError } from "../call/RunError.ts"
import type { ModelAgent } from "./make.ts"
import type { RunOptions } from "./run.ts"
import { run } from "./suspension.ts"

/** The events of a run as they happen, ending with its `AgentFinished`. A slow reader slows the run; leaving ends it. */
export const stream = <I, O, R>(
  agent: ModelAgent<I, O, R>,
  input: NoInfer<I>,
  options: RunOptions = {}
): Stream.Stream<AgentEvent, RunError | CatalogError, R> =>
  Stream.unwrap(
    Effect.gen(function* () {
      const events = yield* Queue.bounded<AgentEvent, RunError | CatalogError | Cause.Done>(16)
      const onEvent = (event: AgentEvent): Effect.Effect<unknown, unknown> =>
        Effect.andThen(
          Queue.offer(events, event),
          attempt(() => options.onEvent?.(event))
        )
      yield* Effect.forkScoped(Queue.into(run(agent, input, { ...options, onEvent }), events))
      return Stream.fromQueue(events)
    })
  )
