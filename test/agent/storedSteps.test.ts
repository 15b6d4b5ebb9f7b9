import { assert, describe, expect, it } from "@effect/vitest"
import { Effect, Schedule } from "effect"
import { Agent, type AgentEvent, Call, Executor, Message, Model, Supervision, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { TestClock } from "effect/testing"
import { storedRuns, subjectsOf, suspendedRun, textOf } from "../durable/storedRuns.ts"
import { ask, inTime, tool } from "./kit.ts"
import { calling, delegating, handling, places, scripted, ship } from "./teams.ts"

const { call } = TestModel

/** Changes the text that the tool "vault" gives. */
const rewriting = (rewrite: (text: string) => string) =>
  Executor.layer((step, run) => {
    if (step.name !== "vault") return run
    return Effect.map(run, (parts) => {
      const text = rewrite(Message.toText(parts as ReadonlyArray<Message.Part>))
      return [{ type: "text", text }] as typeof parts
    })
  })

const vault = tool("vault", Effect.succeed("the code is hunter2"))

describe.each(storedRuns)("middleware around a %s run", (_, newRun) => {
  it.live.each(places)("keeps what it redacts out of the store, when %s made the call", ([, place]) =>
    Effect.gen(function* () {
      const [run, lead] = [newRun(), place([vault, ship])]
      const [subject] = subjectsOf(yield* run.start(lead))

      const stored = yield* run.stored
      assert.isFalse(stored.includes("hunter2"), "the secret is stored")
      assert.isTrue(stored.includes("the code is [redacted]"), "the redacted text is not stored")
      assert.strictEqual(textOf(yield* run.resume(lead, { [subject!]: true })), "the code is [redacted] | shipped")
    }).pipe(Effect.provide(rewriting((text) => text.replace("hunter2", "[redacted]"))))
  )

  it.live.each(places)("leaves a result as the run first had it, when %s made the call", ([, place]) =>
    Effect.gen(function* () {
      const [run, lead] = [newRun(), place([vault, ship])]
      const [subject] = subjectsOf(
        yield* Effect.provide(
          run.start(lead),
          rewriting(() => "first")
        )
      )
      const stop = yield* Effect.provide(
        run.resume(lead, { [subject!]: true }),
        rewriting(() => "second")
      )

      assert.strictEqual(textOf(stop), "first | shipped")
    })
  )

  it.live("that answered in a tool's place is not needed for the replay, and the tool never runs", () =>
    Effect.gen(function* () {
      const run = newRun()
      const lead = scripted("lead", [vault, ship], [call("vault"), call("ship")])
      const cache = Executor.layer(<A, E>(step: Executor.Step<A, E>, work: Effect.Effect<A, E>) =>
        step.name === "vault" ? Effect.succeed([{ type: "text", text: "cached" }] as A) : work
      )
      yield* Effect.provide(run.start(lead), cache)

      assert.strictEqual(textOf(yield* run.resume(lead, { ship: true })), "cached | shipped")
    })
  )

  it.live("never sees a finished step again, but sees an open sub-agent and an open call's gates in each replay", () =>
    Effect.gen(function* () {
      const [run, seen] = [newRun(), new Array<string>()]
      const guarded = { ...ship, active: () => true, authorize: () => true }
      const tools = [vault, tool("broken", Effect.fail("it broke")), guarded]
      const lead = delegating(scripted("clerk", tools, [call("vault"), call("broken"), call("ship")]))
      const watching = Executor.layer((step, work) => (seen.push(`${step.agentId} ${step.kind} ${step.name}`), work))
      yield* run.start(lead)
      yield* Effect.provide(run.resume(lead, { ship: true }), watching)

      assert.deepStrictEqual(seen, [
        "lead agent ask",
        "clerk agent ask",
        "clerk decision active",
        "clerk decision authorize",
        "clerk input approval",
        "clerk tool ship",
        "clerk model scripted",
        "lead model scripted"
      ])
    })
  )

  /** Answers every question, and leaves approvals to a person. */
  const answering = Executor.layer(<A, E>(step: Executor.Step<A, E>, work: Effect.Effect<A, E>) =>
    step.kind === "input" && step.name === "question" ? Effect.succeed("red" as A) : work
  )
  const pick = tool("pick", Call.ask("Colour?"))

  it.live.each(places)("may answer a question in a person's place, when %s made the call", ([, place]) =>
    Effect.gen(function* () {
      const [run, lead] = [newRun(), place([pick, ship])]
      const subjects = subjectsOf(yield* run.start(lead))

      expect(subjects).toEqual([expect.stringMatching(/ship$/)])
      assert.strictEqual(textOf(yield* run.resume(lead, { [subjects[0]!]: true })), "red | shipped")
    }).pipe(Effect.provide(answering))
  )

  it.live("may answer a question that was already pending", () =>
    Effect.gen(function* () {
      const [run, lead] = [newRun(), scripted("lead", [pick, ship], [[call("pick"), call("ship")]])]
      yield* run.start(lead)

      assert.strictEqual(textOf(yield* Effect.provide(run.resume(lead, { ship: true }), answering)), "red | shipped")
    })
  )
})

describe("a result over maxResultSize", () => {
  const huge = "x".repeat(500_000)
  const reading = (work: Effect.Effect<unknown, unknown>, id = "lead") =>
    scripted(id, [tool("read", work), ship], [call("read"), call("ship")], { maxResultSize: 1000 })

  const leads = [
    ["text", reading(Effect.succeed(huge))],
    ["data", reading(Effect.succeed({ huge }))],
    ["an error", reading(Effect.fail(huge))],
    ["text for a sub-agent", delegating(reading(Effect.succeed(huge), "clerk"))]
  ] as const

  it.effect.each(leads)("takes about as much room in a state as the model was given, when it is %s", ([, lead]) =>
    Effect.gen(function* () {
      const run = suspendedRun()
      assert.strictEqual((yield* run.start(lead)).status, "waiting")
      assert.isBelow((yield* run.stored).length, 10_000)
    })
  )

  it.effect("is whole in the ToolFinished event of a plain run", () =>
    Effect.gen(function* () {
      const sizes: Array<number> = []
      const onEvent = (event: AgentEvent) =>
        event._tag === "ToolFinished" && event.name === "read" && sizes.push(Message.toText(event.parts).length)
      yield* Agent.run(reading(Effect.succeed(huge)), "Go", { onEvent })

      assert.deepStrictEqual(sizes, [huge.length])
    })
  )

  describe.each(storedRuns)("after a %s run has waited", (_, newRun) => {
    it.live.each(leads)("reads as it does in an unbroken run, when it is %s", ([, lead]) =>
      Effect.gen(function* () {
        const run = newRun()
        const { text } = yield* Agent.run(lead, "Go", { onInput: () => true })
        yield* run.start(lead)

        assert.match(text, /only 1000 of its 5000\d\d characters/)
        assert.strictEqual(textOf(yield* run.resume(lead, { ship: true })), text)
      })
    )

    it.live("is still whole for the hand-written tool that asked for it", () =>
      Effect.gen(function* () {
        const run = newRun()
        const measure = Effect.map(
          Effect.tap(calling(tool("read", Effect.succeed(huge))), Call.ask("Sure?")),
          (text) => text.length
        )
        const lead = scripted("lead", [tool("measure", measure)], [call("measure")], { maxResultSize: 1000 })
        yield* run.start(lead)

        assert.strictEqual(textOf(yield* run.resume(lead, { "Sure?": "sure" })), "500000")
      })
    )
  })
})

describe("the restarts that a run has spent", () => {
  const onFailure = Supervision.restart({ maxRestarts: 2, within: "1 hour", schedule: Schedule.forever })
  const asksAndFails = Effect.andThen(Call.ask("Again?"), Effect.fail("it broke"))
  const flaky = tool("flaky", asksAndFails, { idempotent: true })
  const overTool = scripted("lead", [flaky], [call("flaky")], { onFailure })
  const clerk = scripted("clerk", [flaky], [call("flaky"), call("flaky"), call("flaky"), call("flaky")], {
    onFailure: "escalate"
  })
  const again = { "Again?": "yes" }

  describe.each(storedRuns)("still count when a %s run goes on,", (_, newRun) => {
    it.live.each([
      ["for a tool", overTool],
      ["for a sub-agent", scripted("lead", [clerk], [ask("clerk")], { onFailure })]
    ] as const)("%s", ([, lead]) =>
      Effect.gen(function* () {
        const run = newRun()
        yield* run.start(lead)
        yield* run.resume(lead, again)
        yield* run.resume(lead, again)

        expect(yield* run.resume(lead, again)).toMatchObject({
          status: "failed",
          error: { reason: { _tag: "RestartLimit", maxRestarts: 2 } }
        })
      })
    )
  })

  it.effect("are forgotten once they are older than `within`, however often they have been replayed", () =>
    Effect.gen(function* () {
      const run = suspendedRun()
      yield* run.start(overTool)
      // No hour holds more than two of these restarts.
      for (let restart = 1; restart <= 4; restart++) {
        yield* TestClock.adjust("40 minutes")
        assert.strictEqual((yield* run.resume(overTool, again)).status, "waiting")
      }
    })
  )
})

describe("a step that is finished after a wait", () => {
  const stepsOf = (events: ReadonlyArray<AgentEvent>) => events.filter((event) => event._tag === "StepFinished")

  it.effect("tells when its model was asked and had answered, not when it was replayed", () =>
    Effect.gen(function* () {
      const run = suspendedRun()
      const generate = ({ messages }: Model.Request) =>
        messages.length === 1 ? Effect.delay(Effect.succeed(call("ship")), 2000) : Effect.succeed({ text: "Done." })
      const lead = Agent.make("lead", { tools: [ship], model: Model.make({ name: "slow", generate }) })
      yield* TestClock.adjust(1000)
      yield* inTime(run.start(lead))
      yield* run.resume(lead, { ship: true })

      expect(stepsOf(run.events())[0]).toMatchObject({ askedAt: 1000, repliedAt: 3000 })
    })
  )

  describe.each(storedRuns)("in a %s run", (_, newRun) => {
    it.live("was asked and answered before the call that waited, at every depth", () =>
      Effect.gen(function* () {
        const run = newRun()
        // The pause puts the resume in a later millisecond than the call's start.
        const slow = Tool.make("slow", { description: "Asks", execute: () => Effect.delay(Call.ask("Sure?"), 2) })
        const lead = delegating(handling(calling(slow), "clerk"))
        yield* run.start(lead)
        yield* run.resume(lead, { "Sure?": "sure" })

        const started = run.events().find((event) => event._tag === "ToolStarted" && event.name === "handle")!
        const waited = stepsOf(run.events()).filter(({ stopReason }) => stopReason === "toolCalls")
        assert.lengthOf(waited, 2)
        for (const { askedAt, repliedAt } of waited) assert.isAtMost(Math.max(askedAt!, repliedAt!), started.at)
      })
    )
  })
})
