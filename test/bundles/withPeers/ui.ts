import assert from "node:assert/strict"
import { Layer } from "effect"
import { Agent, Http } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { Ui } from "effect-troupe/ui"

const clerk = Agent.make("clerk", {})

export default async () => {
  const routes = Ui.routes(clerk, { protocol: "ag-ui", authenticate: () => "ann" }).pipe(
    Layer.provide(Durable.layerSqlite({ filename: "chats.db", agents: [clerk] })),
    Layer.provide(TestModel.layer({ clerk: "Hello" }))
  )
  const { fetch, shutdown } = Http.toHandler(routes)
  const body = JSON.stringify({ threadId: "t", runId: "r", messages: [{ id: "m", role: "user", content: "Hi" }] })
  const response = await fetch(new Request("http://localhost/api/chat", { method: "POST", body }))
  assert.match(await response.text(), /"delta":"Hello"[^]*RUN_FINISHED/)
  await shutdown()
}
