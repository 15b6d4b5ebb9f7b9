import { expect, it } from "@effect/vitest"
import { Effect, Logger } from "effect"
import { Agent, AgentClient, AgentServer, Call, Model, Tool } from "effect-troupe"
import { Faults } from "effect-troupe/testing"
import { inTime, suspended, tool } from "../../agent/kit.ts"
import { calling, newFile, textIn, under, watched } from "./kit.ts"

const noting = (ran: Array<string>, name: string) => Effect.sync(() => (ran.push(name), name))

it.effect("replays a named tool's progress, retries and failure, and runs the others", () =>
  Effect.gen(function* () {
    const [file, ran] = [newFile(), Array<string>()]
    const search = noting(ran, "search").pipe(
      Effect.andThen(Call.progress("Searching", { page: 1 })),
      Effect.andThen(Effect.fail({ code: "E_INDEX", message: "the index is down" }))
    )
    const tools = [
      tool("search", search, { retry: 1, idempotent: true }),
      tool("slow", Effect.never, { timeout: "1 minute" }),
      tool("local", noting(ran, "local"))
    ]
    const agent = Agent.make("a", { model: calling(["search"], ["slow"], ["local"]), tools })
    const options = { tools: ["search", "slow"] }
    const recorded = yield* under(file, "record", options)(inTime(watched(agent)))

    expect(ran.splice(0)).toEqual(["search", "local", "search"])
    expect(recorded.text).toMatch(/the index is down.*timed out/)
    expect(yield* under(file, "replay", options)(watched(agent))).toEqual(recorded)
    expect(ran).toEqual(["local"])
  })
)

it.effect("still runs a named tool's gates", () =>
  Effect.gen(function* () {
    const file = newFile()
    const pay = tool("pay", Effect.succeed("paid"), { needsApproval: true })
    const call = (answer: boolean) => Call.within({ onInput: () => answer })(Tool.call(pay, {}))
    yield* under(file, "record", { tools: ["pay"] })(call(true))
    const replay = under(file, "replay", { tools: ["pay"] })

    expect(yield* replay(call(true))).toBe("paid")
    expect((yield* Effect.flip(replay(call(false)))).reason._tag).toBe("Denied")
  })
)

it.effect("shows how a call's input differs from the recorded one", () =>
  Effect.gen(function* () {
    const file = newFile()
    const search = Tool.make("search", { description: "", inputSchema: { type: "object" }, execute: () => Effect.void })
    yield* under(file, "record", { tools: ["search"] })(Tool.call(search, { q: "lamp", page: 1 }))
    const replay = under(file, "replay", { tools: ["search"] })
    yield* replay(Tool.call(search, { page: 1, q: "lamp" }))

    expect((yield* Effect.flip(replay(Tool.call(search, { q: "desk", page: 1 })))).message).toContain(
      '- {"page":1,"q":"lamp"}\n    + {"page":1,"q":"desk"}'
    )
  })
)

it.effect("asks a named tool's question again, and follows the answer", () =>
  Effect.gen(function* () {
    const [file, ran] = [newFile(), Array<string>()]
    const paint = Call.progress("Mixing").pipe(
      Effect.andThen(Call.ask("Which colour?")),
      Effect.flatMap((colour) => noting(ran, colour))
    )
    const agent = Agent.make("a", { model: calling(["paint"]), tools: [tool("paint", paint)] })
    const options = { tools: ["paint"] }
    const answering = (colour: string) => watched(agent, { onInput: () => colour })
    const bySuspending = Effect.gen(function* () {
      const { state, yes } = yield* suspended(Agent.run(agent, "Go", { onInput: "suspend" }))
      return (yield* Agent.resume(agent, state, { [Object.keys(yes)[0]!]: "red" })).text
    })
    const red = yield* answering("red")
    yield* under(file, "record", options)(bySuspending)
    const replay = under(file, "replay", options)

    expect((yield* replay(answering("red"))).text).toBe("red")
    expect(yield* replay(bySuspending)).toBe("red")
    expect(textIn(file).match(/Mixing/g)).toHaveLength(1)
    expect((yield* Effect.flip(replay(answering("blue")))).message).toContain('the answer "blue" to "Which colour?"')
    yield* under(file, "auto", options)(answering("blue"))
    expect([(yield* replay(answering("blue"))).text, (yield* replay(answering("red"))).text]).toEqual([
      "blue",
      red.text
    ])
    expect(ran).toEqual(["red", "red", "blue"])
  })
)

it.live("replays a remote agent with its events, approval and cost once it is gone, from the same bytes", () =>
  Effect.gen(function* () {
    const [file, again] = [newFile(), newFile()]
    const inner = calling(["pay"], ["check"], ["check"])
    const model = Model.make({
      name: "priced",
      price: { input: 1, output: 2 },
      generate: (request) => Effect.map(inner.generate(request), (reply) => ({ ...reply, usage: { inputTokens: 500 } }))
    })
    const tools = [
      tool("pay", Effect.succeed("paid"), { needsApproval: true }),
      tool("check", Effect.as(Call.progress("Checking"), "fine"))
    ]
    const server = yield* Effect.provide(
      AgentServer.make(Agent.make("bank", { model, tools })),
      Faults.layer({ delay: 5 })
    )
    const lead = Agent.make("lead", {
      model: calling(["bank_ask", { message: "Pay" }]),
      tools: [yield* AgentClient.fromCard(server.card)]
    })
    const options = { tools: ["bank"] }
    const recorded = yield* under(file, "record", options)(watched(lead, { onInput: () => true }))
    const bySuspending = Effect.gen(function* () {
      const { state, yes } = yield* suspended(Agent.run(lead, "Go", { onInput: "suspend" }))
      const { text, usage } = yield* Agent.resume(lead, state, yes)
      return { text, usage }
    })
    yield* under(again, "record", options)(watched(lead, { onInput: () => true }))
    expect(textIn(again)).toBe(textIn(file))
    yield* under(again, "record", options)(bySuspending)
    yield* server.shutdown()

    expect(recorded).toMatchObject({ text: "paid | fine | fine", usage: { inputTokens: 1000, cost: 0.001 } })
    expect(yield* under(file, "replay", options)(watched(lead, { onInput: () => true }))).toEqual(recorded)
    expect(yield* under(again, "replay", options)(watched(lead, { onInput: () => true }))).toEqual(recorded)
    expect(recorded).toMatchObject(yield* under(file, "replay", options)(bySuspending))
    const denied = yield* Effect.flip(under(file, "replay", options)(watched(lead, { onInput: () => false })))
    expect(denied.message).toContain("what follows the answer false")
  })
)

it.effect("warns of a name that matches no tool, and not of one that was only offered", () =>
  Effect.gen(function* () {
    const logs: Array<unknown> = []
    const helper = Agent.make("helper", { model: calling() })
    const tools = [tool("search", Effect.void), helper]
    yield* Agent.run(Agent.make("a", { model: calling(["helper_ask", { message: "Hi" }]), tools }), "Go").pipe(
      under(newFile(), "auto", { tools: ["search", "serach", "helper"] }),
      Effect.provide(Logger.layer([Logger.make(({ message }) => void logs.push(message))]))
    )

    expect(logs.flat()).toEqual([
      expect.stringContaining('"serach", but no such tool was offered or called (there were: helper_ask, search)'),
      expect.stringContaining('"helper", a model-driven agent')
    ])
  })
)
