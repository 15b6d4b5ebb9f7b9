// One runner of a deploy, with the agents that it is told to have. It prints the id of each run whose refund it makes.
import { once } from "node:events"
import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, ManagedRuntime, Redacted, Schema } from "effect"
import { Agent, Message, type Model, Tool } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"

const [port = "", url = "", toolId = "", ...ids] = process.argv.slice(2)

const refund = Tool.make(toolId, {
  description: "Refunds",
  inputSchema: Schema.Struct({ run: Schema.String }),
  needsApproval: true,
  execute: ({ run }) => Effect.sync(() => console.log(run))
})

const call = ({ messages }: Model.Request) => TestModel.call(toolId, { run: Message.toText(messages[0]?.parts ?? []) })
const agents = ids.map((id) => Agent.make(id, { tools: [refund] }))

const runtime = ManagedRuntime.make(
  Layer.provide(Durable.layerCluster({ host: "127.0.0.1", port: Number(port), agents }), [
    PgClient.layer({ url: Redacted.make(url) }),
    TestModel.layer(Object.fromEntries(ids.map((id) => [id, [call, "done"]])))
  ])
)
await runtime.context()
const stopping = once(process, "SIGTERM")
console.log("ready")
await stopping
await runtime.dispose()
