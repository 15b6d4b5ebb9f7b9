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
  const witness = Executor.layer((step, run) =>
    step.kind === "model" || step.kind === "tool" ? Effect.tap(run, log("settled", step.kind, step.key)) : run
  )
  return {
    lead: Agent.make("lead", { tools: [...regions, ...tools] }),
    services: Layer.merge(Model.layer(model), witness)
  }
}
