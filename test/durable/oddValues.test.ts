// Values that a plain run passes around, and that JSON or the stack has trouble with.
import { assert, describe, it } from "@effect/vitest"
import { Effect } from "effect"
import { Call, Executor, Tool } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { z } from "zod"
import { ask, tool } from "../agent/kit.ts"
import { calling, scripted, ship } from "../agent/teams.ts"
import { database, runId, storedRuns, textOf } from "./storedRuns.ts"

const nested = (depth: number) => `${"[".repeat(depth)}${"]".repeat(depth)}`
const cyclic: { self?: unknown } = {}
cyclic.self = cyclic
const take = Tool.make("take", {
  description: "take",
  inputSchema: z.object({ value: z.any() }),
  execute: () => Effect.succeed("taken")
})

describe.each(storedRuns)("a %s run", (_, newRun) => {
  const replyAfter = Effect.fnUntraced(function* (work: Effect.Effect<unknown, unknown>) {
    const lead = scripted("lead", [tool("handle", work), ship], [TestModel.call("handle"), TestModel.call("ship")])
    const run = newRun()
    yield* run.start(lead)
    return textOf(yield* run.resume(lead, { ship: true }))
  })

  it.live.each([
    ["a result that nests 1,000 deep", Effect.succeed(JSON.parse(nested(1000))), nested(1000)],
    ["NUL and half a surrogate pair", Effect.succeed({ "a\0": "\0\ud800" }), String.raw`{"a\u0000":"\u0000\ud800"}`],
    ["a BigInt in a call's input", calling(take, { value: 1n }), "taken"],
    ["a BigInt in progress data", Effect.as(Call.progress("Half", 1n), "done"), "done"],
    ["a cycle in progress data", Effect.as(Call.progress("Half", cyclic), "done"), "done"]
  ] as const)("takes %s", ([, work, result]) =>
    Effect.map(replyAfter(work), (text) => assert.strictEqual(text, `${result} | shipped`))
  )

  it.live.each([
    ["a deeper result", Effect.succeed(JSON.parse(nested(3000))), "its result nests deeper than 1000 levels"],
    ["a cycle in a call's input", calling(take, { value: cyclic }), "nests deeper than 128 levels"]
  ] as const)("tells the model of %s, and goes on", ([, work, error]) =>
    Effect.map(replyAfter(work), (text) => assert.match(text, new RegExp(`${error}.* \\| shipped$`)))
  )
})

describe("a durable run", () => {
  it.live("fails with the cause if a layer gives a result that cannot be stored", () => {
    const lead = scripted("lead", [scripted("clerk", [], [])], [ask("clerk")])
    const blank = Executor.layer((step, run) =>
      step.kind === "agent" && step.key !== "0"
        ? Effect.as(run, [{ type: "data", data: { card: undefined } }] as never)
        : run
    )
    return Effect.map(Effect.flip(Durable.run(lead, "Go", { runId })), (error) =>
      assert.include(error.message, "JSON")
    ).pipe(database().withRunner(lead), Effect.provide(blank))
  })

  it.live("is refused if its context nests too deep", () => {
    const lead = scripted("lead", [], [])
    return Effect.gen(function* () {
      const error = yield* Effect.flip(Durable.start(lead, "Go", { runId, context: JSON.parse(nested(3000)) }))
      assert.include(error.message, "its context nests deeper than 1000 levels")
      assert.isEmpty(yield* Durable.list())
    }).pipe(database().withRunner(lead))
  })
})
