import { assert, describe, expect, it } from "@effect/vitest"
import { Effect, Latch, Schema } from "effect"
import { Agent, Call, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { storedRuns, subjectsOf, textOf } from "../durable/storedRuns.ts"
import { tool } from "./kit.ts"
import { asyncSchema, calling, delegating, handling, places, scripted, ship, subjectOf } from "./teams.ts"

const { call } = TestModel
const approved = (id: string) => tool(id, Effect.succeed(id), { needsApproval: true })
const callsTo = (tools: Array<Tool.Tool>) => tools.map(({ id }) => call(id))

describe.each(storedRuns)("the pending requests of a %s run", (_, newRun) => {
  const checked = Tool.make("checked", {
    description: "Has an async schema",
    inputSchema: asyncSchema,
    needsApproval: true,
    execute: () => Effect.succeed("checked")
  })
  const tools = [approved("first"), approved("second"), checked]

  it.live.each([
    ["the model", scripted("lead", tools, [callsTo(tools)]), ""],
    ["a sub-agent", delegating(scripted("clerk", tools, [callsTo(tools)])), ""],
    ["a hand-written tool", handling(Effect.forEach(tools, (each) => calling(each), { concurrency: 3 })), "till_"]
  ] as const)("include a call with an async schema that %s made, through every replay", ([, lead, prefix]) =>
    Effect.gen(function* () {
      const run = newRun()
      const [first, second, last] = [`${prefix}first`, `${prefix}second`, `${prefix}checked`]

      assert.deepStrictEqual(subjectsOf(yield* run.start(lead)), [last, first, second])
      assert.deepStrictEqual(subjectsOf(yield* run.resume(lead, { [first]: true })), [last, second])
      assert.match(textOf(yield* run.resume(lead, { [second]: true, [last]: true })), /first.*second.*checked/)
    })
  )

  it.live("include the question of a tool that sleeps before it asks, beside a call that already waits", () =>
    Effect.gen(function* () {
      const run = newRun()
      const tools = [approved("first"), ship, tool("slow", Effect.delay(Call.ask("Size?"), 30))]
      const lead = scripted("lead", tools, [callsTo(tools)])

      assert.deepStrictEqual(subjectsOf(yield* run.start(lead)), ["Size?", "first", "ship"])
      assert.deepStrictEqual(subjectsOf(yield* run.resume(lead, { first: true })), ["Size?", "ship"])
      assert.strictEqual(textOf(yield* run.resume(lead, { ship: true, "Size?": "large" })), "first | shipped | large")
    })
  )

  /** Asks three questions side by side. While `awake` is closed, it is as if asleep before the last. */
  const survey = (awake: Latch.Latch) => {
    const questions = [Call.ask("Sure?"), Call.ask("Colour?"), Effect.andThen(awake.await, Call.ask("Size?"))]
    return handling(Effect.map(Effect.all(questions, { concurrency: 3 }), (answers) => answers.join(", ")))
  }

  it.live("keep a question that a replay did not reach, under its id", () =>
    Effect.gen(function* () {
      const [run, awake] = [newRun(), Latch.makeUnsafe(true)]
      const { pending } = yield* run.start(survey(awake))
      yield* awake.close
      const replayed = yield* run.resume(survey(awake), { "Sure?": "sure" })

      assert.deepStrictEqual(subjectsOf(replayed), ["Colour?", "Size?"])
      assert.includeDeepMembers([...pending], [...replayed.pending])
      yield* awake.open
      const stop = yield* run.resume(survey(awake), { "Colour?": "red", "Size?": "large" })
      assert.strictEqual(textOf(stop), "sure, red, large")
    })
  )

  it.live("gain a question later, if the run stopped before its tool had reached it", () =>
    Effect.gen(function* () {
      const [run, awake] = [newRun(), Latch.makeUnsafe(false)]
      assert.deepStrictEqual(subjectsOf(yield* run.start(survey(awake))), ["Colour?", "Sure?"])
      yield* awake.open

      assert.deepStrictEqual(subjectsOf(yield* run.resume(survey(awake), { "Sure?": "sure" })), ["Colour?", "Size?"])
      const stop = yield* run.resume(survey(awake), { "Colour?": "red", "Size?": "large" })
      assert.strictEqual(textOf(stop), "sure, red, large")
    })
  )

  it.live("lose a question whose call has ended without asking it again", () =>
    Effect.gen(function* () {
      const run = newRun()
      const release = (work: Effect.Effect<string, unknown>) => {
        const tools = [approved("first"), tool("pick", work)]
        return scripted("lead", [...tools, ship], [callsTo(tools), call("ship")])
      }
      yield* run.start(release(Call.ask("Colour?")))
      const stop = yield* run.resume(release(Effect.succeed("white")), { first: true })

      assert.deepStrictEqual(subjectsOf(stop), ["ship"])
    })
  )
})

describe("an approval for a tool with a resolve", () => {
  const inputSchema = Schema.Struct({ amount: Schema.Finite })
  const times = (factor: number) => (input: { readonly amount: number }) => ({ amount: input.amount * factor })

  /** Adds each amount to `sent`. With no `factor` it has no `resolve`. */
  const transfer = (sent: Array<number>, factor?: number) =>
    Tool.fromPromise("transfer", {
      description: "Sends money",
      inputSchema,
      resolve: factor === undefined ? undefined : times(factor),
      needsApproval: true,
      execute: ({ amount }) => (sent.push(amount), `sent ${amount}`)
    })

  const shows500 = { input: { amount: 500 }, question: expect.stringContaining('{"amount":500}') }

  const viewed = Tool.fromPromise("transfer", {
    description: "Sends cents",
    inputSchema,
    modelTools: [Tool.view({ id: "transferEuros", inputSchema, resolve: times(100) })],
    needsApproval: true,
    execute: ({ amount }) => `sent ${amount}`
  })

  it.effect.each([
    ...places.map(([name, place]) => [name, place([transfer([], 100)], { amount: 5 })] as const),
    ["a model, through a view,", scripted("lead", [viewed], [call("transferEuros", { amount: 5 })])] as const
  ])("shows the input that will run, when %s calls it", ([, lead]) =>
    Effect.gen(function* () {
      const requests: Array<Call.InputRequest> = []
      const { text } = yield* Agent.run(lead, "Go", { onInput: (request) => (requests.push(request), true) })

      expect(requests).toMatchObject([shows500])
      assert.strictEqual(text, "sent 500")
    })
  )

  describe.each(storedRuns)("in a %s run", (_, newRun) => {
    it.live("is pending with the input that will run", () =>
      Effect.gen(function* () {
        const run = newRun()
        const lead = scripted("lead", [transfer([], 100)], [call("transfer", { amount: 5 })])

        expect((yield* run.start(lead)).pending).toMatchObject([shows500])
        assert.strictEqual(textOf(yield* run.resume(lead, { transfer: true })), "sent 500")
      })
    )

    describe.each(places)("that %s called", (_, place) => {
      it.live.each([
        ["gains a resolve", undefined, 100],
        ["changes its resolve", 10, 100],
        ["loses its resolve", 10, undefined]
      ] as const)("does not hold once the tool %s, but does again when that is undone", ([, before, after]) =>
        Effect.gen(function* () {
          const [run, sent] = [newRun(), new Array<number>()]
          const release = (factor?: number) => place([transfer(sent, factor)], { amount: 5 })
          const [subject] = subjectsOf(yield* run.start(release(before)))
          const stop = yield* run.resume(release(after), { [subject!]: true })

          assert.deepStrictEqual(sent, [])
          expect(stop).toMatchObject({ status: "blocked", error: { reason: { _tag: "CannotResume" } } })
          assert.strictEqual(textOf(yield* run.resume(release(before), {})), `sent ${5 * (before ?? 1)}`)
        })
      )
    })

    const others: Array<readonly [string, (act: Effect.Effect<void>) => Tool.Tool]> = [
      ["another approved call", (act) => tool("other", act, { needsApproval: true })],
      ["an approved call inside a tool", (act) => tool("outer", calling(tool("other", act, { needsApproval: true })))],
      ["a tool whose question is answered", (act) => tool("outer", Effect.andThen(Call.ask("other"), act))]
    ]

    it.live.each(others)("that is refused inside a tool does not make %s act twice", ([, other]) =>
      Effect.gen(function* () {
        const [run, acts] = [newRun(), new Array<string>()]
        const release = (factor: number) => {
          const pay = tool("pay", Effect.delay(calling(transfer([], factor), { amount: 5 }), 20))
          const tools = [other(Effect.sync(() => void acts.push("acted"))), pay]
          return scripted("lead", tools, [callsTo(tools)])
        }
        const { pending } = yield* run.start(release(10))
        const answers = Object.fromEntries(pending.map((each) => [subjectOf(each), each.kind === "approval" || "yes"]))

        assert.strictEqual((yield* run.resume(release(100), answers)).status, "blocked")
        assert.include(textOf(yield* run.resume(release(10), {})), "sent 50")
        assert.deepStrictEqual(acts, ["acted"])
      })
    )

    it.live("holds when a new resolve gives the same input", () =>
      Effect.gen(function* () {
        const run = newRun()
        const release = (factor?: number) => scripted("lead", [transfer([], factor)], [call("transfer", { amount: 5 })])
        yield* run.start(release())

        assert.strictEqual(textOf(yield* run.resume(release(1), { transfer: true })), "sent 5")
      })
    )
  })
})
