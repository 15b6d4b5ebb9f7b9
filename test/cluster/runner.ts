// One runner. It starts the runs that its input names, a line each, and adds a line to a file as each step begins.
import { appendFileSync } from "node:fs"
import { createInterface } from "node:readline"
import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, ManagedRuntime, Redacted, Schema } from "effect"
import { Agent, Message, type Model, Tool } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"

const [runner = "", port = "", url = "", file = ""] = process.argv.slice(2)

const begin = (run: string, step: string) =>
  appendFileSync(file, `${JSON.stringify({ runner, run, step, at: Date.now() })}\n`)

const tool = (name: string, idempotent: boolean) =>
  Tool.make(name, {
    description: name,
    inputSchema: Schema.Struct({ run: Schema.String }),
    idempotent,
    execute: ({ run }) => Effect.suspend(() => (begin(run, name), Effect.as(Effect.sleep(500), "ok")))
  })

const agent = Agent.make("clerk", { tools: [tool("look", true), tool("pay", false)] })

const turn =
  (next?: string) =>
  ({ messages }: Model.Request) => {
    const run = Message.toText(messages.find(({ role }) => role === "user")?.parts ?? [])
    begin(run, `model before ${next ?? "the end"}`)
    return next ? TestModel.call(next, { run }) : run
  }

const runtime = ManagedRuntime.make(
  Layer.provide(Durable.layerCluster({ host: "127.0.0.1", port: Number(port), agents: [agent] }), [
    PgClient.layer({ url: Redacted.make(url) }),
    TestModel.layer({ clerk: [turn("look"), turn("pay"), turn()] })
  ])
)
await runtime.context()
const lines = createInterface(process.stdin)
process.once("SIGTERM", () => lines.close())
console.log("ready")

for await (const runId of lines) await runtime.runPromise(Durable.start(agent, runId, { runId }))
await runtime.dispose()
