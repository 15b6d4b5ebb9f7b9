/**
 * Tells apart the runs in one file of events. No event names its run, and every run has the same keys, so a new run
 * shows only in that something starts which cannot belong to the last one.
 */
import type { AgentEvent } from "../call/AgentEvent.ts"
import * as Key from "../call/key.ts"
import { CallTree, isOpen, type Node } from "./callTree.ts"

export interface Runs {
  /** The roots of each run. One that `Call.within` gathered may have several. */
  readonly runs: ReadonlyArray<ReadonlyArray<Node>>
  /** Whether some were written at the same time, in which case their calls are mixed. */
  readonly overlap: boolean
}

/** A run opens with its root's start, or with a call that its guard makes before that. */
const mayOpenRun = ({ key, parentKey }: AgentEvent): boolean =>
  parentKey === undefined || (Key.parentOf(parentKey) === "" && Key.positionOf(key) !== undefined)

export const toRuns = (events: ReadonlyArray<AgentEvent>): Runs => {
  let tree = new CallTree()
  const trees = [tree]
  /** The starts that may open a run and that this run has had, and the keys of its roots that have ended. */
  const [started, ended] = [new Set<string>(), new Set<string>()]
  let overlap = false

  for (const event of events) {
    const { _tag, key, parentKey } = event
    if (_tag === "AgentStarted" || _tag === "ToolStarted") {
      if (started.has(`${_tag} ${key}`) || Key.callsAround(key).some((call) => ended.has(call))) {
        trees.push((tree = new CallTree()))
        started.clear()
        ended.clear()
      }
      if (mayOpenRun(event)) started.add(`${_tag} ${key}`)
    }
    if (_tag === "Retrying") {
      // The agent will start again, within the same run.
      if (parentKey === undefined) started.clear()
      started.delete(`AgentStarted ${key}`)
    }
    overlap ||= (_tag === "AgentFinished" || _tag === "StepFinished") && ended.has(parentKey ?? key)
    const node = tree.add(event)
    if (node.parent === undefined && !isOpen(node)) ended.add(key)
    else ended.delete(key)
  }
  return { runs: trees.map(({ roots }) => roots), overlap }
}
