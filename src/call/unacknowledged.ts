/**
 * Cancels that a remote agent did not acknowledge. An interrupt carries no error, so the call that sent the cancel tells
 * those who may have interrupted it, and they say so in theirs: the time limits above it, and an abort signal.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { Frame } from "./frame.ts"
import { callerPrefix } from "./step.ts"

type Listener = (detail: string) => void

const Listeners = Context.Reference<ReadonlyArray<Listener>>(`${callerPrefix}Unacknowledged`, {
  defaultValue: () => []
})

/** `listener` hears of each cancel below `effect` that is not acknowledged. */
export const onUnacknowledged = <A, E, R>(effect: Effect.Effect<A, E, R>, listener: Listener): Effect.Effect<A, E, R> =>
  Effect.updateService(effect, Listeners, (outer) => [...outer, listener])

/** `detail` names the task, and says why its cancel is in doubt. */
export const reportUnacknowledged = (call: Frame, detail: string): Effect.Effect<void> =>
  Effect.withFiber((fiber) => {
    call.state.unacknowledged = detail
    call.watch?.markUnacknowledged(detail)
    for (const listener of fiber.getRef(Listeners)) listener(detail)
    return Effect.logWarning(`A cancel was not acknowledged, so the work may still be going on: ${detail}`)
  })
