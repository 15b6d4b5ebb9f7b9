/**
 * The service through which a skill's handler reads the rest of the A2A request that called it.
 */
import * as Context from "effect/Context"
import { callerPrefix } from "../../call/step.ts"
import type { AgentCard } from "../../message/card.ts"
import type { Message } from "../protocol.ts"

/** What came over the wire beside a skill's input. */
export interface Inbound {
  /** The message that started the task. */
  readonly message: Message
  /** The members of the caller's team that the server accepted. */
  readonly team: ReadonlyArray<AgentCard>
  readonly principal: string | undefined
  readonly taskId: string
  readonly contextId: string
}

export const Inbound = Context.Reference<Inbound | undefined>(`${callerPrefix}Inbound`, {
  defaultValue: () => undefined
})
