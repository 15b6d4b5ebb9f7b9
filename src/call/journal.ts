import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import type { ToolError } from "../errors/ToolError.ts"
import { callerPrefix } from "./step.ts"

/** What a step in a replayable run has, to find its work again after the run has been away. */
export interface Checkpoint {
  /** Whether the step had begun before, and so may have acted. */
  readonly isRerun: boolean
  readonly saved: Schema.Json | undefined
  readonly save: (value: Schema.Json) => Effect.Effect<void>
  /** Whether the step runs again only to cancel the work that it saved. */
  readonly isEnding: boolean
  /** Whether an interrupt only means that the run is going away for now, so that work elsewhere must go on. */
  readonly isLeaving: () => boolean
}

/** Set in steps that `reattach`. */
export const CurrentCheckpoint = Context.Reference<Checkpoint | undefined>(`${callerPrefix}Checkpoint`, {
  defaultValue: () => undefined
})

/**
 * Stands around the gates of the current call, and gives its input: by `checkGates`, or with no checks by `skipGates`.
 * `wasAsked` says that an earlier attempt at the run asked a person to approve the call.
 */
export type GateRecorder = (
  checkGates: (wasAsked: boolean) => Effect.Effect<unknown, ToolError>,
  skipGates: Effect.Effect<unknown>
) => Effect.Effect<unknown, ToolError>

/** Set in a run that may be replayed. */
export const CurrentGateRecorder = Context.Reference<GateRecorder | undefined>(`${callerPrefix}GateRecorder`, {
  defaultValue: () => undefined
})
