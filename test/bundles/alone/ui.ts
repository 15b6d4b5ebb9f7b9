import assert from "node:assert/strict"
import { Layer } from "effect"
import { Agent } from "effect-troupe"
import { Ui } from "effect-troupe/ui"

// The routes need neither a database driver nor a chat client to load.
export default async () => {
  assert.ok(Layer.isLayer(Ui.routes(Agent.make("clerk", {}), { protocol: "ai-sdk", authenticate: () => "ann" })))
}
