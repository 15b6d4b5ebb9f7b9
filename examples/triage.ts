// A support desk with handoffs, guards and a cost budget: npx tsx examples/triage.ts
import { Effect, Schema } from "effect"
import { Agent, type AgentEvent, Conversation, Message, Model, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { show } from "./shared/terminal.ts"

// The script below answers in its place. A real adapter takes the same `price`, which is for a million tokens.
const model = Model.make({ name: "sample", price: { input: 2, output: 8 }, generate: () => Effect.succeed({}) })
const noCardNumber = (text: string) => (/\d{16}/.test(text) ? "Leave out the card number." : undefined)

const refund = Tool.fromPromise("refund", {
  description: "Refunds an order",
  inputSchema: Schema.Struct({ order: Schema.String }),
  execute: ({ order }) => `${order} is refunded to card 4242424242424242.`
})
const restart = Tool.fromPromise("restart", { description: "Restarts the router", execute: () => "Still offline." })

const tech = Agent.make("tech", { description: "Mends connections", model, tools: [restart], handoffs: ["triage"] })
const billing = Agent.make("billing", {
  description: "Handles payments",
  instructions: ({ context }) => `Help ${context.name} with payments.`,
  model,
  tools: [refund],
  checkOutput: noCardNumber,
  handoffs: ["triage"]
})
// Its input check and its budget hold for each run, whichever agent has the conversation.
const triage = Agent.make("triage", {
  instructions: "Hand the customer to the right colleague.",
  model,
  checkInput: (parts) => noCardNumber(Message.toText(parts)),
  costBudget: 0.02,
  handoffs: [billing, tech]
})

const conversation = Conversation.make()
const onEvent = (event: AgentEvent): void => {
  if (event._tag === "HandedOff") show(`  [${event.from}] hands over to ${event.to}`)
}
const say = (text: string, script: TestModel.Scripts) => {
  show(`Ada: ${text}`)
  return Agent.run(triage, text, { conversation, context: { name: "Ada" }, onEvent }).pipe(
    Effect.map((result) => show(`${result.agentId}: ${result.text}`)),
    Effect.catchTag("RunError", ({ reason }) => Effect.sync(() => show(`Stopped by ${reason._tag}.`))),
    Effect.provide(TestModel.layer(script, { strict: true })),
    Effect.runPromise
  )
}

show("Model: scripted, not live. The handoffs, the guards and the budget are real.")
const usage = { inputTokens: 2000, outputTokens: 125 }
const call = (name: string, input?: unknown) => ({ ...TestModel.call(name, input), usage })

await say("I was charged twice for A-1.", {
  triage: [call("transfer_to_billing")],
  // The first answer goes back to the model, and Ada never sees it.
  billing: [call("refund", { order: "A-1" }), "Refunded to 4242424242424242.", "Refunded to your card."]
})
await say("Please use 5555555555554444 from now on.", {})
// This run starts with billing. Left to itself, tech would restart the router for ever.
await say("My router is down too.", {
  billing: [call("transfer_to_triage")],
  triage: [call("transfer_to_tech")],
  tech: call("restart")
})
show(`The conversation cost $${conversation.usage.cost}.`)
