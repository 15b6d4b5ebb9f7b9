// One replica of a chat server. Its agent looks each message up with a tool and then echoes it, for 10 tokens a reply.
import { createServer } from "node:http"
import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, Redacted } from "effect"
import { Agent, Http, Message, Model, Tool } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { Ui } from "effect-troupe/ui"

const [url = "", runnerPort = "", httpPort = "", stallsAfter = "Infinity"] = process.argv.slice(2)
let answers = 0

const usage = { inputTokens: 9, outputTokens: 1 }
const model = Model.make({
  name: "echo",
  generate: Effect.fnUntraced(function* ({ emit, messages }) {
    if (messages.at(-1)?.role === "user") return { ...TestModel.call("look"), usage }
    const pieces = ["re: ", Message.toText(messages.findLast(({ role }) => role === "user")!.parts)]
    console.log("answering")
    const wait = ++answers > Number(stallsAfter) ? Effect.never : Effect.sleep(100)
    for (const piece of pieces) yield* Effect.andThen(emit(piece), wait)
    return { text: pieces.join(""), usage }
  })
})
const look = Tool.make("look", { description: "Looks", idempotent: true, execute: () => Effect.succeed("found") })
const agent = Agent.make("clerk", { model, tools: [look] })

const { node } = Http.toHandler(
  Ui.routes(agent, { protocol: "ai-sdk", path: "/chat", authenticate: ({ token }) => token }).pipe(
    Layer.provide(Durable.layerCluster({ host: "127.0.0.1", port: Number(runnerPort), agents: [agent] })),
    Layer.provide(PgClient.layer({ url: Redacted.make(url) }))
  )
)
createServer(node).listen(Number(httpPort), "127.0.0.1", () => console.log("ready"))
