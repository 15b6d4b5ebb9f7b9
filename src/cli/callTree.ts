/**
 * Folds a run's events into the tree that the terminal and the timeline draw. Any event may be missing, as in a file that
 * a crash cut short, and each takes constant time beyond the depth of its call.
 */
import type { AgentEvent } from "../call/AgentEvent.ts"
import type { Answer } from "../message/inputRequest.ts"
import { toText } from "../message/Message.ts"

/** Something that happened during a call. A wait ends with its answer, or with the attempt that asked. */
export interface Mark {
  readonly kind: "progress" | "retry" | "wait"
  readonly at: number
  readonly text: string
  until?: number
  answer?: Answer
}

export interface Node {
  readonly key: string
  readonly parent: Node | undefined
  readonly children: Array<Node>
  kind: "agent" | "tool" | "model"
  label: string
  state: "running" | "waiting" | "done" | "failed" | "cancelled"
  start: number
  /** When the call ended. While it is open, the time of the last event in or below it. */
  end: number
  /** Both counts include the tokens of every call below this one. */
  inputTokens: number
  outputTokens: number
  input: string
  output: string
  reasoning: string
  readonly marks: Array<Mark>
  /** The waits that have not ended, by the id of their request. */
  readonly waits: Map<string, Mark>
}

export const isOpen = ({ state }: Node): boolean => state === "running" || state === "waiting"

const endWait = (node: Node, requestId: string, ending: Pick<Mark, "until" | "answer">): void => {
  const wait = node.waits.get(requestId)
  if (wait === undefined) return
  Object.assign(wait, ending)
  node.waits.delete(requestId)
  if (node.waits.size === 0) node.state = "running"
}

const abandonWaits = (node: Node, until: number): void => {
  for (const requestId of node.waits.keys()) endWait(node, requestId, { until })
}

export class CallTree {
  readonly roots: Array<Node> = []
  private readonly nodes = new Map<string, Node>()

  private nodeAt(key: string, parentKey: string | undefined, at: number): Node {
    const known = this.nodes.get(key)
    if (known !== undefined) return known
    const parent = parentKey === undefined || parentKey === key ? undefined : this.nodeAt(parentKey, undefined, at)
    const node: Node = {
      key,
      parent,
      children: [],
      kind: "tool",
      label: key,
      state: "running",
      start: at,
      end: at,
      inputTokens: 0,
      outputTokens: 0,
      input: "",
      output: "",
      reasoning: "",
      marks: [],
      waits: new Map()
    }
    this.nodes.set(key, node)
    ;(parent?.children ?? this.roots).push(node)
    return node
  }

  /** Ends a call, and any call below it that is still open. */
  private close(node: Node, state: Node["state"], at: number): void {
    for (const child of node.children) if (isOpen(child)) this.close(child, state === "done" ? "cancelled" : state, at)
    abandonWaits(node, at)
    node.state = state
    node.end = at
  }

  /** Ends the calls that are still open. The root of a run that fails has no last event of its own. */
  finish(state: "failed" | "cancelled", at: number): void {
    for (const root of this.roots) if (isOpen(root)) this.close(root, state, at)
  }

  add(event: AgentEvent): Node {
    const { at } = event
    const node = this.nodeAt(event.key, event.parentKey, at)
    for (let above: Node | undefined = node; above; above = above.parent)
      if (isOpen(above)) above.end = Math.max(above.end, at)

    switch (event._tag) {
      case "AgentStarted":
        Object.assign(node, { kind: "agent", label: event.agentId, input: toText(event.input) })
        break
      case "ToolStarted":
        Object.assign(node, { label: event.name, input: JSON.stringify(event.input) ?? "" })
        break
      case "TextDelta":
        Object.assign(node, { kind: "model", label: "model", output: node.output + event.text })
        break
      case "ReasoningDelta":
        Object.assign(node, { kind: "model", label: "model", reasoning: node.reasoning + event.text })
        break
      case "Progress":
        node.marks.push({ kind: "progress", at, text: event.text })
        break
      case "InputRequested": {
        const mark: Mark = { kind: "wait", at, text: event.request.question }
        node.state = "waiting"
        node.marks.push(mark)
        node.waits.set(event.request.id, mark)
        break
      }
      case "InputAnswered":
        endWait(node, event.requestId, { until: at, answer: event.answer })
        break
      case "Retrying":
        abandonWaits(node, at)
        if (node.label === node.key) Object.assign(node, { kind: "model", label: "model" })
        for (const child of node.children) if (isOpen(child)) this.close(child, "failed", at)
        Object.assign(node, { output: "", reasoning: "" }).marks.push({ kind: "retry", at, text: event.error })
        break
      case "ToolFinished":
        node.output = toText(event.parts)
        this.close(node, event.error === undefined ? "done" : event.error === "Cancelled" ? "cancelled" : "failed", at)
        break
      case "StepFinished":
        Object.assign(node, { kind: "model", label: event.model, start: event.askedAt ?? node.start })
        this.close(node, "done", event.repliedAt ?? at)
        for (let above: Node | undefined = node; above; above = above.parent) {
          above.inputTokens += event.usage.inputTokens
          above.outputTokens += event.usage.outputTokens
        }
        break
      case "AgentFinished":
        node.output = event.result.text
        this.close(node, "done", at)
        break
    }
    return node
  }
}
