import * as Formatter from "effect/Formatter"
import * as Result from "effect/Result"
import type { AgentEvent } from "./AgentEvent.ts"

/** An event's JSON. Hand-written code may put a BigInt or a cycle in a call's input or its progress, which becomes text. */
export const eventText = (event: AgentEvent): string =>
  Result.getOrElse(
    Result.try(() => JSON.stringify(event)),
    () =>
      JSON.stringify({
        ...event,
        ...(event._tag === "ToolStarted" && { input: Formatter.format(event.input) }),
        ...(event._tag === "Progress" && { data: Formatter.format(event.data) })
      })
  )
