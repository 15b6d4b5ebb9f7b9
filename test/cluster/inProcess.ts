import { Effect, Layer, ManagedRuntime } from "effect"
import { Agent } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { onTestFinished } from "vitest"
import { tool } from "../agent/kit.ts"
import { freePort, postgres } from "./kit.ts"

/** The same agent on every runner. It calls `first` and then `second`, and each runner notes the steps that it begins. */
export const runnerOn = async (
  url: string,
  options: { port?: number; asks?: "first" | "second"; first?: Effect.Effect<unknown> } = {}
) => {
  const { first = Effect.void, port = await freePort() } = options
  const steps: Array<string> = []
  const noted = <A>(step: string, value: A) => (steps.push(step), value)
  const agent = Agent.make("clerk", {
    tools: [
      tool(
        "first",
        Effect.suspend(() => noted("first", Effect.as(first, "one"))),
        { needsApproval: options.asks === "first" }
      ),
      tool(
        "second",
        Effect.sync(() => noted("second", "two")),
        { needsApproval: options.asks === "second" }
      )
    ]
  })
  const clerk = [TestModel.call("first"), TestModel.call("second"), "done"].map((turn) => () => noted("model", turn))
  const runtime = ManagedRuntime.make(
    Layer.provide(Durable.layerCluster({ host: "127.0.0.1", port, agents: [agent] }), [
      postgres(url),
      TestModel.layer({ clerk })
    ])
  )
  onTestFinished(() => runtime.dispose())
  await runtime.context()
  const start = (runId: string) => runtime.runPromise(Durable.start(agent, "Hi", { runId }))
  const run = (runId: string) => runtime.runPromise(Durable.run(agent, "Hi", { runId }))
  return { steps, port, start, run, ask: runtime.runPromise, stop: () => runtime.dispose() }
}

export const everyStep = ["model", "first", "model", "second", "model"]
