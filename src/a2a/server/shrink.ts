/**
 * Makes events fit the wire.
 */
import type { AgentEvent } from "../../call/AgentEvent.ts"
import { type Part, toText } from "../../message/Message.ts"
import { clip } from "../../schema/json.ts"

const leftOut = "[left out: too large to send]"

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
    default:
      return [event]
  }
}
