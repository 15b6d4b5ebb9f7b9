// A nested run is known by its history, so that must be the same live and in a replay.
import { assert, describe, it } from "@effect/vitest"
import { Effect } from "effect"
import { Agent, Call, Conversation, type Model, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { tool } from "./kit.ts"
import { charging, handling, scripted } from "./teams.ts"
import { storedRuns, textOf } from "../durable/storedRuns.ts"

const { call } = TestModel
const annotated = { type: "text", text: "found", annotations: { priority: 1 } } as const
const firstTurns: Array<readonly [string, Effect.Effect<unknown, unknown>, Model.Reply]> = [
  ["a plain result", Effect.succeed("found"), call("look")],
  ["a part with a field of its own", Effect.succeed(Tool.content([annotated])), call("look")],
  [
    "a call with a field of its own",
    Effect.succeed("found"),
    { toolCalls: [{ id: "1", name: "look", arguments: "{}", index: 0 } as never] }
  ],
  ["a defect", Effect.die(new Error("boom")), call("look")],
  ["a long error", Effect.fail(new Error("x \n".repeat(500))), call("look")],
  ["a long result", Effect.succeed({ rows: "😀".repeat(500) }), call("look")]
]

describe.each(storedRuns)("in a %s run", (_, newRun) => {
  it.live.each(firstTurns)("the second turn of a nested conversation pays once, after %s", ([, look, turn]) =>
    Effect.gen(function* () {
      const [run, charged] = [newRun(), new Array<string>()]
      const clerk = scripted(
        "clerk",
        [tool("look", look), charging(charged)],
        [turn, [], call("charge", { item: "a" })],
        { maxResultSize: 200 }
      )
      const lead = handling(
        Effect.gen(function* () {
          const conversation = Conversation.make()
          yield* Agent.run(clerk, "Find a", { conversation })
          yield* Agent.run(clerk, "Buy it", { conversation })
          return yield* Call.ask("Anything else?")
        })
      )
      yield* run.start(lead)
      textOf(yield* run.resume(lead, { "Anything else?": "no" }))
      assert.deepStrictEqual(charged, ["a"])
    })
  )
})
