/**
 * Handoffs: agents that pass one conversation between them. The agents that a run can reach this way are its graph.
 */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { compile } from "../schema/compile.ts"
import { memoize } from "../schema/json.ts"
import { type Fault, hint } from "../support/faults.ts"
import type { Tool } from "../tool/definition.ts"
import { legalNames } from "../tool/plan.ts"
import type { Spec } from "./definition.ts"
import type { Log } from "./log.ts"

export interface Graph {
  /** By id. Each has a tool for each of its handoffs. */
  readonly members: ReadonlyMap<string, Spec>
  /** The id of the agent that each of those tools hands to, by the name that a model calls it by. */
  readonly targets: ReadonlyMap<string, string>
  readonly faults: ReadonlyArray<Fault>
}

/** Starts the name of every handoff tool. */
export const transferPrefix = "transfer_to_"

const noArguments = compile({ type: "object", properties: {} })

const transferTo = ({ description, id }: Spec, name: string): Tool => ({
  id: name,
  description: `Hands the conversation over to the agent "${id}"${description === id ? "" : `: ${description}`}`,
  inputSchema: noArguments,
  idempotent: true,
  // With tool search, it stays in the list.
  asIntent: true,
  handsTo: id,
  execute: () => Effect.succeed(`The agent "${id}" now has the conversation.`)
})

const build = memoize((first: Spec): Graph => {
  const faults: Array<Fault> = []
  const declared = new Map([[first.id, first]])
  for (const { handoffs } of declared.values()) {
    for (const target of handoffs) {
      if (Predicate.isString(target)) continue
      if (!declared.has(target.id)) declared.set(target.id, target)
      else if (declared.get(target.id) !== target) {
        faults.push({ id: target.id, message: "two different agents among the handoffs have this id" })
      }
    }
  }

  const members = new Map<string, Spec>()
  // A result's name says who has the conversation, so an agent's tool has one name in the whole graph.
  const names = legalNames(Array.from(declared.keys(), (id) => ({ name: transferPrefix + id, identity: id })))
  const tools = new Map(Array.from(declared.values(), (spec, at) => [spec.id, transferTo(spec, names[at] ?? spec.id)]))
  const graph = { members, faults, targets: new Map(Array.from(tools, ([id, tool]) => [tool.id, id])) }
  for (const spec of declared.values()) {
    const ids = new Set(spec.handoffs.map((target) => (Predicate.isString(target) ? target : target.id)))
    const transfers = [...ids].flatMap((id) => {
      const tool = tools.get(id)
      if (tool !== undefined) return [tool]
      const message = `it hands off to "${id}", which no handoff of "${first.id}" leads to${hint(id, [...declared.keys()])}`
      faults.push({ id: spec.id, message })
      return []
    })
    // The run's answer has the first agent's type, and its history must go on fitting.
    const { compaction = first.compaction, outputSchema = first.outputSchema } = spec
    const borrowsSchema = outputSchema !== spec.outputSchema
    members.set(spec.id, {
      ...spec,
      borrowsSchema,
      compaction,
      graph,
      outputSchema,
      tools: [...spec.tools, ...transfers]
    })
  }
  return graph
})

/** Nothing for an agent that is in no graph. */
export const graphOf = (spec: Spec): Graph | undefined =>
  spec.graph ?? (spec.handoffs.length === 0 ? undefined : build(spec))

/** The agent that has the conversation: the last that was handed it, or else `first`. The log is all that says so. */
export const holderOf = (first: Spec, log: Log): Spec => {
  const graph = graphOf(first)
  if (graph === undefined) return first
  const last = log.findLast((message) => message.role === "tool" && !message.isError && graph.targets.has(message.name))
  const name = last?.message.role === "tool" ? last.message.name : log.thread?.handoff
  return graph.members.get(graph.targets.get(name ?? "") ?? first.id) ?? first
}
