// A sub-agent's tool needs approval, and the request comes up to the run's caller: npx tsx examples/approval.ts
import { Effect, Schema } from "effect"
import { Agent, type Call, Message, type Model, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { show } from "./shared/terminal.ts"

const refunded: Array<string> = []
const refund = Tool.make("refund", {
  description: "Refunds an order",
  inputSchema: Schema.Struct({ order: Schema.String }),
  needsApproval: true,
  execute: ({ order }) =>
    Effect.sync(() => {
      refunded.push(order)
      return `Order ${order} is refunded.`
    })
})
const billing = Agent.make("billing", { description: "Handles payments", tools: [refund] })
const support = Agent.make("support", { instructions: "Leave payments to billing.", tools: [billing] })

show("Model: scripted, not live, and so is the person. The approvals and the refunds are real.")
const lastText = ({ messages }: Model.Request): string => Message.toText(messages.at(-1)?.parts ?? [])
const scripted = TestModel.layer(
  {
    support: [(request) => TestModel.call("billing_ask", { message: lastText(request) }), lastText],
    billing: [(request) => TestModel.call("refund", { order: lastText(request) }), lastText]
  },
  { strict: true }
)

/** Stands in for a person. A real `onInput` would return a promise or an Effect that waits for a click. */
const person =
  (approves: boolean) =>
  (request: Call.InputRequest): boolean | undefined => {
    if (request.kind !== "approval") return undefined
    show(`  [${request.path.join(" > ")}] ${request.tool} ${JSON.stringify(request.input)}? ${approves ? "yes" : "no"}`)
    return approves
  }

const program = Effect.gen(function* () {
  show(`Answer: ${(yield* Agent.run(support, "A-1", { onInput: person(true) })).text}`)
  show(`Answer: ${(yield* Agent.run(support, "B-2", { onInput: person(false) })).text}`)
})
await Effect.runPromise(Effect.provide(program, scripted))
show(`Refunded: ${refunded.join(", ")}`)
