import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import { callerPrefix } from "./stack.ts"
import type { ToolError } from "./ToolError.ts"

/**
 * Stands around the gates of the current call, and gives its input: by `admit`, or with no checks by `waive`.
 * `wasAsked` says that an earlier attempt at the run asked a person to approve the call.
 */
export type Gatekeeper = (
  admit: (wasAsked: boolean) => Effect.Effect<unknown, ToolError>,
  waive: Effect.Effect<unknown>
) => Effect.Effect<unknown, ToolError>

/** Set in a run that may be replayed. */
export const CurrentGatekeeper = Context.Reference<Gatekeeper | undefined>(`${callerPrefix}Gatekeeper`, {
  defaultValue: () => undefined
})
