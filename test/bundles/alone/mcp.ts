import assert from "node:assert/strict"
import { Effect } from "effect"
import { Tool, Toolbox } from "effect-troupe"
import { Mcp } from "effect-troupe/mcp"

const identity = { name: "pings", version: "1" }
const [, self = "", role] = process.argv

const program = Effect.gen(function* () {
  const toolbox = yield* Toolbox.make([Tool.fromPromise("ping", { description: "Answers", execute: () => "pong" })])
  if (role === "child") return yield* Mcp.serveStdio(toolbox, identity)

  const { url } = yield* Mcp.serveHttp(toolbox, identity)
  for (const target of [{ url }, { command: process.execPath, args: [self, "child"] }]) {
    const { tools } = yield* Mcp.connect("far", target)
    assert.deepEqual(yield* Effect.forEach(tools, (tool) => Tool.call(tool, {})), ["pong"])
  }
})

export default () => Effect.runPromise(Effect.scoped(program))
