import { assert, describe, expect, it } from "@effect/vitest"
import { Effect, Logger } from "effect"
import { Agent, Call, Conversation, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { ask, tool } from "./kit.ts"

const lead = Agent.make("lead")
const defectOf = <E, R>(effect: Effect.Effect<unknown, E, R>) => Effect.catchDefect(effect, Effect.succeed)

describe("a newcomer's mistake says what to do", () => {
  it.effect("with no model", () =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(Agent.run(lead as Agent.ModelAgent, "Hi"))
      expect(error.reason).toMatchObject({ _tag: "ModelError", reason: { _tag: "Missing" } })
      assert.include(error.message, "provide Model.layer")
    })
  )

  it.each([
    ["requiresApproval", "needsApproval"],
    ["requireApproval", "needsApproval"],
    ["isEnabled", "active"],
    ["parameters", "inputSchema"],
    ["schema", "inputSchema"]
  ])("with another library's %s on a tool", (foreign, ours) => {
    const options = { description: "Refunds", execute: () => Effect.void, [foreign]: true }
    expect(() => Tool.make("refund", options)).toThrow(`call it ${ours}`)
    expect(() => Tool.fromPromise("refund", { ...options, execute: () => undefined })).toThrow(`call it ${ours}`)
  })

  it.effect("with a callback that is not one", () =>
    Effect.gen(function* () {
      const misspelt = yield* defectOf(Agent.run(lead, "Hi", { onInput: "suspended" as "suspend" }))
      assert.include(String(misspelt), 'onInput must be a function, or "suspend"')
      const within = yield* defectOf(Call.within({ onEvent: [] as never })(Effect.void))
      assert.include(String(within), "onEvent must be a function")
    }).pipe(Effect.provide(TestModel.layer({ lead: "Hello." })))
  )

  it.effect.each([
    ["Map", new Map([["a", 1]])],
    ["Set", { tags: new Set(["a"]) }],
    ["Promise", [{ total: Promise.resolve(1) }]]
  ] as const)("with a %s in a result, which JSON would empty", ([kind, result]) =>
    Effect.gen(function* () {
      const agent = Agent.fromTools("shop", { tools: [tool("look", Effect.succeed(result))] })
      const { message } = yield* Effect.flip(Agent.call(agent, "look"))
      assert.include(message, `it ran, but its result is not JSON (it holds a ${kind})`)
    })
  )

  it("with a conversation that is still text", () => {
    expect(() => Conversation.make("[]" as never)).toThrow("JSON.parse")
  })

  it.effect("with a whole reason in place of its state", () =>
    Effect.gen(function* () {
      const { message } = yield* Effect.flip(Agent.resume(lead, { _tag: "Suspended", state: {} }, {}))
      assert.include(message, "pass the `state`")
    }).pipe(Effect.provide(TestModel.layer({})))
  )

  it.effect("with no script for a sub-agent, whose failure the script above passes over", () =>
    Effect.gen(function* () {
      const logged: Array<unknown> = []
      yield* Agent.run(Agent.make("lead", { tools: [Agent.make("billing")] }), "Hi").pipe(
        Effect.provide([
          TestModel.layer({ lead: [ask("billing"), "Refunded."] }),
          Logger.layer([Logger.make(({ message }) => logged.push(message))])
        ])
      )
      assert.include(String(logged), 'no script for "billing"')
    })
  )
})

it.effect("a failure keeps its code through every tool that passes it on", () =>
  Effect.gen(function* () {
    const passing = (id: string, work: Effect.Effect<unknown, unknown>) =>
      Agent.call(Agent.fromTools(id, { tools: [tool("go", work)] }), "go")
    const { reason } = yield* Effect.flip(passing("a", passing("b", passing("c", Effect.fail({ code: "ENOENT" })))))
    expect(reason).toMatchObject({ _tag: "Failed", code: "ENOENT" })
  })
)
