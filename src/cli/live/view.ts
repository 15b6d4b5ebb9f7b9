/** The two ways to show a run on stderr: a tree that is redrawn in place, and a line for each thing that happens. */
import { displayWidth } from "effect/cli/CliOutput"
import type { AgentEvent } from "../../call/AgentEvent.ts"
import type { CallTree, Node } from "../callTree.ts"
import { oneLine } from "../text.ts"
import { cost, toRows } from "./rows.ts"

interface View {
  readonly report: (event: AgentEvent, node: Node) => void
  readonly draw: (now: number) => void
  /** Makes way for other output. The next `draw` goes below that. */
  readonly clear: () => void
}

const describe = (event: AgentEvent, node: Node): string | undefined => {
  switch (event._tag) {
    case "AgentStarted":
    case "ToolStarted":
      return "started"
    case "Progress":
      return event.text
    case "Retrying":
      return `retrying: ${event.error}`
    case "AgentFinished":
    case "ToolFinished":
      return `${node.state} after ${cost(node, event.at)}${node.state === "failed" ? `: ${node.output}` : ""}`
    default:
      return undefined
  }
}

export const plainLines: View = {
  report: (event, node) => {
    const text = describe(event, node)
    if (text !== undefined) process.stderr.write(`${oneLine(`[${node.label}] ${text}`)}\n`)
  },
  draw: () => {},
  clear: () => {}
}

/** It changes none of the terminal's modes and never hides the cursor, so even a killed process leaves nothing to mend. */
export const liveTree = (tree: CallTree): View => {
  const { env, stderr } = process
  let shown: ReadonlyArray<string> = []

  const replace = (rows: ReadonlyArray<string>): void => {
    if (rows.join("\n") === shown.join("\n")) return
    // A window that was narrowed has wrapped the rows on it.
    const height = shown.reduce((sum, row) => sum + Math.ceil(displayWidth(row) / (stderr.columns || 80)), 0)
    // Rows are erased singly: some terminals copy a screen that is erased whole into their history.
    stderr.write(`\r\x1b[K${"\x1b[A\x1b[K".repeat(height)}${rows.map((row) => `${row}\n`).join("")}`)
    shown = rows
  }

  return {
    report: () => {},
    // The last column and the last row stay free, so that nothing wraps or scrolls out of reach.
    draw: (now) =>
      replace(
        toRows(tree, { columns: (stderr.columns || 80) - 1, rows: (stderr.rows || 24) - 1, colour: !env.NO_COLOR, now })
      ),
    clear: () => replace([])
  }
}
