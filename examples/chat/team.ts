/** One team serves every tenant. Its tools are listed by value, so they get the `Tenant` of the request that runs them. */
import { Effect, Schema } from "effect"
import { Agent, type Model, Tool } from "effect-troupe"
import * as Store from "./store.ts"

export type Services = Model.Model | Store.Database | Store.Tenant

const listOrders = Tool.make("list_orders", { description: "Lists the customer's orders", execute: () => Store.orders })

const refund = Tool.make("refund", {
  description: "Refunds an order",
  inputSchema: Schema.Struct({ order: Schema.String }),
  active: (tenant: Store.Tenant["Service"]) => tenant.mayRefund,
  needsApproval: true,
  execute: ({ order }) =>
    Effect.map(Store.refund(order), (found) => (found ? `Refunded ${order}.` : `There is no order ${order}.`))
})

const billing = Agent.make("billing", {
  description: "Handles refunds",
  instructions: "Refund the order if you can, and say what happened.",
  tools: [refund]
})

export const lead: Agent.ModelAgent<string, string, Services> = Agent.make("lead", {
  instructions: "Help the customer with their orders. Leave refunds to billing.",
  tools: [listOrders, billing]
})
