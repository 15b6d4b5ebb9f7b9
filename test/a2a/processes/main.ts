// One process of a chain. It takes orders on stdin, reports on stdout, and ends when stdin does.
import { createInterface } from "node:readline"
import { effectAgents } from "./effectAgents.ts"
import type { Order, Report } from "./orders.ts"
import { promiseAgents } from "./promiseAgents.ts"

const apis = { effect: effectAgents, promise: promiseAgents }
let running = new AbortController()

for await (const line of createInterface({ input: process.stdin })) {
  const { chain, order }: { chain: number; order: Order } = JSON.parse(line)
  const report: Report = (type, value) => console.log(JSON.stringify({ chain, type, value }))
  if (order.type === "abort") running.abort()
  else if (order.type === "serve") report("address", await apis[order.api].serve(order.member, report))
  else {
    running = new AbortController()
    void apis[order.api]
      .run(order.member, order.run, report, running.signal)
      .catch((error) => ({ error: String(error) }))
      .then((outcome) => report("outcome", outcome))
  }
}
process.exit()
