import { Effect, Fiber } from "effect"
import { type Message, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { TestClock } from "effect/testing"

/** Runs an effect while the test clock moves on by an hour. */
export const inTime = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  Effect.gen(function* () {
    const fiber = yield* Effect.forkChild(effect)
    yield* TestClock.adjust("1 hour")
    return yield* Fiber.join(fiber)
  })

export const tool = (
  id: string,
  work: Effect.Effect<unknown, unknown>,
  options: Partial<Tool.Options<{}, unknown>> = {}
) => Tool.make(id, { description: id, ...options, execute: () => work })

export const ask = (agentId: string, message = "Go") => TestModel.call(`${agentId}_ask`, { message })

export const results = (messages: ReadonlyArray<Message.Message>) =>
  messages.flatMap((message) =>
    message.role === "tool" ? message.parts.map((part) => (part.type === "text" ? part.text : part)) : []
  )

/** A script entry that answers with the results so far. */
export const report: TestModel.Entry = ({ messages }) =>
  results(messages)
    .map((part) => (typeof part === "string" ? part : JSON.stringify(part)))
    .join(" | ")

export const spending = (tokens: number, reply: Parameters<typeof Object.assign>[1] = { text: "done" }) => ({
  ...reply,
  usage: { inputTokens: tokens - 1, outputTokens: 1 }
})
