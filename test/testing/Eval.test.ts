import { readdirSync, readFileSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { format } from "node:util"
import { expect, expectTypeOf, it } from "@effect/vitest"
import { Context, Effect, Fiber, Latch, Schema } from "effect"
import { Agent, Call, Model } from "effect-troupe"
import { Eval, Faults, TestModel } from "effect-troupe/testing"
import { inTime, tool } from "../agent/kit.ts"
import { control, escapes } from "../cli/shell.ts"
import { scratchFile } from "../durable/kit.ts"
import { launch } from "../launch.ts"
import { calling, counting, lastText, newFile, under } from "./recording/kit.ts"

/** Says its input in capitals, for 100 tokens. It fails at "fail". */
const model = Model.make({
  name: "loud",
  price: { input: 10, output: 10 },
  generate: (request) =>
    lastText(request) === "fail"
      ? Effect.fail(new Error("no voice"))
      : Effect.succeed({ text: lastText(request).toUpperCase(), usage: { inputTokens: 90, outputTokens: 10 } })
})
const agent = Agent.make("loud", { model })
const slowly = Agent.make("loud", { model: Model.wrap(model, (request, next) => Effect.delay(next(request), 1000)) })

const cases = [
  { name: "right", input: "a", expected: "A" },
  { name: "wrong", input: "b", expected: "b" },
  { name: "broken", input: "fail", expected: "" }
]
const exact: Eval.Scorer = ({ expected, result }) => result.text === expected

const defectOf = <A, R>(effect: Effect.Effect<A, never, R>) => Effect.map(Effect.flip(Effect.sandbox(effect)), String)

it.effect("scores each run, with 0 for one that failed, and counts a judge's tokens", () =>
  Effect.gen(function* () {
    const report = yield* Eval.run(agent, cases, {
      repeat: 2,
      scorers: {
        exact,
        later: async ({ input }) => input.length / 2,
        judged: ({ result }) => Effect.map(Agent.run(agent, result.text), ({ text }) => text === "B")
      }
    })

    expect(report.scores).toEqual({ exact: 1 / 3, later: 1 / 3, judged: 1 / 3 })
    expect(report.usage).toMatchObject({ inputTokens: 720, outputTokens: 80, cost: 0.008 })
    expect(report.cases.map(({ name, repeat }) => `${name} ${repeat}`).join()).toBe(
      "right 0,right 1,wrong 0,wrong 1,broken 0,broken 1"
    )
    expect(report.cases[0]).toMatchObject({ result: { text: "A" }, scores: { exact: 1, later: 0.5, judged: 0 } })
    expect(report.cases[4]).toMatchObject({ error: { reason: { _tag: "ModelError" } }, scores: { later: 0 } })
  })
)

it.effect("marks the case whose scorer fails, and spares the rest", () =>
  Effect.gen(function* () {
    const { cases: runs, scores } = yield* Eval.run(agent, cases.slice(0, 2), {
      scorers: {
        throws: ({ name }) => name === "right" || expect.unreachable("a bug"),
        dies: () => Effect.andThen(Agent.run(agent, "judge"), Effect.die("dead")),
        nan: () => NaN,
        text: () => JSON.parse('"1"'),
        exact
      }
    })

    expect(scores).toEqual({ throws: 0.5, dies: 0, nan: 0, text: 0, exact: 0.5 })
    expect(runs[1]?.scorerErrors).toEqual({
      throws: expect.stringContaining("a bug"),
      dies: "dead",
      nan: "it must give a finite number or a boolean, not NaN",
      text: 'it must give a finite number or a boolean, not "1"'
    })
    expect(runs[0]?.scorerErrors).not.toHaveProperty("throws")
    expect(runs[0]?.usage.inputTokens).toBe(180)
  })
)

it.effect("gives each run the options of a run, and a scorer its trajectory", () =>
  Effect.gen(function* () {
    const who = tool(
      "who",
      Effect.map(Call.current, ({ context }) => context),
      { needsApproval: true }
    )
    const { scores } = yield* Eval.run(Agent.make("a", { model: calling(["who"]), tools: [who] }), cases, {
      context: "ann",
      onInput: () => true,
      scorers: { ann: ({ result }) => result.text === "ann", calls: ({ trajectory }) => trajectory.calls.length }
    })
    const reasons = (options: Call.Options) =>
      Effect.map(
        inTime(Eval.run(slowly, cases.slice(0, 2), { ...options, concurrency: 1, scorers: {} })),
        ({ cases }) => cases.map(({ error }) => error?.reason._tag)
      )

    expect(scores).toEqual({ ann: 1, calls: 1 })
    expect(yield* reasons({ timeout: 1500, tokenBudget: 50 })).toEqual([undefined, undefined])
    expect(yield* reasons({ timeout: 500 })).toEqual(["TimedOut", "TimedOut"])
    expect(yield* reasons({ costBudget: 0 })).toEqual(["BudgetSpent", "BudgetSpent"])
  })
)

it.effect("keeps to its concurrency, and stops every run at one interrupt", () =>
  Effect.gen(function* () {
    const full = Latch.makeUnsafe()
    let [started, stopped] = [0, 0]
    const hang = Effect.suspend(() => Effect.andThen(++started === 2 ? full.open : Effect.void, Effect.never))
    const generate = () => Effect.onInterrupt(hang, () => Effect.sync(() => stopped++))
    const hanging = Agent.make("a", { model: Model.make({ name: "silent", generate }) })
    const fiber = yield* Effect.forkChild(Eval.run(hanging, cases, { scorers: { exact }, concurrency: 2 }))
    yield* full.await
    yield* Fiber.interrupt(fiber)

    expect([started, stopped]).toEqual([2, 2])
  })
)

it.effect("prints as a table, in which names stay text", () =>
  Effect.gen(function* () {
    const report = yield* inTime(Eval.run(slowly, cases, { scorers: { exact, odd: () => NaN } }))
    const odd = yield* Eval.run(agent, [{ name: `a\n${escapes}`, input: "fail" }], { scorers: { [escapes]: exact } })

    expect(String(report).split("\n")).toEqual([
      "case    exact    odd  tokens   cost  time",
      "right    1.00  error     100  0.001  1.0s",
      "wrong    0.00  error     100  0.001  1.0s",
      "broken   0.00   0.00       0      -  1.0s",
      "all      0.33   0.00     200  0.002  1.0s",
      "",
      "right: The scorer odd failed: it must give a finite number or a boolean, not NaN",
      "wrong: The scorer odd failed: it must give a finite number or a boolean, not NaN",
      'broken: The run of "loud" failed: Model "loud" failed: its code failed (no voice)'
    ])
    expect(format(report)).toBe(String(report))
    expect(String(odd)).not.toMatch(control)
    expect(String(odd).split("\n")).toHaveLength(5)
  })
)

it("writes the events of failed runs, inside its folder, for troupe timeline", async () => {
  const eventsFolder = scratchFile("failed")
  const evaluate = (expected: string) => {
    const odd = ["../../up", "../../UP"].map((name) => ({ name, input: "x", expected }))
    return Effect.runPromise(Eval.run(agent, [...cases, ...odd], { scorers: { exact }, eventsFolder }))
  }
  const files = (await evaluate("?")).cases.map(({ eventsFile }) => eventsFile)
  expect(files.map((file) => file && dirname(file))).toEqual([undefined, ...Array(4).fill(eventsFolder)])
  expect(readdirSync(eventsFolder)).toHaveLength(4)

  const output = join(dirname(eventsFolder), "page.html")
  const { ended } = await launch("src/cli/main.ts", ["timeline", files[2]!, "-o", output])
  expect(await ended).toMatchObject({ code: 0, stderr: "" })
  expect(readFileSync(output, "utf8")).toContain("no voice")

  await evaluate("X")
  expect(readdirSync(eventsFolder)).toHaveLength(2)
})

it("writes nothing where there is no terminal", async () => {
  const { child, ended } = await launch("test/testing/evaluation.ts")
  child.stdin.end()

  expect(await ended).toMatchObject({ code: 0, stderr: "", stdout: expect.stringMatching(/^case +ok/) })
})

it.effect("replays each repeat's own replies at any concurrency, and dies at a miss", () =>
  Effect.gen(function* () {
    const file = newFile()
    const varying = Agent.make("a", { model: counting().model })
    const number = ({ text }: { text: string }) => Number(text.split(" ").at(-1))
    const evaluate = (seed: number, concurrency: number, question = "judge") =>
      Eval.run(varying, cases, {
        repeat: 3,
        concurrency,
        scorers: { own: ({ result }) => number(result), judge: () => Effect.map(Agent.run(varying, question), number) }
      }).pipe(
        Effect.provide(Faults.layer({ seed, delay: 1000 })),
        inTime,
        Effect.map(({ cases }) => cases.map(({ scores }) => scores))
      )
    const recorded = yield* under(file, "auto")(evaluate(0, 9))

    expect(new Set(recorded.flatMap(Object.values)).size).toBe(18)
    for (const seed of [1, 2, 5]) expect(yield* under(file, "replay")(evaluate(seed, seed))).toEqual(recorded)
    expect(yield* under(file, "replay")(defectOf(evaluate(0, 1, "changed")))).toContain("does not hold")
  })
)

it.effect("dies at a strict test's mistake", () =>
  Effect.gen(function* () {
    const scripted = TestModel.layer({ loud: [TestModel.call("nope")] }, { strict: true })

    expect(yield* defectOf(Effect.provide(Eval.run(agent, cases, { scorers: {} }), scripted))).toContain("nope")
  })
)

it.effect("refuses bad cases and options before any run", () =>
  Effect.gen(function* () {
    const { model, requests } = counting()
    const notFolder = scratchFile("file")
    writeFileSync(notFolder, "")
    const refusal = (options: object, given: ReadonlyArray<Eval.Case<string>> = cases) =>
      defectOf(Eval.run(Agent.make("a", { model }), given, { scorers: { exact }, ...options }))

    expect(yield* refusal({}, [])).toContain("at least one case")
    expect(yield* refusal({}, [...cases, ...cases])).toContain('two cases are named "right"')
    expect(yield* refusal({}, JSON.parse('[{"name":"a","input":""},null]'))).toContain("index 1 has no name")
    expect(yield* refusal({}, JSON.parse('[{"name":"a"}]'))).toContain('"a" has no input')
    expect(yield* refusal({ scorers: [exact] })).toContain("scorers must be functions by name")
    expect(yield* refusal({ scorers: { exact: 1 } })).toContain('the scorer "exact" is not a function')
    for (const repeat of [0, 1.5, Infinity, "2"]) expect(yield* refusal({ repeat })).toContain("repeat must be")
    expect(yield* refusal({ concurrency: 0 })).toContain("concurrency must be")
    expect(yield* refusal({ timeout: "soon" })).toContain("timeout must be")
    expect(yield* refusal({ onInput: "suspend" })).toContain("onInput must be a function")
    expect(yield* refusal({ eventsFolder: notFolder })).toContain(`${notFolder} cannot be made`)
    expect(requests).toEqual([])
  })
)

it("types the scorers by the agent and the cases, and asks for their services", () => {
  class Rubric extends Context.Service<Rubric, number>()("Rubric") {}
  const typed = Agent.make("a", { model, outputSchema: Schema.Struct({ cents: Schema.Int }) })
  const evaluation = Eval.run(typed, [{ name: "a", input: "Go", expected: 5 }], {
    scorers: {
      exact: ({ expected, result }) => (
        expectTypeOf(expected).toEqualTypeOf<number>(),
        result.output.cents === expected
      ),
      rubric: () => Rubric.useSync((weight) => weight)
    }
  })

  expectTypeOf<Effect.Services<typeof evaluation>>().toEqualTypeOf<Rubric>()
  expectTypeOf<keyof Effect.Success<typeof evaluation>["scores"]>().toEqualTypeOf<"exact" | "rubric">()
  // @ts-expect-error the agent takes text
  void Eval.run(typed, [{ name: "a", input: 1 }], { scorers: {} })
})

it.effect("marks a scorer that outlasts the timeout, and spares the rest", () =>
  Effect.gen(function* () {
    const scorers = { hangs: () => Effect.never, exact }
    const report = yield* inTime(Eval.run(agent, cases.slice(0, 2), { scorers, timeout: "1 second" }))

    expect(report.scores).toEqual({ hangs: 0, exact: 0.5 })
    expect(report.cases[0]?.scorerErrors).toEqual({ hangs: expect.stringContaining("deadline") })
  })
)

it.effect("gives no report after a strict test's mistake in a judge", () =>
  Effect.gen(function* () {
    const scorers = { judged: () => Effect.as(Agent.run(Agent.make("judge"), "Rate it"), 1) }
    const reports: Array<unknown> = []
    const evaluation = Effect.map(Eval.run(agent, cases.slice(0, 1), { scorers }), (report) => reports.push(report))
    const strict = TestModel.layer({ loud: "YES" }, { strict: true })
    const defect = yield* Effect.catchDefect(Effect.provide(evaluation, strict), Effect.succeed)

    expect(String(defect)).toContain('no script for "judge"')
    expect(reports).toEqual([])
  })
)
