import { assert } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { type CatalogError, Conversation, type Message, type RunError, Tool } from "effect-troupe"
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

export const suspended = <A, R>(run: Effect.Effect<A, RunError | CatalogError, R>) =>
  Effect.map(Effect.flip(run), (error) => {
    assert(error._tag === "RunError" && error.reason._tag === "Suspended", error.message)
    const { pending, state } = error.reason
    /** The conversation as a later request would load it. */
    const load = () => Conversation.make(JSON.parse(JSON.stringify(error.messages)))
    return { state, load, messages: error.messages, yes: { [pending[0]!.id]: true } }
  })

export const tokens = ({ usage }: Pick<Conversation.Conversation, "usage">) => usage.inputTokens + usage.outputTokens
