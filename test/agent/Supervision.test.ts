import { assert, describe, expect, it } from "@effect/vitest"
import { Clock, Effect, Schedule } from "effect"
import { Agent, ModelError, Supervision } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { ask, inTime, report, results, tool } from "./kit.ts"

const { call } = TestModel
const fatal = ModelError.of("InvalidRequest")

describe("onFailure", () => {
  const broken = tool("broken", Effect.delay(Effect.fail(new Error("boom")), 10))

  it.effect("reports a failed call to the model by default", () =>
    Effect.gen(function* () {
      assert.match((yield* inTime(Agent.run(Agent.make("a", { tools: [broken] }), "Hi"))).text, /"broken" failed: boom/)
    }).pipe(Effect.provide(TestModel.layer({ a: [call("broken"), report] })))
  )

  it.effect("escalates by interrupting the siblings and keeping what finished", () =>
    Effect.gen(function* () {
      const tools = [tool("quick", Effect.succeed("kept")), broken, tool("slow", Effect.never)]
      const error = yield* inTime(Effect.flip(Agent.run(Agent.make("a", { tools, onFailure: "escalate" }), "Hi")))

      assert(error._tag === "RunError")
      expect(error.reason).toMatchObject({ _tag: "ToolError", tool: "broken" })
      expect(results(error.messages)).toEqual([
        "kept",
        expect.stringContaining("boom"),
        expect.stringContaining("cancelled")
      ])
    }).pipe(Effect.provide(TestModel.layer({ a: [[call("quick"), call("broken"), call("slow")]] })))
  )

  it.effect("restarts a sub-agent without repeating its finished calls", () =>
    Effect.gen(function* () {
      let charges = 0
      const worker = Agent.make("worker", {
        tools: [
          tool(
            "charge",
            Effect.sync(() => `charge ${++charges}`)
          )
        ]
      })
      const retries: Array<number> = []
      const { text } = yield* inTime(
        Agent.run(Agent.make("lead", { tools: [worker], onFailure: Supervision.restart() }), "Hi", {
          onEvent: (event) => event._tag === "Retrying" && retries.push(event.at)
        })
      )
      assert.deepStrictEqual([text, charges, retries], ["charge 1", 1, [0, 200]])
    }).pipe(
      Effect.provide(TestModel.layer({ lead: [ask("worker"), report], worker: [call("charge"), fatal, fatal, report] }))
    )
  )

  it.effect("escalates past the limit, and forgets restarts that are older than `within`", () =>
    Effect.gen(function* () {
      const run = (within: number) => {
        const onFailure = Supervision.restart({ maxRestarts: 2, within, schedule: Schedule.spaced(1000) })
        return inTime(Agent.run(Agent.make("lead", { tools: [Agent.make("worker")], onFailure }), "Hi"))
      }
      expect((yield* Effect.flip(run(60_000))).reason).toMatchObject({ _tag: "RestartLimit", maxRestarts: 2 })
      assert.strictEqual((yield* run(1500)).text, "at last")
    }).pipe(
      Effect.provide(TestModel.layer({ lead: [ask("worker"), report], worker: [fatal, fatal, fatal, "at last"] }))
    )
  )

  it.effect.each([
    [true, "worked", 2],
    [false, 'Tool "flaky" failed: not yet', 1]
  ] as const)("with idempotent %s, a restart policy gives %s", ([idempotent, expected, times]) =>
    Effect.gen(function* () {
      let runs = 0
      const flaky = tool(
        "flaky",
        Effect.suspend(() => (++runs < 2 ? Effect.fail("not yet") : Effect.succeed("worked"))),
        { idempotent }
      )
      const { text } = yield* inTime(
        Agent.run(Agent.make("a", { tools: [flaky], onFailure: Supervision.restart() }), "Hi")
      )
      assert.deepStrictEqual([text, runs], [expected, times])
    }).pipe(Effect.provide(TestModel.layer({ a: [call("flaky"), report] })))
  )
})

describe("a group", () => {
  const children = (log: Array<string>, failures: number) =>
    ["a", "b", "c"].map((name) =>
      Effect.gen(function* () {
        log.push(`+${name}@${yield* Clock.currentTimeMillis}`)
        if (name === "b" && failures-- > 0) return yield* Effect.delay(Effect.die("b broke"), 100)
        return yield* Effect.as(Effect.sleep(10_000), name)
      }).pipe(Effect.onInterrupt(() => Effect.sync(() => log.push(`-${name}`))))
    )

  it.effect.each([
    ["oneForOne", "+b@300"],
    ["oneForAll", "-c -a +a@300 +b@300 +c@300"],
    ["restForOne", "-c +b@300 +c@300"]
  ] as const)("with %s does %s", ([strategy, expected]) =>
    Effect.gen(function* () {
      const log: Array<string> = []
      assert.deepStrictEqual(yield* inTime(Supervision.group(children(log, 1), { strategy })), ["a", "b", "c"])
      assert.strictEqual(log.join(" "), `+a@0 +b@0 +c@0 ${expected}`)
    })
  )

  it.effect("backs off, then stops the rest and fails, which an outer group can restart", () =>
    Effect.gen(function* () {
      const log: Array<string> = []
      const error = yield* inTime(Effect.flip(Supervision.group(children(log, 9), { maxRestarts: 2 })))
      assert.strictEqual(log.slice(3).join(" "), "+b@300 +b@800 -c -a")
      expect(error).toMatchObject({ reason: { _tag: "RestartLimit" }, cause: "b broke" })

      const inner = Supervision.group(children([], 3), { maxRestarts: 2 })
      assert.deepStrictEqual(yield* inTime(Supervision.group([inner])), [["a", "b", "c"]])
    })
  )

  it.effect("never repeats a child that has finished, and stops all of them when it is interrupted", () =>
    Effect.gen(function* () {
      const log: Array<string> = []
      const once = Effect.sync(() => log.push("once"))
      yield* inTime(
        Effect.timeoutOption(Supervision.group([once, ...children(log, 1)], { strategy: "oneForAll" }), 1000)
      )
      assert.strictEqual(log.join(" "), "once +a@0 +b@0 +c@0 -c -a +a@300 +b@300 +c@300 -c -b -a")
    })
  )
})
