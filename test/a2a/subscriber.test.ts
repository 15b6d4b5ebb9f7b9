import { Effect, Exit, Fiber } from "effect"
import { AgentCard } from "effect-troupe"
import { expect, it } from "vitest"
import { resolveLimits } from "../../src/a2a/server/limits.ts"
import { Subscriber } from "../../src/a2a/server/streams.ts"

const burst = async () => {
  const subscriber = new Subscriber(AgentCard.make({ agentId: "a" }), resolveLimits(), () => {})
  subscriber.push({ json: "1" })
  const taking = Effect.runFork(subscriber.take)
  await Promise.resolve()
  subscriber.push({ json: "2" })
  return { subscriber, taking }
}

it("sends the events of one turn of the event loop in one write", async () => {
  const { taking } = await burst()
  expect(await Effect.runPromise(Fiber.join(taking))).toEqual({ events: ["1", "2"], isLast: false })
})

it("sends a stream that has ended without waiting for the other requests of its turn", async () => {
  const { subscriber, taking } = await burst()
  subscriber.end()
  expect(taking.pollUnsafe()).toEqual(Exit.succeed({ events: ["1", "2"], isLast: true }))
})
