import { assert, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Agent, Model, ModelError } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { inTime, tokens } from "../agent/kit.ts"
import { watched } from "../agent/watch.ts"

const run = (model: Model.Model) => inTime(Agent.run(Agent.make("a", { model }), "Hi"))
const marking = (model: Model.Model, mark: string) =>
  Model.wrap(model, (request, next) => next({ ...request, instructions: request.instructions + mark }))
const pair = () => {
  const [first, second] = [
    watched(() => ModelError.of("Overloaded"), { maxRetries: 1 }),
    watched(["Hello"], { name: "second" })
  ]
  return {
    first: first.model,
    second: second.model,
    marks: () => [...first.requests, ...second.requests].map(({ instructions }) => instructions)
  }
}

it.effect("wraps each attempt of each fallback, the outermost first", () =>
  Effect.gen(function* () {
    const { first, marks, second } = pair()
    const result = yield* run(marking(Model.fallback([marking(first, "b"), second]), "a"))
    expect([marks(), Object.keys(result.usage.byModel), tokens(result)]).toEqual([["ab", "ab", "a"], ["second"], 10])
  })
)

it.effect.each(["the agent's", "the layer's"])("still runs under TestModel, as %s model", (whose) =>
  Effect.gen(function* () {
    const model = marking(watched([]).model, "!")
    const { text } = yield* whose === "the agent's"
      ? run(model)
      : Effect.provide(Agent.run(Agent.make("a"), "Hi"), Model.layer(model))
    expect([text, yield* TestModel.requests]).toMatchObject(["Scripted", [{ instructions: "!" }]])
  }).pipe(Effect.provide(TestModel.layer({ a: ["Scripted"] })))
)

it.effect("that rejects a reply tries no fallback, and the reply's tokens count", () =>
  Effect.gen(function* () {
    const spare = watched(["Hello"])
    const model = Model.wrap(Model.fallback([watched(["Rude"]).model, spare.model]), (request, next) =>
      Effect.andThen(next(request), Effect.fail("blocked"))
    )
    const error = yield* Effect.flip(run(model))
    assert(error._tag === "RunError")
    expect([error.message, tokens(error), spare.requests]).toEqual([expect.stringContaining("blocked"), 10, []])
  })
)

it.effect("counts each reply once, however many it asks for and whatever it gives", () =>
  Effect.gen(function* () {
    const twice = Model.wrap(watched(["One", "Two"]).model, (request, next) =>
      Effect.map(Effect.all([next(request), next(request)]), (both) => ({ text: both.map(({ text }) => text).join() }))
    )
    const result = yield* run(twice)
    expect([result.text, tokens(result), result.usage.unreported]).toEqual(["One,Two", 20, []])
  })
)

it.live("may be async, and may answer in the model's place", () =>
  Effect.gen(function* () {
    const { model, requests } = watched(["Hello"])
    const cached = Model.wrap(model, async () => ({ text: "Cached" }))
    const passing = Model.wrap(model, async (request, next) => next(request))
    const results = yield* Effect.forEach([cached, passing], (model) => Agent.run(Agent.make("a", { model }), "Hi"))
    expect([results.map(({ text }) => text), requests.length]).toEqual([["Cached", "Hello"], 1])
  })
)
