// What a failure says, and to whom.
import { assert, describe, expect, it } from "@effect/vitest"
import { Effect, Schedule, Stream } from "effect"
import { Agent, ModelError, Supervision } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { durableRun, storedRuns, textOf } from "../durable/storedRuns.ts"
import { ask, inTime, results, suspended, tool } from "./kit.ts"
import { scripted, ship } from "./teams.ts"
import { collect, watched } from "./watch.ts"

const { call } = TestModel
const [look, hang] = [tool("look", Effect.succeed("found")), tool("look", Effect.never)]
const looking = () => watched(() => call("look")).model

describe("AgentFailed", () => {
  it.effect.each([
    ["ModelError", Agent.make("a", { model: watched([new Error("down")]).model }), {}],
    ["MaxSteps", Agent.make("a", { model: looking(), tools: [look], maxSteps: 1 }), {}],
    ["BudgetSpent", Agent.make("a", { model: looking(), tools: [look] }), { tokenBudget: 5 }],
    ["TimedOut", Agent.make("a", { model: looking(), tools: [hang] }), { timeout: 1000 }]
  ] as const)("is the last event of a stream that fails with %s", ([reason, agent, options]) =>
    Effect.gen(function* () {
      const { events, onEvent } = collect()
      const error = yield* Effect.flip(
        inTime(Stream.runForEach(Agent.stream(agent, "Hi", options), (event) => Effect.sync(() => onEvent(event))))
      )
      expect(events.at(-1)).toMatchObject({
        _tag: "AgentFailed",
        key: "0",
        agentId: "a",
        reason,
        message: error.reason.message
      })
      assert.lengthOf(
        events.filter(({ _tag }) => _tag === "AgentFailed"),
        1
      )
    })
  )

  it.effect("is not emitted by a run that suspends", () =>
    Effect.gen(function* () {
      const { events, onEvent } = collect()
      yield* suspended(Agent.run(scripted("a", [ship], [call("ship")]), "Hi", { onInput: "suspend", onEvent }))
      assert.strictEqual(events.at(-1)?._tag, "InputRequested")
    })
  )
})

it.effect("a call's events carry the model's id for it, and its wait for a permit", () =>
  Effect.gen(function* () {
    const { events, onEvent } = collect()
    const toolCalls = ["one", "two"].map((id) => ({ id, name: "nap", arguments: "{}" }))
    const agent = Agent.make("a", {
      model: watched([{ toolCalls }, "Done"]).model,
      tools: [tool("nap", Effect.sleep(100))]
    })
    yield* inTime(Agent.run(agent, "Hi", { concurrency: 1, onEvent }))
    expect(events.flatMap((event) => (event._tag === "ToolStarted" ? [event.callId] : []))).toEqual(["one", "two"])
    expect(events.flatMap((event) => (event._tag === "ToolFinished" ? [[event.callId, event.waitedMs]] : []))).toEqual([
      ["one", undefined],
      ["two", 100]
    ])
  })
)

it.effect.each([{ maxSteps: 2 }, { tokenBudget: 15 }])(
  "at %j a calling model is told what was done, and of no option",
  (limit) =>
    Effect.gen(function* () {
      const clerk = Agent.make("clerk", { model: looking(), tools: [look], ...limit })
      const { messages } = yield* Agent.run(scripted("lead", [clerk], [ask("clerk")]), "Hi")
      expect(results(messages)).toEqual([expect.stringContaining("look (2 times)")])
      expect(results(messages)).toEqual([expect.not.stringMatching(/maxSteps|tokenBudget|onLimit/)])
    })
)

describe.each(["ContextOverflow", "Unauthenticated", "QuotaExhausted"] as const)(
  "a run that fails with %s",
  (reason) => {
    const failing = () => {
      const { model, requests } = watched(() => ModelError.of(reason))
      return { requests, clerk: Agent.make("clerk", { model }) }
    }

    it.effect("is reported to the calling model, and not restarted", () =>
      Effect.gen(function* () {
        const { clerk, requests } = failing()
        const { text } = yield* inTime(
          Agent.run(scripted("lead", [clerk], [ask("clerk")], { onFailure: Supervision.restart() }), "Hi")
        )
        expect([text, requests.length]).toEqual([expect.stringContaining("failed"), 1])
      })
    )

    it.effect("fails its group at once", () =>
      Effect.gen(function* () {
        const { clerk, requests } = failing()
        const error = yield* Effect.flip(inTime(Supervision.group([Agent.run(clerk, "Hi")])))
        expect([error.reason._tag, requests.length]).toEqual(["ModelError", 1])
      })
    )
  }
)

describe.each(storedRuns)("when a %s run goes on", (_, newRun) => {
  const onFailure = Supervision.restart({ schedule: Schedule.forever })

  it.live("a sub-agent's failure after a restart has its own AgentFailed", () =>
    Effect.gen(function* () {
      const [run, { model }] = [newRun(), watched([new Error("one"), call("ship"), new Error("two"), "Sent"])]
      const lead = scripted("lead", [Agent.make("clerk", { model, tools: [ship] })], [ask("clerk")], { onFailure })
      yield* run.start(lead)
      assert.strictEqual(textOf(yield* run.resume(lead, { ship: true })), "Sent")
      expect(run.events().flatMap((event) => (event._tag === "AgentFailed" ? [event.message] : []))).toEqual([
        expect.stringContaining("one"),
        expect.stringContaining("two")
      ])
    })
  )

  it.live("a tool whose run could only fail again is still not restarted", () =>
    Effect.gen(function* () {
      const [run, { model, requests }] = [newRun(), watched(() => ModelError.of("ContextOverflow"))]
      const think = tool("think", Agent.run(Agent.make("clerk", { model }), "Hi"), { idempotent: true })
      const lead = scripted("lead", [think, ship], [call("think"), call("ship")], { onFailure })
      yield* run.start(lead)
      expect([(yield* run.resume(lead, { ship: true })).status, requests.length]).toEqual(["completed", 1])
    })
  )
})

it.live("a durable run whose tools are at fault from the start ends with AgentFailed", () =>
  Effect.gen(function* () {
    const run = durableRun()
    yield* run.start(Agent.make("a", { model: looking(), tools: [look, hang] }))
    expect(run.events().map(({ _tag }) => _tag)).toEqual(["AgentStarted", "AgentFailed"])
  })
)

it.effect("a calling model is not told to give a model a price", () =>
  Effect.gen(function* () {
    const clerk = Agent.make("clerk", { model: looking(), costBudget: 1 })
    expect((yield* Agent.run(scripted("lead", [clerk], [ask("clerk")]), "Hi")).text).not.toContain("costBudget")
  })
)
