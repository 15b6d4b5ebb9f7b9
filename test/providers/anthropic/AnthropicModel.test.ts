import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Agent } from "effect-troupe"
import { tool } from "../../agent/kit.ts"
import { call, claude } from "./kit.ts"
it.live("runs a call and answers", () =>
  Effect.gen(function* () {
    const { model, sent } = yield* claude([{ reasoning: "Hm", ...call("look") }, { text: "done" }])
    const result = yield* Agent.run(
      Agent.make("a", { model, instructions: "Hi", tools: [tool("look", Effect.succeed("x"))] }),
      "Go"
    )
    expect(result.text).toBe("done")
    expect(sent(1)[1]?.map(({ type }) => type)).toEqual(["thinking", "tool_use"])
  })
)
