import { assert, expect, it } from "@effect/vitest"
import { Clock, Effect } from "effect"
import { Agent, type AgentEvent, Model, ModelError } from "effect-troupe"
import { inTime } from "../agent/kit.ts"

/** Streams a word and then ends as its next turn says. */
const flaky = (name: string, turns: Array<Effect.Effect<unknown, unknown>>, at: Array<number> = []) =>
  Model.make({
    name,
    generate: Effect.fnUntraced(function* ({ emit }) {
      at.push(yield* Clock.currentTimeMillis)
      yield* emit(name)
      yield* turns.shift() ?? Effect.void
      return { text: name, usage: { inputTokens: 1, outputTokens: 1 } }
    })
  })

const run = (model: Model.Model, options?: Agent.RunOptions) =>
  inTime(Agent.run(Agent.make("a", { model }), "Hi", options))

it.effect("waits as long as retry-after asks, and voids the deltas of the failed attempt", () =>
  Effect.gen(function* () {
    const [at, events] = [new Array<number>(), new Array<AgentEvent>()]
    yield* run(flaky("m", [ModelError.of("RateLimited", { retryAfter: 7000 })], at), {
      onEvent: (event) => events.push(event)
    })

    assert.deepStrictEqual(at, [0, 7000])
    expect(events.filter(({ key }) => key === "0/0.0").map(({ _tag }) => _tag)).toEqual([
      "TextDelta",
      "Retrying",
      "TextDelta",
      "StepFinished"
    ])
  })
)

it.effect.each([
  ["an overload", ModelError.of("Overloaded"), "Overloaded", 4],
  ["a stall", Effect.never, "Stalled", 4],
  ["a wait of over a minute", ModelError.of("RateLimited", { retryAfter: "2 minutes" }), "RateLimited", 1],
  ["an exhausted quota", ModelError.of("QuotaExhausted"), "QuotaExhausted", 1],
  ["a defect", Effect.die("bug"), "Failed", 1]
] as const)("gives up on %s", ([, failure, reason, attempts]) =>
  Effect.gen(function* () {
    const at: Array<number> = []
    const error = yield* Effect.flip(run(flaky("m", Array(9).fill(failure), at)))

    expect(error.reason).toMatchObject({ _tag: "ModelError", model: "m", reason: { _tag: reason } })
    assert.lengthOf(at, attempts)
  })
)

it.effect("falls back rather than wait past the deadline, and counts tokens for the model that answered", () =>
  Effect.gen(function* () {
    const limited = flaky("first", [ModelError.of("RateLimited", { retryAfter: 9000 })])
    const { text, usage } = yield* run(Model.fallback([limited, flaky("second", [ModelError.of("Overloaded")])]), {
      timeout: 5000
    })
    assert.deepStrictEqual([text, Object.keys(usage.byModel)], ["second", ["second"]])
  })
)
