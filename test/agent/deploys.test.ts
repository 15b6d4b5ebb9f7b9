import { assert, describe, it } from "@effect/vitest"
import { Effect, Layer, Schedule, Schema } from "effect"
import { Agent, Supervision, Tool } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { reaching, scratchFile } from "../durable/kit.ts"
import { ask, results, tool } from "./kit.ts"

/** On when the tools are listed, and off by the call. */
const isOn: Array<boolean> = []

const strictly = [
  ["schema", { inputSchema: Schema.Struct({ euros: Schema.Int }) }, /Expected an integer/],
  ["authorize", { authorize: () => false }, /not authorized/],
  ["active", { active: (): boolean => isOn.shift() ?? false }, /not active/],
  ["failing gate", { authorize: () => Effect.fail("the policy store is down") }, /store is down/]
] as const

const model = TestModel.layer({ lead: [TestModel.call("pay", { euros: 1.5 }), TestModel.call("wait"), "Done."] })

const release = (log: Array<string>, gates: object) => {
  const inputSchema = Schema.Struct({ euros: Schema.Finite })
  const execute = () => (log.push("pay"), "paid")
  const pay = Tool.fromPromise("pay", { description: "Pays", inputSchema, ...gates, execute })
  return Agent.make("lead", { tools: [pay, tool("wait", Effect.succeed("waited"), { needsApproval: true })] })
}
type Release = ReturnType<typeof release>

const suspended = Effect.fnUntraced(function* (before: Release, after: Release) {
  const { reason } = yield* Effect.flip(Agent.run(before, "Hi", { onInput: "suspend" }))
  assert(reason._tag === "Suspended")
  return yield* Agent.resume(after, reason.state, { [reason.pending[0]!.id]: true })
}, Effect.provide(model))

const durable = Effect.fnUntraced(function* (before: Release, after: Release) {
  const [filename, runId] = [scratchFile(), "run"]
  const on = (agent: Release) =>
    Effect.provide(Layer.provide(Durable.layerSqlite({ filename, agents: [agent] }), model))
  const { pending } = yield* on(before)(
    Effect.andThen(Durable.start(before, "Hi", { runId }), reaching(runId, "waiting"))
  )
  return yield* on(after)(
    Effect.andThen(Durable.answer(runId, pending[0]!.id, true), Durable.run(after, "Hi", { runId }))
  )
})

const strictlyAll = [...strictly, ["approval", { needsApproval: true }]] as const

describe.each<[string, (...releases: [Release, Release]) => Effect.Effect<Agent.RunResult, unknown>, number]>([
  ["suspended", suspended, Infinity],
  ["durable", durable, 1]
])("a deploy while a %s run waits", (_, across, cases) => {
  it.live.each(strictly.slice(0, cases))("does not run a call that its %s had refused", ([name, gates, refusal]) =>
    Effect.gen(function* () {
      const log: Array<string> = []
      if (name === "active") isOn.push(true)
      const { messages } = yield* across(release(log, gates), release(log, {}))

      assert.match(results(messages)[0] as string, refusal)
      assert.isEmpty(log)
    })
  )

  it.live.each(strictlyAll.slice(0, cases))("keeps the result of a call that a new %s would stop", ([, gates]) =>
    Effect.gen(function* () {
      const log: Array<string> = []
      const { messages } = yield* across(release(log, {}), release(log, gates))

      assert.deepStrictEqual([results(messages), log], [["paid", "waited"], ["pay"]])
    })
  )
})

describe("a restarted sub-agent, however often its run is resumed,", () => {
  const wait = TestModel.call("wait")
  const team = (active: boolean) => {
    const waiting = tool("wait", Effect.succeed("waited"), { needsApproval: true })
    const clerk = Agent.make("clerk", { tools: [waiting] })
    const gated = { ...clerk, tools: clerk.tools.map((skill) => ({ ...skill, authorize: () => active })) }
    const onFailure = Supervision.restart({ schedule: Schedule.forever })
    return Agent.make("lead", { tools: [gated, waiting], onFailure })
  }
  /** Approves two requests, and takes the leave to call the clerk away before the second. */
  const revoked = Effect.gen(function* () {
    const first = (yield* Effect.flip(Agent.run(team(true), "Hi", { onInput: "suspend" }))).reason
    assert(first._tag === "Suspended")
    const second = (yield* Effect.flip(Agent.resume(team(true), first.state, { [first.pending[0]!.id]: true }))).reason
    assert(second._tag === "Suspended")
    return results((yield* Agent.resume(team(false), second.state, { [second.pending[0]!.id]: true })).messages)[0]
  })

  it.effect.each([
    [
      "is judged anew while it works",
      [ask("clerk"), "Done."],
      [new Error("crash"), wait, wait, "Filed."],
      /not authorized/
    ],
    [
      "keeps its result once it has ended",
      [ask("clerk"), wait, wait, "Done."],
      [new Error("crash"), "Filed."],
      /^Filed/
    ]
  ] as const)("%s", ([, lead, clerk, expected]) =>
    Effect.map(Effect.provide(revoked, TestModel.layer({ lead, clerk })), (result) =>
      assert.match(result as string, expected)
    )
  )
})
