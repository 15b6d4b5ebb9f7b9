/** Draws tool calls from their events: one row for each call, redrawn in place as it goes on. */
import { type AgentEvent, type BuildAgentToolsOptions, Message } from "effect-troupe"
import { escapeControls, progress } from "../shared/terminal.ts"

interface Row {
  readonly name: string
  readonly startedAt: number
  sign: "•" | "✓" | "✗"
  millis: number
  /** The latest progress, or the error. */
  detail: string
}

const { stderr } = process

const format = ({ detail, millis, name, sign }: Row): string =>
  escapeControls(`${sign} ${name} ${(millis / 1000).toFixed(1)}s  ${detail}`.replace(/[\r\n\t]+/g, " ").trimEnd())

const liveRows = (): ((event: AgentEvent) => void) => {
  const rows = new Map<string, Row>()
  let height = 0

  const redraw = (): void => {
    // A row that wraps or scrolls off the screen could not be erased. So wrapping is off during the write, and only
    // the latest rows are shown.
    const shown = [...rows.values()].slice(-Math.max(1, (stderr.rows || 24) - 1))
    const erase = "\x1b[A\x1b[K".repeat(height)
    stderr.write(`\r${erase}\x1b[?7l${shown.map((row) => `${format(row)}\n`).join("")}\x1b[?7h`)
    height = shown.length
  }

  return (event) => {
    if (event._tag === "ToolStarted") {
      rows.set(event.key, { name: event.name, startedAt: event.at, sign: "•", millis: 0, detail: "" })
    }
    const row = rows.get(event.key)
    if (row === undefined) return
    row.millis = Math.max(0, event.at - row.startedAt)
    if (event._tag === "Progress") row.detail = event.text
    if (event._tag === "ToolFinished") {
      row.sign = event.error === undefined ? "✓" : "✗"
      if (event.error !== undefined) row.detail = Message.toText(event.parts)
    }
    redraw()
  }
}

/** Options for `buildAgentTools` that show its calls: as live rows on a terminal, and elsewhere as lines of progress. */
export const watchCalls = (): Pick<BuildAgentToolsOptions, "onEvent" | "parentStream"> =>
  stderr.isTTY && process.env.TERM !== "dumb" ? { onEvent: liveRows() } : { parentStream: progress }
