/** One team serves every tenant. Its tools get the `Orders` of the run's tenant. */
import { Effect, Schema } from "effect"
import { Agent, Call, Tool } from "effect-troupe"
import { dollars, type Order } from "./order.ts"
import { Orders } from "./shop.ts"

const described = { number: Schema.String, item: Schema.String, cents: Schema.Int }

const listOrders = Tool.make("list_orders", {
  description: "Lists the customer's orders. The customer is shown the list too.",
  outputSchema: Schema.Array(
    Schema.Struct({ ...described, status: Schema.Literals(["delivered", "on its way", "refunded"]) })
  ),
  idempotent: true,
  execute: () => Orders.use(({ list }) => list)
})

/** No model is offered this tool. `refund` calls it, so the approval shows the shop's own item and amount. */
const payBack = Tool.make("pay_back", {
  description: "Pays an order back, and gives false if it already has been",
  inputSchema: Schema.Struct(described),
  outputSchema: Schema.Boolean,
  needsApproval: true,
  idempotent: true,
  execute: Effect.fn(function* ({ number }) {
    const { key, runId } = yield* Call.current
    yield* Call.progress("Sending your refund")
    const isPaid = yield* Orders.use((orders) => orders.refund(number, `${runId}/${key}`))
    yield* Effect.sleep("700 millis") // A payment provider would take a moment to confirm it.
    return isPaid
  })
})

/** The orders whose number, or a word of whose item, is in the text. */
const namedIn = (text: string, orders: ReadonlyArray<Order>): ReadonlyArray<Order> => {
  const words: ReadonlyArray<string> = text.toLowerCase().match(/\w+/g) ?? []
  return orders.filter(({ item, number }) =>
    [number, ...item.toLowerCase().split(" ")].some((word) => words.includes(word) || words.includes(`${word}s`))
  )
}

const either = (orders: ReadonlyArray<Order>): string =>
  new Intl.ListFormat("en", { type: "disjunction" }).format(orders.map(({ item }) => `the ${item.toLowerCase()}`))

const refund = Tool.make("refund", {
  description: "Refunds one order. It asks the customer which, if that is unclear, and has them approve the refund.",
  inputSchema: Schema.Struct({
    order: Schema.String.annotate({ description: "The order's number or item. Empty if the customer named none." })
  }),
  idempotent: true,
  // This runs again from the top after each answer. The calls that it has made are then read from the run's record.
  execute: Effect.fn(function* (input) {
    const orders = yield* Tool.call(listOrders, {})
    const refundable = orders.filter(({ status }) => status !== "refunded")
    let named = namedIn(input.order, orders)
    if (named.length !== 1) {
      if (refundable.length === 0) return "All your orders have already been refunded."
      const answer = yield* Call.ask(`Which order would you like refunded: ${either(refundable)}?`)
      const isYes = refundable.length === 1 && /^\W*(y|ok|sure|please)/i.test(answer)
      named = isYes ? refundable : namedIn(answer, orders)
    }
    const [order, other] = named
    if (!order || other) return `I have not refunded anything. If you want a refund, ask me for ${either(refundable)}.`
    const { cents, item, number, status } = order
    const name = item.toLowerCase()
    const paid = `I have refunded ${dollars(cents)} for the ${name}. It should reach your card within five working days.`
    const paidBefore = `The ${name} has already been refunded, so there is nothing more to pay back.`
    if (status === "refunded") return paidBefore
    return yield* Tool.call(payBack, { number, item, cents }).pipe(
      Effect.map((isPaid) => (isPaid ? paid : paidBefore)),
      Effect.catchReason("ToolError", "Denied", () => Effect.succeed(`No problem, I have not refunded the ${name}.`))
    )
  })
})

const billing = Agent.make("billing", {
  description: "Handles refunds",
  instructions: "Refund what the customer asks for, and say what happened. Never retry a refund that they declined.",
  tools: [refund]
})

export const support = Agent.make("support", {
  instructions:
    "You are the support assistant of an office supplies shop. Help with orders, and leave refunds to billing. " +
    "Write briefly, in plain text with no Markdown. Never mention tools or quote their errors.",
  tools: [listOrders, billing]
})
