import { assert, describe, expect, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Agent, Conversation, Message } from "effect-troupe"
import { MockAgent, TestModel } from "effect-troupe/testing"
import { storedRuns } from "../durable/storedRuns.ts"
import { ask, report, results, tool } from "./kit.ts"
import { ship } from "./teams.ts"
import { collect, watched } from "./watch.ts"

const { call } = TestModel
const to = (id: string) => call(`transfer_to_${id}`)
const scripted = (scripts: TestModel.Scripts) => Effect.provide(TestModel.layer(scripts))

const tech = Agent.make("tech", { description: "Mends things", handoffs: ["triage"] })
const refund = tool("refund", Effect.succeed("refunded"))
const billing = Agent.make("billing", { instructions: "Bill.", tools: [refund], handoffs: ["tech", "triage"] })
const triage = Agent.make("triage", {
  instructions: "Sort.",
  handoffs: [billing, tech],
  maxSteps: 6,
  checkInput: (parts) => (Message.toText(parts) === "Rude" ? "be kind" : undefined)
})

it.effect("the target goes on in the same conversation, with its own instructions and tools", () =>
  Effect.gen(function* () {
    const { events, onEvent } = collect()
    const { agentId, text } = yield* Agent.run(triage, "Refund me", { onEvent })
    const requests = yield* TestModel.requests
    expect([agentId, text]).toEqual(["billing", "Done"])
    expect(
      requests.map(({ instructions, messages, tools }) => [
        instructions,
        messages.length,
        tools.map(({ name }) => name)
      ])
    ).toEqual([
      ["Sort.", 1, ["transfer_to_billing", "transfer_to_tech"]],
      ["Bill.", 3, ["refund", "transfer_to_tech", "transfer_to_triage"]],
      ["Bill.", 5, ["refund", "transfer_to_tech", "transfer_to_triage"]]
    ])
    assert.include(requests[1]?.tools[1]?.description, "Mends things")
    expect(events.filter(({ _tag }) => _tag === "HandedOff" || _tag === "TextDelta")).toMatchObject([
      { from: "triage", to: "billing" },
      { text: "Done", path: ["billing"] }
    ])
  }).pipe(scripted({ triage: [to("billing")], billing: [call("refund"), "Done"] }))
)

it.effect("agents hand on and back by id", () =>
  Effect.map(Agent.run(triage, "Help"), (result) =>
    expect(result).toMatchObject({ agentId: "triage", text: "Back" })
  ).pipe(scripted({ triage: [to("billing"), "Back"], billing: [to("tech")], tech: [to("triage")] }))
)

it.effect("agents that hand to each other for ever stop at the first one's maxSteps", () =>
  Effect.gen(function* () {
    const { reason } = yield* Effect.flip(Agent.run(triage, "Help"))
    expect([reason._tag, (yield* TestModel.requests).length]).toEqual(["MaxSteps", 6])
  }).pipe(scripted({ triage: to("tech"), tech: to("triage") }))
)

it.effect("of two handoffs in one reply only the first is made, after its siblings have run", () =>
  Effect.gen(function* () {
    const { agentId, messages } = yield* Agent.run(triage, "Help")
    expect([agentId, results(messages).slice(1)]).toEqual([
      "tech",
      [expect.stringContaining('"tech" now has'), expect.stringContaining("one handoff"), "refunded"]
    ])
  }).pipe(scripted({ triage: [to("billing")], billing: [[to("tech"), to("triage"), call("refund")]], tech: ["Done"] }))
)

it.effect("the next run on the stored conversation starts with that agent, under the first one's checkInput", () =>
  Effect.gen(function* () {
    const { messages } = yield* Agent.run(triage, "Refund me")
    const conversation = Conversation.make(JSON.parse(JSON.stringify(messages)))
    assert.strictEqual((yield* Effect.flip(Agent.run(triage, "Rude", { conversation }))).reason._tag, "InputRefused")
    assert.strictEqual((yield* Agent.run(triage, "Thanks", { conversation })).agentId, "billing")
    expect((yield* TestModel.requests).map(({ agentId }) => agentId)).toEqual(["triage", "billing", "billing"])
  }).pipe(scripted({ triage: [to("billing")], billing: "Done" }))
)

it.effect.each([
  ["an unknown id", Agent.make("a", { handoffs: [Agent.make("b", { handoffs: ["c"] })] }), 'hands off to "c"'],
  ["one below a sub-agent", Agent.make("a", { tools: [tech] }), 'hands off to "triage"'],
  ["two agents with one id", Agent.make("a", { handoffs: [Agent.make("b"), Agent.make("b")] }), "two different agents"]
] as const)("%s is reported before any model call", ([, agent, fault]) =>
  Effect.gen(function* () {
    const error = yield* Effect.flip(Agent.run(agent, "Hi"))
    expect([error._tag, error.message, yield* TestModel.requests]).toEqual([
      "CatalogError",
      expect.stringContaining(fault),
      []
    ])
  }).pipe(scripted({ a: "Hello" }))
)

