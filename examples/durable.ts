// A run waits for an approval while its process exits, and another process finishes it: npx tsx examples/durable.ts
import { execFileSync } from "node:child_process"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Effect, Layer, Schema, Stream } from "effect"
import { Agent, Tool } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { show } from "./shared/terminal.ts"

const inputSchema = Schema.Struct({ order: Schema.String })
const lookup = Tool.make("lookup", {
  description: "Finds an order",
  inputSchema,
  idempotent: true,
  execute: ({ order }) => Effect.sync(() => (show(`  [billing] looks up ${order}`), { euros: 30 }))
})
const refund = Tool.make("refund", {
  description: "Refunds an order",
  inputSchema,
  needsApproval: true,
  execute: ({ order }) => Effect.sync(() => (show(`  [billing] refunds ${order}`), "Refunded."))
})
const support = Agent.make("support", { tools: [Agent.make("billing", { tools: [lookup, refund] })] })

const untilApproval = {
  support: [TestModel.call("billing_ask", { message: "Refund A-1" })],
  billing: [TestModel.call("lookup", { order: "A-1" }), TestModel.call("refund", { order: "A-1" })]
}
const toTheEnd = {
  support: [...untilApproval.support, "Your 30 euros are on their way."],
  billing: [...untilApproval.billing, "Done."]
}
const onFile = (filename: string, scripts: TestModel.Scripts) =>
  Effect.provide(
    Layer.provide(Durable.layerSqlite({ filename, agents: [support] }), TestModel.layer(scripts, { strict: true }))
  )

const [runId, input] = ["ticket-7", "I want my money back for A-1"]

const today = Effect.gen(function* () {
  show("The first process starts the run.")
  yield* Durable.start(support, input, { runId })
  yield* Effect.repeat(Effect.delay(Durable.status(runId), "20 millis"), {
    until: ({ status }) => status !== "running"
  })
  show("It exits while the run waits.")
})

const tomorrow = Effect.gen(function* () {
  for (const { id, path } of (yield* Durable.status(runId)).pending) {
    show(`The second process approves the request of ${path.join(" > ")}.`)
    yield* Durable.answer(runId, id, true)
  }
  show(`Answer: ${(yield* Durable.run(support, input, { runId })).text}`)
  const events = yield* Stream.runCollect(Durable.events(runId))
  show(`Calls on record: ${events.flatMap((event) => (event._tag === "ToolFinished" ? [event.name] : [])).join(", ")}`)
})

const [script = "", given] = process.argv.slice(1)
if (given !== undefined) await Effect.runPromise(onFile(given, untilApproval)(today))
else {
  show("Model: scripted, not live. The processes and the database are real.")
  const folder = mkdtempSync(join(tmpdir(), "durable-"))
  process.on("exit", () => rmSync(folder, { recursive: true }))
  const filename = join(folder, "runs.db")
  execFileSync(process.execPath, [...process.execArgv, script, filename], { stdio: "inherit" })
  await Effect.runPromise(onFile(filename, toTheEnd)(tomorrow))
}
