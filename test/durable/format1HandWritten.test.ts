import { readFileSync } from "node:fs"
import { assert, describe, it } from "@effect/vitest"
import { Effect } from "effect"
import { Agent, type Call, Executor } from "effect-troupe"
import { agents } from "../fixtures/formats/handWritten/agents.ts"

const states = JSON.parse(
  readFileSync(new URL("../fixtures/formats/handWritten/states-1.json", import.meta.url), "utf8")
)

const resume = (name: keyof ReturnType<typeof agents>, answer: Call.Answer, payments?: Array<number>) =>
  Agent.resume(agents(2, payments)[name], states[name], { [states[name].run.pending[0].id]: answer })

describe("a suspended state of format 1", () => {
  it.effect("keeps the answers to a repeated question in their order", () =>
    Effect.map(resume("repeatedQuestion", "Bern"), ({ text }) => assert.strictEqual(text, "Rome,Oslo,Bern"))
  )

  it.effect("keeps the steps of a nested run that follows a call with the time in its input", () =>
    Effect.gen(function* () {
      const payments: Array<number> = []
      assert.strictEqual((yield* resume("runAfterNewCall", true, payments)).text, "paid | shipped")
      assert.isEmpty(payments)
    })
  )

  it.effect("drops its old copies of a result that a layer redacts, when it is suspended again", () =>
    Effect.gen(function* () {
      const redact = Executor.layer((_, run) =>
        Effect.map(run, (result) => JSON.parse(JSON.stringify(result).replaceAll("s3cret", "***")))
      )
      const { reason } = yield* Effect.flip(Effect.provide(resume("nestedSecret", "a"), redact))
      assert(reason._tag === "Suspended")
      assert.notInclude(JSON.stringify(reason.state), "s3cret")
    })
  )
})
