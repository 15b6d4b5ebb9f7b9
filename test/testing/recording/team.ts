/** A three-level team with parallel calls, twins and an approval, and the script that a stand-in plays for it. */
import { Effect, Schema } from "effect"
import { Agent, type AgentEvent, Call, Conversation, type Model, Tool } from "effect-troupe"
import type { Answer, Turn } from "../../stand-ins/index.ts"
import { byKey } from "./kit.ts"

export const makeTeam = (model: Model.Model, stockInstructions = "stock") => {
  const ran: Array<string> = []
  const inputSchema = Schema.Struct({ order: Schema.Int })
  const lookup = Tool.make("lookup", {
    description: "Finds an order",
    inputSchema,
    execute: ({ order }) => Effect.as(Call.progress("Looking"), (ran.push("lookup"), { order, cents: 4900 }))
  })
  const refund = Tool.make("refund", {
    description: "Refunds an order",
    inputSchema,
    needsApproval: true,
    execute: ({ order }) => Effect.sync(() => (ran.push("refund"), `refunded ${order}`))
  })
  const ledger = Agent.make("ledger", { model, instructions: "ledger", tools: [lookup, refund] })
  const stock = Agent.make("stock", { model, instructions: stockInstructions })
  const billing = Agent.make("billing", { model, instructions: "billing", tools: [ledger] })
  const shipping = Agent.make("shipping", { model, instructions: "shipping", tools: [stock] })
  return { lead: Agent.make("lead", { model, instructions: "lead", tools: [billing, shipping] }), ran }
}

const ask = (agentId: string, message: string) => ({ name: `${agentId}_ask`, arguments: { message } })

const callsOf: Record<string, (userText: string) => Answer["calls"]> = {
  lead: (text) => [ask("billing", text), ...(text.includes("Refund") ? [ask("shipping", "Is there a new one?")] : [])],
  billing: (text) => [ask("ledger", text)],
  ledger: (text) =>
    ["lookup", ...(text.includes("Refund") ? ["refund"] : [])].map((name) => ({ name, arguments: { order: 7 } })),
  shipping: () => [ask("stock", "lamp"), ask("stock", "lamp"), ask("stock", "bulb")]
}

export const script = ({ instructions, results, userText }: Turn): Answer => {
  const calls = results.length === 0 ? callsOf[instructions]?.(userText) : undefined
  const reasoning = `What would ${instructions} do?`
  if (calls) return { reasoning, text: "One moment.", calls }
  const found = results.map(({ text }) => text).join(" and ")
  return { reasoning, text: found || `${userText} is ${instructions.includes("Count") ? "3 left" : "in stock"}` }
}

export const turns = ["Refund order 7", "What did it cost?"]

/** Both turns in one conversation. */
export const converse = Effect.fnUntraced(function* (lead: ReturnType<typeof makeTeam>["lead"]) {
  const conversation = Conversation.make()
  const seen: Array<unknown> = []
  for (const input of turns) {
    const events: Array<AgentEvent.AgentEvent> = []
    const onEvent = (event: AgentEvent.AgentEvent) => void events.push(event)
    const { text, usage } = yield* Agent.run(lead, input, { conversation, onEvent, onInput: () => true })
    seen.push({ text, usage, events: byKey(events) })
  }
  return seen
})
