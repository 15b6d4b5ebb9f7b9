import { Effect, Latch, Layer, Stream } from "effect"
import { Agent, Call, Message, Model } from "effect-troupe"
import { Durable, type DurableError, Thread } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { tool } from "../agent/kit.ts"
import { scratchFile } from "../durable/kit.ts"

export type AnyAgent = Agent.ModelAgent<never, unknown>

/** Makes a new database, and gives the way to start a runner on it. */
export type Backend = () => Effect.Effect<
  (options: Durable.LayerOptions<AnyAgent>) => Layer.Layer<Durable.Durable, unknown>
>

export const sqlite: Backend = () =>
  Effect.sync(() => {
    const filename = scratchFile()
    return (options) => Durable.layerSqlite({ filename, ...options })
  })

export const said = (messages: ReadonlyArray<Message.Message>) =>
  messages.map((message) =>
    message.role === "assistant" && message.toolCalls.length > 0
      ? `calls ${message.toolCalls.map(({ name }) => name).join()}`
      : Message.toText(message.parts)
  )

/**
 * An agent that echoes each message as "re: …", and spends 10 tokens on each reply. "call x y" calls those tools, "fail"
 * fails, and the tool `hold` works until `release` opens.
 */
export const clerk = (options: Partial<Agent.Options<never, undefined, undefined, undefined>> = {}) => {
  const [holding, release] = [Latch.makeUnsafe(), Latch.makeUnsafe()]
  const requests: Array<Model.Request> = []
  const done: Array<string> = []
  const model = Model.make({
    name: "echo",
    maxRetries: 0,
    generate: (request) =>
      Effect.suspend((): Effect.Effect<Model.Reply, Error> => {
        requests.push(request)
        const usage = { inputTokens: 9, outputTokens: 1 }
        if (request.purpose === "compaction") return Effect.succeed({ text: "summary", usage })
        const text = Message.toText(request.messages.at(-1)!.parts)
        if (text === "fail") return Effect.fail(new Error("no"))
        const names = text.startsWith("call ") ? text.split(" ").slice(1) : []
        const toolCalls = names.flatMap((name) => TestModel.call(name).toolCalls!)
        return Effect.succeed(names.length > 0 ? { toolCalls, usage } : { text: `re: ${text}`, usage })
      })
  })
  const noted = (name: string) => Effect.sync(() => (done.push(name), name))
  const tools = [
    tool("hold", holding.open.pipe(Effect.andThen(release.await), Effect.as("held"))),
    tool("refund", noted("refunded"), { needsApproval: true }),
    tool("ship", noted("shipped"), { needsApproval: true }),
    tool("colour", Call.ask("Which colour?"))
  ]
  const agent = Agent.make("clerk", { ...options, model, tools })
  const thread = Thread.make(agent, { owner: "ann", id: "t1" })
  return { agent, thread, model, requests, done, holding: holding.await, release: release.open }
}

type Handle = Pick<Thread.Thread, "state" | "events">

export const until = (thread: Handle, test: (state: Thread.State) => boolean) =>
  Effect.repeat(Effect.delay(thread.state, 5), { until: test })

export const idle = (thread: Handle) => until(thread, ({ status }) => status === "idle")

export const waiting = (thread: Handle, count = 1) => until(thread, ({ pending }) => pending.length === count)

export const history = (thread: Handle) => Effect.map(idle(thread), ({ messages }) => said(messages))

export const eventsSoFar = (thread: Handle) => Stream.runCollect(thread.events({ follow: false }))

export const refusal = <A, R>(effect: Effect.Effect<A, DurableError, R>) =>
  Effect.map(Effect.flip(effect), ({ reason }) => reason)
