/** Starts or joins a durable run that calls the agent at an address, and prints its progress and answer. */
import { join } from "node:path"
import { Effect, Layer, Stream } from "effect"
import { Agent, AgentClient } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { report } from "../../agent/kit.ts"

const [folder = "", address = ""] = process.argv.slice(2)
const model = TestModel.layer({ lead: [TestModel.call("far_work"), report] })

const main = Effect.gen(function* () {
  const lead = Agent.make("lead", { tools: [yield* AgentClient.connect(address)] })
  const layer = Durable.layerSqlite({ filename: join(folder, "runs.db"), agents: [lead] })
  const run = Effect.gen(function* () {
    const runId = yield* Durable.start(lead, "Hi", { runId: "run" })
    console.log("runner up")
    yield* Stream.runForEach(Durable.events(runId), (event) =>
      Effect.sync(() => event._tag === "Progress" && console.log(`progress ${event.text}`))
    )
    console.log(`gave ${(yield* Durable.run(lead, "Hi", { runId })).text}`)
  })
  yield* Effect.provide(run, Layer.provide(layer, model))
})
await Effect.runPromise(Effect.scoped(main))
