/**
 * What a caller is told of a task's events and of its failure, wherever the task is kept.
 */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import type { AgentEvent } from "../../call/AgentEvent.ts"
import { Failed, isRefusal, type ToolError, ToolReason } from "../../errors/ToolError.ts"
import { type Part, toText } from "../../message/Message.ts"
import { clip } from "../../schema/json.ts"
import { isLogged } from "../../tool/execution.ts"
import type * as Wire from "../protocol.ts"

/**
 * The caller emits the start and end of its own call, which is at `key`, and of each wait for input.
 * One that does not speak the extension would see any event but progress as an empty update.
 */
export const isReported = (event: AgentEvent, key: string, speaksExtension: boolean): boolean => {
  if (!speaksExtension) return event._tag === "Progress"
  const isOwn = event.key === key && (event._tag === "ToolStarted" || event._tag === "ToolFinished")
  return !isOwn && event._tag !== "InputRequested" && event._tag !== "InputAnswered"
}

/** An agent's conversation is its own, and may be far larger than its answer. */
export const withoutMessages = (event: AgentEvent): AgentEvent =>
  event._tag === "AgentFinished" ? { ...event, result: { ...event.result, messages: [] } } : event

const leftOut = "[left out: too large to send]"

/** Cuts text into pieces of at most `length`, and never inside a surrogate pair. */
const split = (text: string, length: number): Array<string> => {
  const pieces: Array<string> = []
  for (let start = 0; start < text.length;) {
    const splitsPair = (text.codePointAt(start + length - 1) ?? 0) > 0xffff
    const end = start + length - (splitsPair ? 1 : 0)
    pieces.push(text.slice(start, end))
    start = end
  }
  return pieces
}

/** What to send for an event of more than `maxBytes`: a delta in pieces, and any other with its payload cut short. */
export const shrink = (event: AgentEvent, maxBytes: number): ReadonlyArray<AgentEvent> => {
  // A character takes up to six bytes in JSON, and an update holds some texts twice.
  const length = Math.floor(maxBytes / 16)
  const brief = (parts: ReadonlyArray<Part>): Array<Part> => [{ type: "text", text: clip(toText(parts), length) }]
  switch (event._tag) {
    case "TextDelta":
    case "ReasoningDelta":
      return split(event.text, length).map((text) => ({ ...event, text }))
    case "AgentStarted":
      return [{ ...event, input: brief(event.input) }]
    case "ToolStarted":
      return [{ ...event, input: leftOut }]
    case "ToolFinished":
      return [{ ...event, parts: brief(event.parts) }]
    case "Progress":
      return [{ ...event, text: clip(event.text, length), ...(event.data !== undefined && { data: leftOut }) }]
    case "Retrying":
      return [{ ...event, error: clip(event.error, length) }]
    case "AgentFinished":
      return [{ ...event, result: { ...event.result, text: clip(event.result.text, length), output: leftOut } }]
    case "AgentFailed":
      return [{ ...event, message: clip(event.message, length) }]
    case "Compacted":
      return [{ ...event, summary: clip(event.summary, length) }]
    default:
      return [event]
  }
}

/** A UTF-16 unit is at most three bytes, so most texts need no counting. */
export const exceeds = (text: string, bytes: number): boolean =>
  3 * text.length > bytes && Buffer.byteLength(text) > bytes

export const stateFor = (reason: ToolReason): Wire.TaskState =>
  reason._tag === "Cancelled" ? "TASK_STATE_CANCELED" : isRefusal(reason) ? "TASK_STATE_REJECTED" : "TASK_STATE_FAILED"

const encodeReason = Schema.encodeSync(ToolReason)

/** A failure as the text of a status and as the extension's `error`. A message too long for one event is cut. */
export const reportFailure = (
  reason: ToolReason,
  eventBytes: number
): { readonly text: string; readonly error: unknown } => {
  const room = Math.floor(eventBytes / 4)
  const reported =
    reason.message.length > room ? new Failed({ detail: clip(reason.message, room), code: reason._tag }) : reason
  return { text: reported.message, error: encodeReason(reported) }
}

/** Logs the stack of what a skill threw, which its caller never gets. The pipeline logs some errors by itself. */
export const logUnplanned = (error: ToolError, wasInPipeline = true): Effect.Effect<void> => {
  // A tagged error is an outcome that the tool's author planned for.
  const thrown = error.cause
  const isUnplanned = Predicate.isError(thrown) && !Predicate.hasProperty(thrown, "_tag")
  const needsLog = isUnplanned && !(wasInPipeline && isLogged(error))
  return needsLog ? Effect.logError(`The skill ${error.tool} threw`, Cause.die(thrown)) : Effect.void
}

export const resultTooLarge = (bytes: number, limit: number): Failed =>
  new Failed({
    detail: `it ran, but its result of ${bytes} bytes is past the server's limit of ${limit}`,
    code: "ResultTooLarge"
  })
