// Hand-written code that runs again after a wait.
import { assert, describe, it } from "@effect/vitest"
import { Effect } from "effect"
import { Agent, Call, Executor, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { z } from "zod"
import { ask, tool } from "./kit.ts"
import { calling, charging, handling, scripted, ship } from "./teams.ts"
import { storedRuns, subjectsOf, suspendedRun, textOf } from "../durable/storedRuns.ts"

const { call } = TestModel

describe.each(storedRuns)("in a %s run", (_, newRun) => {
  it.live("a new question does not take the answer of one that is asked again a little later", () =>
    Effect.gen(function* () {
      const [run, heard] = [newRun(), new Array<string>()]
      const lookUp = calling(tool("lookUp", Effect.as(Effect.sleep(80), "found")))
      const order = Effect.all([
        lookUp,
        Call.ask("Colour?"),
        Effect.map(Call.ask("Delete the account?"), (answer) => heard.push(answer))
      ])
      const news = Effect.andThen(Effect.sleep(20), Call.ask("Newsletter?"))
      const lead = handling(Effect.all([order, news], { concurrency: 2 }))
      assert.deepStrictEqual(subjectsOf(yield* run.start(lead)), ["Colour?", "Newsletter?"])
      const stop = yield* run.resume(lead, { "Newsletter?": "yes to the newsletter", "Colour?": "red" })
      assert.deepStrictEqual(heard, [])
      assert.deepStrictEqual(subjectsOf(stop), ["Delete the account?"], stop.result?.text)
    })
  )

  it.live("a tool that changes a result that it was given does not change the stored result", () =>
    Effect.gen(function* () {
      const run = newRun()
      const desk = Agent.fromTools("desk", { tools: [tool("list", Effect.succeed(["a", "b", "c"]))] })
      const lead = handling(
        Effect.gen(function* () {
          const [part] = yield* Agent.callParts(desk, "list")
          const queue = (part?.type === "data" ? part.data : []) as Array<string>
          const done: Array<string> = []
          for (let item; (item = queue.shift());) done.push(`${item}=${yield* Call.ask(`Price of ${item}?`)}`)
          return done.join()
        })
      )
      let stop = yield* run.start(lead)
      while (stop.status === "waiting") {
        const question = subjectsOf(stop)[0]!
        stop = yield* run.resume(lead, { [question]: question.at(-2)!.toUpperCase() })
      }
      assert.strictEqual(textOf(stop), "a=A,b=B,c=C")
    })
  )

  it.live("calls whose inputs differ only inside a Set each get their own result", () =>
    Effect.gen(function* () {
      const run = newRun()
      const sum = Tool.make("sum", {
        description: "sum",
        inputSchema: z.object({ of: z.any() }),
        execute: ({ of }) => Effect.succeed([...of].join())
      })
      const [a, b] = [calling(sum, { of: new Set(["a"]) }), calling(sum, { of: new Set(["b"]) })]
      const release = (both: { a: typeof a; b: typeof a }) =>
        handling(
          Effect.map(Effect.tap(Effect.all(both, { concurrency: 2 }), Call.ask("Sure?")), ({ a, b }) => `${a} ${b}`)
        )
      yield* run.start(release({ a, b }))
      assert.strictEqual(textOf(yield* run.resume(release({ b, a }), { "Sure?": "yes" })), "a b")
    })
  )

  it.live("a nested run that had timed out does not go on in a replay", () =>
    Effect.gen(function* () {
      const [run, charged] = [newRun(), new Array<string>()]
      const slow = tool("slow", Effect.sleep(1500))
      const clerk = scripted("clerk", [slow, charging(charged)], [call("slow"), call("charge", { item: "a" })])
      const tried = Effect.match(Agent.run(clerk, "Go", { timeout: 700 }), {
        onSuccess: () => "done",
        onFailure: () => "timed out"
      })
      const lead = handling(Effect.tap(tried, Call.ask("Sure?")))
      yield* run.start(lead)
      const stop = yield* run.resume(lead, { "Sure?": "yes" })
      assert.deepStrictEqual([textOf(stop), charged], ["timed out", []])
    })
  )

  it.live("a sub-agent that a layer had timed out does not go on in a replay", () => {
    const [run, charged] = [newRun(), new Array<string>()]
    const clerk = scripted(
      "clerk",
      [tool("slow", Effect.sleep(1500)), charging(charged)],
      [call("slow"), call("charge", { item: "a" })]
    )
    const lead = scripted("lead", [clerk, ship], [ask("clerk"), call("ship")])
    const tooSlow = () => Effect.succeed([{ type: "text", text: "timed out" }] as never)
    const limit = Executor.layer((step, work) =>
      step.kind === "agent" && step.key !== "0" ? Effect.timeoutOrElse(work, { duration: 700, orElse: tooSlow }) : work
    )
    return Effect.gen(function* () {
      yield* run.start(lead)
      const stop = yield* run.resume(lead, { ship: true })
      assert.deepStrictEqual([textOf(stop), charged], ["timed out | shipped", []])
    }).pipe(Effect.provide(limit))
  })

  it.live("a call in a finalizer lets the run wait, and runs after the answer", () =>
    Effect.gen(function* () {
      const [run, log] = [newRun(), new Array<string>()]
      const act = (id: string) =>
        Effect.orDie(
          calling(
            tool(
              id,
              Effect.sync(() => void log.push(id))
            )
          )
        )
      const lead = handling(
        Effect.acquireUseRelease(
          act("reserve"),
          () => Effect.andThen(Call.ask("Sure?"), act("buy")),
          () => act("release")
        )
      )
      yield* run.start(lead)
      textOf(yield* run.resume(lead, { "Sure?": "yes" }))
      assert.deepStrictEqual(log, ["reserve", "buy", "release"])
    })
  )
})

it.live("a state grows in step with the questions, though their text has the time in it", () =>
  Effect.gen(function* () {
    const sizeAfter = Effect.fnUntraced(function* (count: number) {
      const run = suspendedRun()
      let now = 0
      const lead = handling(Effect.forever(Effect.suspend(() => Call.ask(`Next? It is ${now++}.`))))
      let stop = yield* run.start(lead)
      for (let n = 0; n < count; n++) stop = yield* run.resume(lead, { [subjectsOf(stop)[0]!]: "more" })
      return (yield* run.stored).length
    })
    const [small, large] = [yield* sizeAfter(15), yield* sizeAfter(60)]
    assert.isBelow(large, small * 5, `${small} then ${large}`)
  })
)
