/** Lays a call tree out as rows that fit a terminal. */
import { displayWidth } from "effect/cli/CliOutput"
import { byStart, type CallTree, isOpen, type Node } from "./callTree.ts"
import { formatCost, oneLine } from "../message/printable.ts"

interface Viewport {
  readonly columns: number
  readonly rows: number
  readonly colour: boolean
  readonly now: number
}

interface Row {
  readonly node: Node
  readonly branch: string
}

const signs = {
  running: ["•", 36],
  waiting: ["?", 33],
  done: ["✓", 32],
  failed: ["✗", 31],
  cancelled: ["-", 33]
} as const
const dim = 2

/** No row is wider than this, so the rest of a long text need not be read. */
const longestText = 1000

const graphemes = new Intl.Segmenter()

/** Cuts between characters as a reader sees them, and marks the cut. */
export const cut = (text: string, columns: number): string => {
  if (displayWidth(text) <= columns) return text
  let kept = ""
  let used = 0
  for (const { segment } of graphemes.segment(text)) {
    used += displayWidth(segment)
    if (used >= columns) break
    kept += segment
  }
  return columns > 0 ? `${kept}…` : ""
}

const duration = (millis: number): string => {
  const seconds = Math.max(0, millis) / 1000
  return seconds < 60 ? `${seconds.toFixed(1)}s` : `${Math.floor(seconds / 60)}m${Math.floor(seconds % 60)}s`
}

/** The time that a call has taken, less its wait for a permit, and the tokens and money spent in and below it. */
export const spending = (node: Node, now: number): string => {
  const tokens = node.inputTokens + node.outputTokens
  const time = duration((isOpen(node) ? now : node.end) - node.start - node.queuedMs)
  const cost = node.cost === undefined ? "" : `, cost ${formatCost(node.cost)}`
  return tokens === 0 ? time : `${time} ${tokens.toLocaleString("en")} tokens${cost}`
}

/** The text at the end of a row: the error, or what the call is doing now. */
const latest = (node: Node): string => {
  if (node.state === "failed" && node.output !== "") return node.output
  if (node.state === "cancelled") return "cancelled"
  if (node.kind === "model" && isOpen(node) && (node.output || node.reasoning))
    return node.output ? "writing" : "thinking"
  const mark = node.marks.findLast(({ kind, until }) => kind !== "handoff" && until === undefined)
  return mark?.kind === "retry" ? `retry: ${mark.text}` : (mark?.text ?? "")
}

const flatten = (node: Node, branch: string, indent: string, rows: Array<Row>): void => {
  rows.push({ node, branch })
  node.children
    .toSorted(byStart)
    .forEach((child, index) =>
      index === node.children.length - 1
        ? flatten(child, `${indent}└ `, `${indent}  `, rows)
        : flatten(child, `${indent}├ `, `${indent}│ `, rows)
    )
}

/**
 * Picks the rows for a tree that is too tall: running calls first, then failed ones, then the latest, each with its
 * ancestors.
 */
const choose = (rows: ReadonlyArray<Row>, room: number): ReadonlyArray<Row> => {
  const nodes = rows.map(({ node }) => node)
  const kept = new Set<Node>()
  const keep = (node: Node | undefined): void => {
    if (node === undefined || kept.has(node)) return
    keep(node.parent)
    if (kept.size < room) kept.add(node)
  }
  const failed = nodes.filter(({ state }) => state === "failed")
  for (const node of [...nodes.filter(isOpen), ...failed, ...nodes.toReversed()]) if (kept.size < room) keep(node)
  return rows.filter(({ node }) => kept.has(node))
}

const draw = ({ branch, node }: Row, { colour, columns, now }: Viewport): string => {
  const [sign, hue] = signs[node.state]
  const spent = ` ${spending(node, now)}`
  const label = oneLine(node.label.slice(0, longestText))
  const detail = oneLine(latest(node).slice(0, longestText))
  const pieces: ReadonlyArray<readonly [string, number?]> = [
    [branch, dim],
    [sign, hue],
    [` ${cut(label, Math.max(8, columns - branch.length - 2 - spent.length))}`],
    [spent, dim],
    [detail && `  ${detail}`]
  ]
  let left = columns
  let row = ""
  for (const [text, code] of pieces) {
    const shown = cut(text, left)
    left = shown === text ? left - displayWidth(shown) : 0
    row += colour && code !== undefined && shown !== "" ? `\x1b[${code}m${shown}\x1b[0m` : shown
  }
  return row
}

export const toRows = (tree: CallTree, viewport: Viewport): Array<string> => {
  const all: Array<Row> = []
  for (const root of tree.roots) flatten(root, "", "", all)
  if (all.length <= viewport.rows) return all.map((row) => draw(row, viewport))
  const shown = choose(all, viewport.rows - 1)
  return [...shown.map((row) => draw(row, viewport)), cut(`… and ${all.length - shown.length} more`, viewport.columns)]
}