it("an agent with no model is refused as a target", () =>
  // @ts-expect-error the compiler refuses it too
  assert.throws(() => Agent.make("a", { handoffs: [Agent.fromTools("b", { tools: [refund] })] }), "from Agent.make"))

it.effect("the answer has the first agent's type, and passes the target's checkOutput", () =>
  Effect.gen(function* () {
    const clerk = Agent.make("clerk", {
      checkOutput: (output) => (JSON.stringify(output).includes("1") ? "no" : undefined)
    })
    const lead = Agent.make("lead", { handoffs: [clerk], outputSchema: Schema.Struct({ n: Schema.Number }) })
    expect((yield* Agent.run(lead, "Count")).output).toEqual({ n: 2 })
  }).pipe(scripted({ lead: [to("clerk")], clerk: ["Two", '{"n":1}', '{"n":2}'] }))
)

it.effect("a target with no outputSchema of its own checks text, as its type says", () =>
  Effect.gen(function* () {
    const clerk = Agent.make("clerk", { checkOutput: (text) => (/4242/.test(text) ? "no" : undefined) })
    const lead = Agent.make("lead", { handoffs: [clerk], outputSchema: Schema.Struct({ n: Schema.Number }) })
    expect((yield* Agent.run(lead, "Count")).output).toEqual({ n: 2 })
  }).pipe(scripted({ lead: [to("clerk")], clerk: ['{"n":4242}', '{"n":2}'] }))
)

it.effect("each agent has all of its own maxRepairs", () =>
  Effect.gen(function* () {
    const strict = { maxRepairs: 1, checkOutput: (text: string) => (text === "Bad" ? "no" : undefined) }
    const lead = Agent.make("lead", { ...strict, handoffs: [Agent.make("clerk", strict)] })
    assert.strictEqual((yield* Agent.run(lead, "Hi")).text, "Good")
  }).pipe(scripted({ lead: ["Bad", to("clerk")], clerk: ["Bad", "Good"] }))
)

it.effect.each(["clerk".repeat(12), "clerk.eu"])("the target may have the id %s, which no tool's name can hold", (id) =>
  Effect.gen(function* () {
    const lead = Agent.make("lead", { handoffs: [Agent.make(id, { handoffs: [Agent.make("clerk_eu")] })] })
    assert.strictEqual((yield* Agent.run(lead, "Hi")).agentId, id)
  }).pipe(scripted({ lead: [({ tools }) => call(tools[0]!.name), "Not handed"], [id]: ["Done"] }))
)

it.effect("a handoff beside a final result is not made, so the next run starts with the agent that answered", () =>
  Effect.gen(function* () {
    const conversation = Conversation.make()
    const lead = Agent.make("lead", {
      handoffs: [billing, tech, triage],
      tools: [tool("submit", Effect.void, { final: true })]
    })
    const runs = yield* Effect.forEach(["One", "Two"], (text) => Agent.run(lead, text, { conversation }))
    expect(runs.map(({ agentId }) => agentId)).toEqual(["lead", "lead"])
  }).pipe(scripted({ lead: [[to("tech"), call("submit")]], tech: ["Mended"] }))
)

it.effect("a mock answers for a target, and is given the user's last message", () =>
  Effect.gen(function* () {
    const [real, mock] = [watched(["Real"]), MockAgent.make("clerk", { ask: "Mocked" })]
    const lead = Agent.make("lead", {
      model: watched([to("clerk")]).model,
      handoffs: [Agent.make("clerk", { model: real.model })]
    })
    const { agentId, text } = yield* Effect.provide(Agent.run(lead, "Hi"), MockAgent.layer([mock]))
    expect([agentId, text, real.requests, mock.calls]).toMatchObject([
      "clerk",
      "Mocked",
      [],
      [{ input: { message: "Hi" } }]
    ])
  })
)

it.effect("a sub-agent may hand off, and its caller gets the target's answer", () =>
  Effect.map(Agent.run(Agent.make("lead", { tools: [triage] }), "Hi"), ({ agentId, text }) =>
    expect([agentId, text]).toEqual(["lead", "Mended"])
  ).pipe(scripted({ lead: [ask("triage"), report], triage: [to("tech")], tech: ["Mended"] }))
)

describe.each(storedRuns)("a %s run", (_, newRun) => {
  it.live("goes on with the target after a wait, and hands off once", () =>
    Effect.gen(function* () {
      const [run, first, second] = [newRun(), watched([to("clerk")]), watched([call("ship"), "Sent"])]
      const lead = Agent.make("lead", {
        model: first.model,
        handoffs: [Agent.make("clerk", { model: second.model, tools: [ship] })]
      })
      expect((yield* run.start(lead)).pending).toMatchObject([{ path: ["clerk"] }])
      expect((yield* run.resume(lead, { ship: true })).result).toMatchObject({ agentId: "clerk", text: "Sent" })
      assert.lengthOf(
        run.events().filter(({ _tag }) => _tag === "HandedOff"),
        1
      )
    })
  )
})
