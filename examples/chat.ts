// A multi-tenant support chat: npx tsx examples/chat.ts [--port 3000] [--database chat.db]
// Open the URL that it prints, and say "refund A-1". The approval outlives a reload, and a restart if there is a --database.
import { parseArgs } from "node:util"
import * as NodeRuntime from "@effect/platform-node-shared/NodeRuntime"
import { Console, Effect } from "effect"
import { Message, Model } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { serve } from "./chat/server.ts"
import * as Store from "./chat/store.ts"

const replyTo = ({ agentId, messages, tools }: Model.Request): Model.Reply => {
  const last = messages.at(-1)
  const text = Message.toText(last?.parts ?? [])
  const order = /refund.*?(\w-\d+)/i.exec(text)?.[1]
  if (last?.role === "tool") return { text: agentId === "lead" ? `Here is what I found: ${text}` : text }
  if (agentId === "lead")
    return order ? TestModel.call("billing_ask", { message: text }) : TestModel.call("list_orders")
  return tools.length > 0 ? TestModel.call("refund", { order }) : { text: "Your plan has no refunds." }
}

const scripted = Model.make({
  name: "scripted",
  generate: Effect.fn(function* (request: Model.Request) {
    const reply = replyTo(request)
    for (const word of reply.text?.split(/(?<= )/) ?? []) yield* Effect.delay(request.emit(word), "40 millis")
    return { ...reply, usage: { inputTokens: 40, outputTokens: 10 } }
  })
})

const { values } = parseArgs({
  options: { port: { type: "string", default: "3000" }, database: { type: "string", default: ":memory:" } }
})

Effect.gen(function* () {
  yield* Console.log("Model: scripted, not a live model. The agents, the database and the server are real.")
  yield* Console.log(yield* serve(Number(values.port)))
  return yield* Effect.never
}).pipe(Effect.scoped, Effect.provide([Model.layer(scripted), Store.layer(values.database)]), NodeRuntime.runMain)
