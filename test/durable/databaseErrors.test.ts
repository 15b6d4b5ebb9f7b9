import { assert, describe, it } from "@effect/vitest"
import { Effect } from "effect"
import { Durable } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { charging, scripted, ship } from "../agent/teams.ts"
import { firstRequest } from "./kit.ts"
import { database, runId } from "./storedRuns.ts"

describe.each(["troupe_steps", "troupe_events", "troupe_requests"])(
  "a run whose write to %s breaks a constraint",
  (table) => {
    const setUp = Effect.gen(function* () {
      const [{ execute, withRunner }, charged] = [database(), new Array<string>()]
      const lead = scripted(
        "lead",
        [charging(charged), ship],
        [TestModel.call("charge", { item: "a" }), TestModel.call("ship")]
      )
      yield* withRunner(lead)(Effect.void)
      yield* execute(
        `create trigger refuse before insert on ${table} begin select raise(abort, 'the ledger is closed'); end`
      )
      const run = Durable.run(lead, "Go", { runId })
      return { run, charged, withRunner: withRunner(lead), mend: execute("drop trigger refuse") }
    })

    it.live("is blocked with the database's error, and goes on once that is mended", () =>
      Effect.gen(function* () {
        const { charged, mend, run, withRunner } = yield* setUp
        const [error, stop] = yield* withRunner(Effect.all([Effect.flip(run), Durable.status(runId)]))

        assert.strictEqual(stop.status, "blocked")
        assert.include(stop.error?.message, "the ledger is closed")
        assert.strictEqual(error.message, stop.error?.message)

        yield* mend
        const approve = Effect.flatMap(firstRequest(runId), (id) => Durable.answer(runId, id, true))
        const { text } = yield* withRunner(Effect.andThen(approve, run))
        assert.deepStrictEqual([text, charged], ["charged a | shipped", ["a"]])
      })
    )

    it.live("can be cancelled", () =>
      Effect.gen(function* () {
        const { run, withRunner } = yield* setUp
        const [, , { status }] = yield* withRunner(
          Effect.all([Effect.flip(run), Durable.cancel(runId), Durable.status(runId)])
        )

        assert.strictEqual(status, "cancelled")
      })
    )
  }
)
