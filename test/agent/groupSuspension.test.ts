import { assert, describe, it } from "@effect/vitest"
import { Effect, Schedule } from "effect"
import { Agent, type RunError, Supervision } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { charging, scripted, ship } from "./teams.ts"

const schedule = Schedule.forever

/** A run that charges for an item, and then suspends. */
const order = (charged: Array<string>, item = "a") => {
  const shop = scripted("shop", [charging(charged), ship], [TestModel.call("charge", { item }), TestModel.call("ship")])
  return { shop, run: Agent.run(shop, "Go", { onInput: "suspend" }) }
}

describe("a group whose child suspends", () => {
  type Group = (child: Effect.Effect<unknown, unknown>) => Effect.Effect<unknown, RunError>
  const groups: Array<readonly [string, Group]> = [
    ["alone", (child) => Supervision.group([child], { schedule })],
    ["under oneForAll", (child) => Supervision.group([Effect.never, child], { schedule, strategy: "oneForAll" })],
    ["with no restarts to give", (child) => Supervision.group([child], { maxRestarts: 0 })],
    ["in another group", (child) => Supervision.group([Supervision.group([child], { schedule })], { schedule })]
  ]

  it.effect.each(groups)("restarts nothing, and fails with a state that can be resumed: %s", ([, group]) =>
    Effect.gen(function* () {
      const charged: Array<string> = []
      const { run, shop } = order(charged)
      const { reason } = yield* Effect.flip(group(run))

      assert.deepStrictEqual(charged, ["a"])
      assert(reason._tag === "Suspended", `the reason is ${reason._tag}`)
      const { text } = yield* Agent.resume(shop, reason.state, { [reason.pending[0]!.id]: true })
      assert.deepStrictEqual([text, charged], ["charged a | shipped", ["a"]])
    })
  )

  it.effect("interrupts its other children first", () =>
    Effect.gen(function* () {
      const log: Array<string> = []
      const sibling = Effect.onInterrupt(Effect.never, () => Effect.sync(() => log.push("interrupted")))
      const { reason } = yield* Effect.flip(Supervision.group([sibling, order([]).run], { schedule }))

      assert.deepStrictEqual([reason._tag, log], ["Suspended", ["interrupted"]])
    })
  )

  it.effect("gives every child's state, if each catches its own", () =>
    Effect.gen(function* () {
      const charged: Array<string> = []
      const children = ["a", "b"].map((item) =>
        Effect.catchReason(order(charged, item).run, "RunError", "Suspended", ({ _tag }) => Effect.succeed(_tag))
      )

      assert.deepStrictEqual(yield* Supervision.group(children, { schedule }), ["Suspended", "Suspended"])
      assert.sameMembers(charged, ["a", "b"])
    })
  )
})
