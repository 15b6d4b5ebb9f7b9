// A run outlives the runner that took it. In a checkout: scripts/with-postgres.sh npx tsx examples/cluster.ts
// Each runner would be a process on a machine of its own. Here they share one, and two free ports of loopback.
import { PgClient } from "@effect/sql-pg"
import { Config, Effect, Layer, ManagedRuntime, Schema } from "effect"
import { Agent, Tool } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { freePort } from "./shared/freePort.ts"
import { show } from "./shared/terminal.ts"

const refund = Tool.make("refund", {
  description: "Refunds an order",
  inputSchema: Schema.Struct({ order: Schema.String }),
  needsApproval: true,
  execute: ({ order }) => Effect.sync(() => show(`Refunding ${order}`))
})
const billing = Agent.make("billing", { tools: [refund] })

show("Model: scripted, not live. The database and the runners are real.")
const askForRefund = TestModel.call("refund", { order: "A-1" })
const database = PgClient.layerConfig({ url: Config.Redacted("TROUPE_POSTGRES_URL") })
const runner = (port: number, script: ReadonlyArray<TestModel.Entry>) =>
  ManagedRuntime.make(
    Layer.provide(Durable.layerCluster({ host: "127.0.0.1", port, agents: [billing] }), [
      database,
      TestModel.layer({ billing: script }, { strict: true })
    ])
  )

const first = runner(await freePort(), [askForRefund])
const runId = await first.runPromise(Durable.start(billing, "Refund A-1"))
const { pending } = await first.runPromise(
  Effect.repeat(Effect.delay(Durable.status(runId), "100 millis"), { while: ({ status }) => status === "running" })
)
show("The run waits for an approval, and its runner stops.")

const second = runner(await freePort(), [askForRefund, "A-1 is refunded."])
await second.context()
await first.dispose()
for (const { id } of pending) await second.runPromise(Durable.answer(runId, id, true))
show(`Answer: ${(await second.runPromise(Durable.run(billing, "Refund A-1", { runId }))).text}`)
await second.dispose()
