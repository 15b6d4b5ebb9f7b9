import { assert, describe, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Agent, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { z } from "zod"
import { calling, delegating, handling, scripted, ship } from "../agent/teams.ts"
import { storedRuns, textOf } from "../durable/storedRuns.ts"

const { call } = TestModel

const objects = (depth: number) => `${'{"a":'.repeat(depth)}1${"}".repeat(depth)}`
const arrays = (depth: number) => `{"a":${"[".repeat(depth - 1)}${"]".repeat(depth - 1)}}`

const saving = (inputSchema: Tool.Options<never, unknown>["outputSchema"] = { type: "object" }) =>
  Tool.make("save", { description: "Takes any object", inputSchema, execute: () => Effect.succeed("saved") })

const sending = (input: string, save = saving(), id = "lead") =>
  scripted(id, [save, ship], [call("save", input), call("ship")])

const refusal = /^Tool "save" failed: the input does not match its schema: .*\b128\b.* \| shipped$/

const tooDeep = [
  ["objects, for a JSON Schema", sending(objects(5000))],
  ["arrays, for a JSON Schema", sending(arrays(5000))],
  ["objects, for an Effect Schema", sending(objects(5000), saving(Schema.Struct({ a: Schema.Unknown })))],
  ["objects, for a zod schema", sending(objects(5000), saving(z.object({ a: z.unknown() })))],
  ["objects, from a sub-agent", delegating(sending(objects(5000), saving(), "clerk"))]
] as const

describe("arguments that nest 5,000 deep are refused, with the limit, and the run goes on:", () => {
  it.effect.each(tooDeep)("in a plain run, %s", ([, lead]) =>
    Effect.map(Agent.run(lead, "Go", { onInput: () => true }), ({ text }) => assert.match(text, refusal))
  )

  describe.each(storedRuns)("in a %s run,", (_, newRun) => {
    it.live.each(tooDeep)("%s", ([, lead]) =>
      Effect.gen(function* () {
        const run = newRun()
        const { error, status } = yield* run.start(lead)
        assert.strictEqual(status, "waiting", error?.message)

        assert.match(textOf(yield* run.resume(lead, { ship: true })), refusal)
        assert.strictEqual(run.events().find((event) => event._tag === "ToolFinished")?.error, "SchemaMismatch")
      })
    )

    it.live("from a hand-written tool", () =>
      Effect.gen(function* () {
        const refused = Effect.flip(calling(saving(), JSON.parse(objects(5000))))
        const lead = handling(Effect.map(refused, ({ message, reason }) => `${reason._tag}: ${message}`))

        assert.match(textOf(yield* newRun().start(lead)), /^SchemaMismatch: .*\b128\b/)
      })
    )
  })
})

it.live.each(storedRuns)("a %s run takes arguments that nest 128 deep, and no deeper", ([, newRun]) =>
  Effect.gen(function* () {
    const lead = scripted("lead", [saving()], [call("save", objects(128)), call("save", objects(129))])

    assert.match(textOf(yield* newRun().start(lead)), /^saved \| Tool "save" failed: .*\b128\b/)
  })
)
