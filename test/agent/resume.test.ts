import { assert, describe, expect, it } from "@effect/vitest"
import { Clock, Effect, Fiber, Schedule, Schema, Stream } from "effect"
import { Agent, Call, type AgentEvent, Conversation, Supervision, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { TestClock } from "effect/testing"
import { ask, report, results, spending, suspended, tokens, tool } from "./kit.ts"

const { call } = TestModel

const shop = () => {
  const log: Array<string> = []
  const work = (name: string) => Effect.sync(() => (log.push(name), `${name} done`))
  const refund = tool("refund", work("refund"), { needsApproval: true, active: (context) => context?.barred !== true })
  const clerk = Agent.make("clerk", { tools: [refund] })
  return { log, lead: Agent.make("lead", { tools: [clerk, tool("look", work("look"))] }) }
}

const scripted = (scripts: TestModel.Scripts = {}) =>
  Effect.provide(
    TestModel.layer({
      lead: [spending(10, call("look")), spending(10, ask("clerk")), spending(10)],
      clerk: [spending(10, call("refund")), report],
      ...scripts
    })
  )

describe("the conversation of a suspended run", () => {
  it.effect("says that its open call waits, and a resume goes on in it", () =>
    Effect.gen(function* () {
      const { lead } = shop()
      const first = Conversation.make([{ role: "user", parts: [{ type: "text", text: "Earlier" }] }])
      const { load, state, yes } = yield* suspended(Agent.run(lead, "Hi", { onInput: "suspend", conversation: first }))
      expect(results(first.messages)).toEqual(["look done", expect.stringContaining("wait for a person")])

      const conversation = load()
      const result = yield* Agent.resume(lead, state, yes, { conversation })
      assert.deepStrictEqual(conversation.messages, result.messages)
      assert.deepStrictEqual(result.messages, (yield* Agent.resume(lead, state, yes)).messages)
      assert.deepStrictEqual(results(result.messages), ["look done", "refund done"])
      assert.deepStrictEqual([first, conversation, result].map(tokens), [30, 10, 40])
    }).pipe(scripted())
  )

  it.effect("counts each token once when the same object is resumed", () =>
    Effect.gen(function* () {
      const { lead } = shop()
      const conversation = Conversation.make()
      const { state, yes } = yield* suspended(Agent.run(lead, "Hi", { onInput: "suspend", conversation }))
      const { usage } = yield* Agent.resume(lead, state, yes, { conversation })
      assert.deepStrictEqual(conversation.usage, usage)
    }).pipe(scripted())
  )

  it.effect("loses nothing, and never says that an approved call still waits, whenever the resume is interrupted", () =>
    Effect.gen(function* () {
      const { lead, log } = shop()
      const { load, messages, state, yes } = yield* suspended(Agent.run(lead, "Hi", { onInput: "suspend" }))
      const seen = new Set<unknown>()
      for (let turns = 0; !seen.has("refund done"); turns++) {
        const [conversation, before] = [load(), log.length]
        const fiber = yield* Effect.forkChild(Agent.resume(lead, state, yes, { conversation }))
        yield* Effect.replicateEffect(Effect.yieldNow, turns)
        yield* Fiber.interrupt(fiber)

        assert.deepStrictEqual(conversation.messages.slice(0, 4), messages.slice(0, 4))
        const last = results(conversation.messages)[1]
        if (log.length > before) expect(last).not.toContain("wait")
        seen.add(last)
      }
      expect([...seen]).toContainEqual(expect.stringContaining("may still have acted"))
    }).pipe(scripted({ lead: [call("look"), ask("clerk"), Effect.never] }))
  )

  it.effect("can be stored and resumed when a part had a field of the user's own", () =>
    Effect.gen(function* () {
      const { lead } = shop()
      const input = [{ type: "text", text: "Hi", id: 7 } as const]
      const { load, state, yes } = yield* suspended(Agent.run(lead, input, { onInput: "suspend" }))

      assert.strictEqual((yield* Agent.resume(lead, state, yes, { conversation: load() })).text, "done")
    }).pipe(scripted())
  )

  it.effect("holds each message once after a mended answer and two waits", () =>
    Effect.gen(function* () {
      const refund = tool("refund", Effect.succeed("ok"), { needsApproval: true })
      const lead = Agent.make("lead", { tools: [refund], outputSchema: Schema.Struct({ n: Schema.Finite }) })
      const first = yield* suspended(Agent.run(lead, "Hi", { onInput: "suspend" }))
      const second = yield* suspended(Agent.resume(lead, first.state, first.yes, { conversation: first.load() }))
      const resumed = yield* Agent.resume(lead, second.state, second.yes, { conversation: second.load() })

      assert.deepStrictEqual(resumed, yield* Agent.run(lead, "Hi", { onInput: () => true }))
    }).pipe(scripted({ lead: ["No JSON", call("refund"), "Nor this", call("refund"), '{"n":1}'] }))
  )

  it.effect("refuses a resume once it has moved on, and the error holds it whole", () =>
    Effect.gen(function* () {
      const { lead, log } = shop()
      const { load, state, yes } = yield* suspended(Agent.run(lead, "Hi", { onInput: "suspend" }))
      const conversation = load()
      const { messages } = yield* Agent.run(Agent.make("other"), "Never mind", { conversation })

      const error = yield* Effect.flip(Agent.resume(lead, state, yes, { conversation }))
      expect(error).toMatchObject({ reason: { _tag: "CannotResume" }, messages })
      assert.include(error.message, "not as the run left it")
      assert.deepStrictEqual(log, ["look"])
    }).pipe(scripted({ other: "Fine." }))
  )
})

const timeLeft = Effect.zipWith(Call.current, Clock.currentTimeMillis, ({ deadline }, now) => String(deadline! - now))

describe("a resume", () => {
  it.effect("streams what is new, and ends with the result", () =>
    Effect.gen(function* () {
      const { lead } = shop()
      const { state, yes } = yield* suspended(Stream.runDrain(Agent.stream(lead, "Hi", { onInput: "suspend" })))
      const events = yield* Stream.runCollect(Agent.resumeStream(lead, state, yes))

      expect(events[0]).toMatchObject({ _tag: "InputAnswered", answer: true })
      expect(events.at(-1)).toMatchObject({ _tag: "AgentFinished", agentId: "lead", result: { text: "done" } })
      expect(events.map(({ _tag }) => _tag)).not.toContain("AgentStarted")
    }).pipe(scripted())
  )

  it.effect("does not run an approved tool that is no longer active", () =>
    Effect.gen(function* () {
      const { lead, log } = shop()
      const { state, yes } = yield* suspended(Agent.run(lead, "Hi", { onInput: "suspend" }))
      const { messages } = yield* Agent.resume(lead, state, yes, { context: { barred: true } })

      expect(results(messages)[1]).toContain("not active")
      assert.deepStrictEqual(log, ["look"])
    }).pipe(scripted())
  )

  it.effect.each([
    ["a tool", tool("refund", Effect.die("it ran")), call("refund")],
    ["a sub-agent", Agent.make("clerk").tools[0]!, ask("clerk")]
  ] as const)("keeps %s denied that has ceased to need an approval", ([, free, calling]) =>
    Effect.gen(function* () {
      const before = Agent.make("lead", { tools: [{ ...free, needsApproval: true }] })
      const { state, yes } = yield* suspended(Agent.run(before, "Hi", { onInput: "suspend" }))
      const no = Object.fromEntries(Object.keys(yes).map((id) => [id, "Too dear"]))
      const { messages } = yield* Agent.resume(Agent.make("lead", { tools: [free] }), state, no)

      assert.deepStrictEqual(messages, (yield* Agent.resume(before, state, no)).messages)
      expect(results(messages)).toEqual([expect.stringContaining("Too dear")])
    }).pipe(scripted({ lead: [calling, "done"], clerk: "It ran." }))
  )

  it.effect("asks `active` again for a call that waits after a restart", () =>
    Effect.gen(function* () {
      let attempts = 0
      const flaky = Effect.suspend((): Effect.Effect<string, unknown> =>
        attempts++ === 0 ? Effect.fail("down") : Call.ask("Sure?")
      )
      const look = tool("look", flaky, { idempotent: true, active: (context) => !context })
      const onFailure = Supervision.restart({ schedule: Schedule.forever })
      const lead = Agent.make("lead", { tools: [look], onFailure })
      const { state, yes } = yield* suspended(Agent.run(lead, "Hi", { onInput: "suspend" }))

      const { messages } = yield* Agent.resume(lead, state, yes, { context: "barred" })
      expect(results(messages)).toEqual([expect.stringContaining("not active")])
      assert.strictEqual(attempts, 2)
    }).pipe(scripted({ lead: [call("look"), report] }))
  )

  it.effect.each([
    ["an approval", shop().lead],
    ["a question", Agent.make("lead", { tools: [tool("look", Call.ask("Where?"))] })]
  ] as const)("takes no answer to %s of another run", ([, lead]) =>
    Effect.gen(function* () {
      const run = suspended(Agent.run(lead, "Hi", { onInput: "suspend" }))
      const [earlier, later] = [yield* run, yield* run]

      assert.include((yield* Effect.flip(Agent.resume(lead, later.state, earlier.yes))).message, "there is no request")
    }).pipe(scripted())
  )

  it.effect("has the run's timeout anew, unless it is given another", () =>
    Effect.gen(function* () {
      const { lead } = shop()
      const { state, yes } = yield* suspended(Agent.run(lead, "Hi", { onInput: "suspend", timeout: "1 minute" }))
      yield* TestClock.adjust("1 day")

      assert.strictEqual((yield* Agent.resume(lead, state, yes)).text, "60000")
      assert.strictEqual((yield* Agent.resume(lead, state, yes, { timeout: "3 minutes" })).text, "180000")
    }).pipe(scripted({ lead: [ask("clerk"), timeLeft] }))
  )

  it.effect("keeps the run's budget, unless it is given a larger one", () =>
    Effect.gen(function* () {
      const { lead } = shop()
      const { state, yes } = yield* suspended(Agent.run(lead, "Hi", { onInput: "suspend", tokenBudget: 30 }))

      assert.strictEqual((yield* Effect.flip(Agent.resume(lead, state, yes))).reason._tag, "BudgetSpent")
      assert.strictEqual((yield* Agent.resume(lead, state, yes, { tokenBudget: 31 })).text, "done")
    }).pipe(scripted())
  )
})

describe("a run that is suspended inside a tool", () => {
  const nested = () => {
    const { lead, log } = shop()
    const execute = () =>
      Effect.flatMap(suspended(Agent.run(lead, "Hi", { onInput: "suspend" })), ({ state, yes }) =>
        Effect.map(Agent.resume(lead, state, yes), ({ text }) => text)
      )
    return { log, boss: Agent.make("boss", { tools: [Tool.make("work", { description: "Works", execute })] }) }
  }
  const withBoss = scripted({ boss: [call("work"), report] })

  it.effect("stops and goes on by itself, though the outer run could be suspended too", () =>
    Effect.gen(function* () {
      const { boss, log } = nested()
      const result = yield* Agent.run(boss, "Hi", { onInput: "suspend" })

      assert.deepStrictEqual([result.text, tokens(result), log], ["done", 40, ["look", "refund"]])
    }).pipe(withBoss)
  )

  it.effect("has its events under that tool", () =>
    Effect.gen(function* () {
      const events = yield* Stream.runCollect(Agent.stream(nested().boss, "Hi"))
      const places = (tag: AgentEvent.AgentEvent["_tag"]) =>
        events.filter(({ _tag, path }) => _tag === tag && path.length === 2).map((at) => [at.key, at.parentKey])

      assert.deepStrictEqual(places("AgentStarted"), [["0/0.0.0/0", "0/0.0.0"]])
      assert.deepStrictEqual(places("AgentFinished"), places("AgentStarted"))
    }).pipe(withBoss)
  )
})
