/**
 * Lays a run out as the rows of a waterfall: each call after its caller, and siblings in the order they began.
 */
import type { AgentEvent } from "../../call/AgentEvent.ts"
import { CallTree, isOpen, type Mark, type Node } from "../callTree.ts"

/** Times are milliseconds since the epoch. */
export interface Row extends Pick<
  Node,
  "kind" | "label" | "start" | "end" | "inputTokens" | "outputTokens" | "input" | "output" | "reasoning"
> {
  readonly state: Exclude<Node["state"], "running"> | "unfinished"
  readonly marks: ReadonlyArray<Mark>
  /** The index of the caller's row, or -1. */
  readonly parent: number
  /** These two count from 1. */
  readonly level: number
  readonly position: number
  readonly siblings: number
}

/** Keys repeat from run to run, so a root that starts again after its end begins a new tree. */
const rootsOf = (events: ReadonlyArray<AgentEvent>): Array<Node> => {
  let tree = new CallTree()
  const trees = [tree]
  const ended = new Set<string>()
  for (const event of events) {
    if ((event._tag === "AgentStarted" || event._tag === "ToolStarted") && ended.has(event.key)) {
      tree = new CallTree()
      trees.push(tree)
      ended.clear()
    }
    const node = tree.add(event)
    if (node.parent === undefined && !isOpen(node)) ended.add(event.key)
  }
  return trees.flatMap(({ roots }) => roots)
}

const positions = new Intl.Collator("en", { numeric: true })

/** Keys are positional, so they order what began in the same millisecond. */
const byStart = (a: Node, b: Node): number => a.start - b.start || positions.compare(a.key, b.key)

/** No event holds a prompt, or a reply's calls. The calls between two model steps are the first's output and the second's input. */
const withExchanges = (siblings: ReadonlyArray<Node>): Array<Node> => {
  let step: Node | undefined
  let results: Array<string> = []
  return siblings.map((node) => {
    if (node.kind === "model") {
      step = { ...node, input: step === undefined ? (node.parent?.input ?? "") : results.join("\n") }
      results = []
      return step
    }
    if (step !== undefined && node.key.startsWith(`${step.key}.`)) {
      step.output += `${step.output === "" ? "" : "\n"}→ ${node.label}: ${node.input}`
      results.push(`← ${node.label}: ${node.output}`)
    }
    return node
  })
}

const placed = (nodes: ReadonlyArray<Node>, parent: number, level: number) =>
  withExchanges(nodes.toSorted(byStart))
    .map((node, index) => ({ node, place: { parent, level, position: index + 1, siblings: nodes.length } }))
    .reverse()

export const rowsOf = (events: ReadonlyArray<AgentEvent>): Array<Row> => {
  const rows: Array<Row> = []
  const pending = placed(rootsOf(events), -1, 1)
  for (let next = pending.pop(); next !== undefined; next = pending.pop()) {
    const { kind, label, start, end, state, inputTokens, outputTokens, input, output, reasoning, marks } = next.node
    for (const child of placed(next.node.children, rows.length, next.place.level + 1)) pending.push(child)
    rows.push({
      ...next.place,
      kind,
      label: kind === "model" && label !== "model" ? `model: ${label}` : label,
      state: state === "running" ? "unfinished" : state,
      start,
      // Two machines' clocks may disagree.
      end: Math.max(start, end),
      inputTokens,
      outputTokens,
      input,
      output,
      reasoning,
      marks
    })
  }
  return rows
}
