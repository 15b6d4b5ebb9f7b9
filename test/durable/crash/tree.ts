import { Effect, Layer } from "effect"
import { Agent, Call, Executor, Model, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import type { Log } from "./log.ts"

const ask = (id: string) => TestModel.call(`${id}_ask`, { message: "Go" })
const [pay, look] = [TestModel.call("pay"), TestModel.call("look")]

const plans: Record<string, Array<Array<Model.Reply>>> = {
  lead: [[ask("north"), ask("south"), pay], [look]],
  north: [[ask("clerk"), pay, look]],
  south: [[look, ask("clerk")], [pay]],
  clerk: [[pay, look]]
}

/** Three levels of agents that stream their replies and make parallel calls. Only `look` is idempotent. */
export const tree = (log: Log) => {
  const tool = (id: string, idempotent: boolean) =>
    Tool.make(id, {
      description: id,
      idempotent,
      execute: () =>
        Effect.gen(function* () {
          yield* log("began", id)
          yield* Call.progress("working")
          yield* Effect.sleep(3)
          yield* log("acted", id)
          yield* Call.progress("working")
          return `${id} done`
        })
    })
  const tools = [tool("pay", false), tool("look", true)]
  const clerk = Agent.make("clerk", { tools })
  const regions = ["north", "south"].map((id) => Agent.make(id, { tools: [clerk, ...tools] }))

  const model = Model.make({
    name: "scripted",
    generate: Effect.fnUntraced(function* ({ agentId, emit, messages }) {
      const turn = messages.filter(({ role }) => role === "assistant").length
      const words = [agentId, " says ", `${turn}`]
      yield* log("began", "model")
      for (const word of words) yield* Effect.delay(emit(word), 1)
      yield* log("acted", "model")
      const toolCalls = (plans[agentId]?.[turn] ?? []).flatMap(({ toolCalls = [] }) => toolCalls)
      return { text: words.join(""), toolCalls, usage: { inputTokens: 10, outputTokens: 1 } }
    })
  })
  // A step is settled once a later one has begun on its result: a call on its model's reply, or an agent's next model
  // step on all that the agent has done so far.
  const ended = new Set<string>()
  const witness = Executor.layer((step, run) => {
    if (step.kind !== "model" && step.kind !== "tool") return run
    const isBasis = (key: string) =>
      step.kind === "tool" ? step.key.replace(/\.\d+$/, "") === key : key.startsWith(step.key.replace(/[^/]+$/, ""))
    return Effect.gen(function* () {
      const { runId } = yield* Call.current
      for (const each of ended) {
        const [run, kind, key] = each.split(" ") as [string, string, string]
        if (run === runId && isBasis(key) && ended.delete(each)) yield* log("settled", kind, key)
      }
      const result = yield* run
      ended.add(`${runId} ${step.kind} ${step.key}`)
      return result
    })
  })
  return {
    lead: Agent.make("lead", { tools: [...regions, ...tools] }),
    services: Layer.merge(Model.layer(model), witness)
  }
}
