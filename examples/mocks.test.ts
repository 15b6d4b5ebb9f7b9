// A whole test file for the support team of examples/chat: npx vitest run examples/mocks.test.ts
//
// The files in examples/recordings were recorded from scripted stand-ins, not from a live model. To record them again,
// run this file with RECORD=1. To record a real model, put it in the place of `model` and `judgeModel` first.
import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Layer, Schema, Stream } from "effect"
import { Agent, Message, Model } from "effect-troupe"
import { Eval, MockAgent, Recording, TestModel, Trajectory } from "effect-troupe/testing"
import { TestClock } from "effect/testing"
import { chooseModel } from "./chat/models.ts"
import { Orders } from "./chat/shop.ts"
import { support } from "./chat/team.ts"

const lamp = { number: "1041", item: "Desk lamp", cents: 4900, status: "delivered" } as const

/** The shop's database, with one order. No test here may pay anything back. */
const shop = Layer.succeed(Orders, {
  list: Effect.succeed([lamp]),
  refund: () => Effect.die("a test reached the real payments")
})

const lastText = ({ messages }: Model.Request) => Message.toText(messages.at(-1)?.parts ?? [])

/** Support asks billing, which calls `refund`. Each then answers with the result that it got. */
const refundScripts = () =>
  TestModel.layer(
    {
      support: [TestModel.call("billing_ask", { message: "Refund the lamp" }), lastText],
      billing: [TestModel.call("refund", { order: "lamp" }), lastText]
    },
    { strict: true }
  )

it.effect("pays back the shop's own amount, three calls below support", () =>
  Effect.gen(function* () {
    const payBack = MockAgent.make("pay_back", { pay: true })

    const { text } = yield* Agent.run(support, "I want $900 for my lamp", { onInput: () => true }).pipe(
      Effect.provide([shop, MockAgent.layer([payBack]), refundScripts()])
    )

    expect(text).toContain("I have refunded $49.00")
    expect(payBack.calls).toMatchObject([{ input: { number: "1041", cents: 4900 } }])
  })
)

it.effect("pays nothing back when the customer declines", () =>
  Effect.gen(function* () {
    const events = yield* Stream.runCollect(Agent.stream(support, "Refund my lamp", { onInput: () => false })).pipe(
      Effect.provide([shop, refundScripts()])
    )

    expect(Trajectory.of(events).calls).toMatchObject([
      { name: "billing_ask" },
      { name: "refund", path: ["support", "billing"], input: { order: "lamp" } },
      { name: "list_orders" },
      { name: "pay_back", error: "Denied" }
    ])
  })
)

it.effect("interrupts billing if it is still silent at the deadline", () =>
  Effect.gen(function* () {
    const billing = MockAgent.make("billing", { ask: Effect.never })
    const script = TestModel.layer({ support: [TestModel.call("billing_ask", { message: "Hi" })] }, { strict: true })

    const run = yield* Agent.run(support, "Refund my lamp", { timeout: "1 minute" }).pipe(
      Effect.provide([shop, MockAgent.layer([billing]), script]),
      Effect.flip,
      Effect.forkChild
    )
    yield* TestClock.adjust("1 minute")

    expect((yield* Fiber.join(run)).reason._tag).toBe("TimedOut")
    expect(billing.calls).toMatchObject([{ interrupted: true }])
  })
)

const model = await chooseModel(undefined)

/** A replay asks no model. The payment is recorded too, so only a test that records reaches this shop's `refund`. */
const recorded = (name: string) =>
  Layer.mergeAll(
    Layer.succeed(Orders, { list: Effect.succeed([lamp]), refund: () => Effect.succeed(true) }),
    Model.layer(model),
    Recording.layer({
      file: new URL(`recordings/${name}.json`, import.meta.url),
      mode: process.env.RECORD ? "record" : "replay",
      tools: ["pay_back"]
    })
  )

it.live("refunds a damaged lamp as it did when it was recorded", () =>
  Effect.gen(function* () {
    const { text } = yield* Agent.run(support, "The lamp came damaged", { onInput: () => true })

    expect(text).toContain("I have refunded $49.00 for the desk lamp")
  }).pipe(Effect.provide(recorded("refund")))
)

/** This stand-in for a judging model only looks for an offer of help. */
const judgeModel = Model.make({
  name: "scripted-judge",
  generate: (request) => Effect.succeed({ text: JSON.stringify({ isHelpful: /\bI can\b/.test(lastText(request)) }) })
})

const judge = Agent.make("judge", {
  model: judgeModel,
  instructions: "Say whether this reply of a shop's assistant tells the customer what it can do for them next.",
  outputSchema: Schema.Struct({ isHelpful: Schema.Boolean })
})

it.live("picks the right first call, and is helpful by a judge's account", () =>
  Effect.gen(function* () {
    const cases = [
      { name: "orders", input: "Where are my orders?", expected: "list_orders" },
      { name: "refund", input: "Please refund the lamp", expected: "billing_ask" },
      { name: "off topic", input: "Sing me a song", expected: undefined }
    ]

    const report = yield* Eval.run(support, cases, {
      onInput: () => true,
      scorers: {
        firstCall: ({ expected, trajectory }) => trajectory.calls[0]?.name === expected,
        helpful: ({ result }) => Effect.map(Agent.run(judge, result.text), ({ output }) => output.isHelpful)
      }
    })

    expect(report.scores, `\n${report.toString()}\n`).toEqual({ firstCall: 1, helpful: 1 })
  }).pipe(Effect.provide(recorded("evaluation")))
)
