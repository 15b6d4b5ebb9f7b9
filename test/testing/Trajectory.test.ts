import { expect, it } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { Agent, AgentClient, type AgentEvent, AgentServer, Call, ModelError, Supervision, Tool } from "effect-troupe"
import { Durable, Thread } from "effect-troupe/durable"
import { Faults, TestModel, Trajectory } from "effect-troupe/testing"
import { ask, inTime, suspended, tool } from "../agent/kit.ts"
import { scratchFile } from "../durable/kit.ts"
import { eventsSoFar } from "../thread/kit.ts"

const { call } = TestModel
const look = tool("look", Effect.succeed("seen"))

const lines = (events: Iterable<AgentEvent.AgentEvent>) =>
  Trajectory.of(events).calls.map(({ error, name, path }) => [path.join("/"), name, error].filter(Boolean).join(" "))

it.effect("lists calls in tree order under any timing, with the tenth after the ninth", () =>
  Effect.gen(function* () {
    const both = tool("both", Effect.andThen(Tool.call(look, {}), Tool.call(tool("fail", Effect.fail("no")), {})))
    const lead = Agent.make("lead", { tools: [Agent.make("helper", { tools: [look, both] }), look] })
    const numbers = Array.from({ length: 11 }, (_, n) => ({ n }))
    const scripts = {
      lead: [[ask("helper"), ...numbers.map((input) => call("look", input))], "done"],
      helper: [[call("both"), call("look")], "done"]
    }

    for (let seed = 0; seed < 10; seed++) {
      const events = yield* Stream.runCollect(Agent.stream(lead, "Go")).pipe(
        Effect.provide([TestModel.layer(scripts, { strict: true }), Faults.layer({ seed, delay: 1000 })]),
        inTime
      )
      expect(Trajectory.of(events).calls).toEqual([
        { path: ["lead", "helper"], name: "helper_ask", input: { message: "Go" } },
        { path: ["lead", "helper"], name: "both", input: {}, error: "Failed" },
        { path: ["lead", "helper"], name: "look", input: {} },
        { path: ["lead", "helper"], name: "fail", input: {}, error: "Failed" },
        { path: ["lead", "helper"], name: "look", input: {} },
        ...numbers.map((input) => ({ path: ["lead"], name: "look", input }))
      ])
    }
  })
)

it.effect("follows a restart and a handoff", () =>
  Effect.gen(function* () {
    const [helper, next] = [Agent.make("helper", { tools: [look] }), Agent.make("next", { tools: [look] })]
    const lead = Agent.make("lead", { tools: [helper], handoffs: [next], onFailure: Supervision.restart() })
    const model = TestModel.layer({
      lead: [ask("helper"), call("transfer_to_next")],
      helper: [call("look"), ModelError.of("Failed"), call("look"), "done"],
      next: [call("look"), "done"]
    })

    expect(lines(yield* inTime(Effect.provide(Stream.runCollect(Agent.stream(lead, "Go")), model)))).toEqual([
      "lead/helper helper_ask",
      "lead/helper look",
      "lead/helper look",
      "lead transfer_to_next",
      "next look"
    ])
  })
)

it.live("shows a remote agent's calls, and those that wait or were denied", () =>
  Effect.gen(function* () {
    const pay = tool("pay", Effect.void, { needsApproval: true })
    const server = yield* AgentServer.make(Agent.make("bank", { tools: [look, pay] }))
    const lead = Agent.make("lead", { tools: [yield* AgentClient.fromCard(server.card)] })
    const run = (onInput: Agent.RunOptions["onInput"]) =>
      Effect.map(Stream.runCollect(Stream.ignore(Agent.stream(lead, "Go", { onInput }))), lines)

    expect(yield* run(() => false)).toEqual(["lead/bank bank_ask", "lead/bank look", "lead/bank pay Denied"])
    expect(yield* run("suspend")).toEqual([
      "lead/bank bank_ask Unfinished",
      "lead/bank look",
      "lead/bank pay Unfinished"
    ])
    yield* server.shutdown({ timeout: 0 })
  }).pipe(Effect.provide(TestModel.layer({ lead: [ask("bank"), "done"], bank: [call("look"), call("pay"), "done"] })))
)

it.live("keeps a thread's turns apart, though they have the same keys", () => {
  const agent = Agent.make("a", { tools: [look, tool("note", Effect.void)] })
  const scripts = { a: [call("look"), call("look"), "one", call("note"), "two"] }
  return Effect.gen(function* () {
    const thread = Thread.make(agent, { owner: "ann", id: "t1" })
    yield* Effect.andThen(thread.run("1"), thread.run("2"))

    expect(lines(yield* eventsSoFar(thread))).toEqual(["a look", "a look", "a note"])
  }).pipe(
    Effect.provide(Durable.layerSqlite({ filename: scratchFile(), agents: [agent] })),
    Effect.provide(TestModel.layer(scripts, { strict: true, cursor: "conversation" }))
  )
})

it.effect("lists a program's own calls, over several trees", () =>
  Effect.gen(function* () {
    const events: Array<AgentEvent.AgentEvent> = []
    const within = Call.within({ onEvent: (event) => void events.push(event) })
    yield* within(
      Effect.andThen(Tool.call(look, {}), Agent.call(Agent.make("a", { tools: [look] }), "ask", { message: "Go" }))
    )
    yield* within(Tool.call(tool("last", Effect.void), {}))

    expect(lines(events)).toEqual(["look", "a a_ask", "a look", "last"])
  }).pipe(Effect.provide(TestModel.layer({ a: [call("look"), "done"] }, { strict: true })))
)

it("has no calls for no events, and refuses a stream", () => {
  expect(Trajectory.of([]).calls).toEqual([])
  // @ts-expect-error a stream must be collected first
  expect(() => Trajectory.of(Stream.empty)).toThrow("needs a list of events")
})

it.effect("lists each call of a suspended and resumed run once", () =>
  Effect.gen(function* () {
    const tools = [tool("look", Effect.void), tool("pay", Effect.void, { needsApproval: true })]
    const agent = Agent.make("a", { tools })
    const events: Array<AgentEvent.AgentEvent> = []
    const onEvent = (event: AgentEvent.AgentEvent) => void events.push(event)
    const { state, yes } = yield* suspended(Agent.run(agent, "Go", { onEvent, onInput: "suspend" }))
    yield* Agent.resume(agent, state, yes, { onEvent })

    expect(Trajectory.of(events).calls.map(({ error, name }) => [name, error])).toEqual([
      ["look", undefined],
      ["pay", undefined]
    ])
  }).pipe(
    Effect.provide(TestModel.layer({ a: [TestModel.call("look"), TestModel.call("pay"), "Paid"] }, { strict: true }))
  )
)
