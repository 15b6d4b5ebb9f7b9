/**
 * Reads the text of an events file, one JSON event a line, keeping all that can be read.
 */
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { AgentEvent } from "../../call/AgentEvent.ts"
import { isLaterEvent } from "../../call/laterEvent.ts"

export interface Events {
  readonly events: ReadonlyArray<AgentEvent>
  /** What was left out, as sentences. They hold no text of the file's. */
  readonly notices: ReadonlyArray<string>
}

const parse = Option.liftThrowable((line: string): unknown => JSON.parse(line))
const decodeEvent = Schema.decodeUnknownOption(AgentEvent)

const leftOut = (lines: ReadonlyArray<number>): string =>
  lines.length === 1
    ? `Line ${lines[0]} is not an event, and is left out.`
    : `${lines.length} lines are not events, and are left out. The first is line ${lines[0]}.`

/** Tags are open to additions, so an unknown one is skipped without a notice. */
export const readEvents = (text: string): Events => {
  const lines = text.trimEnd().split(/\r\n?|\n/)
  const events: Array<AgentEvent> = []
  const damaged: Array<number> = []
  let isCut = false

  for (const [index, padded] of lines.entries()) {
    // This also drops the byte-order marks that joining files leaves in the middle.
    const line = padded.trim()
    if (line === "") continue
    const json = parse(line)
    const event = Option.flatMap(json, decodeEvent)
    if (Option.isSome(event)) events.push(event.value)
    else if (Option.isNone(json) && index === lines.length - 1 && line.startsWith("{")) isCut = true
    else if (!Option.exists(json, isLaterEvent)) damaged.push(index + 1)
  }

  const notices = damaged.length > 0 ? [leftOut(damaged)] : []
  if (isCut) notices.push(`The file is cut short in line ${lines.length}. The run is drawn up to there.`)
  return { events, notices }
}
