import { assert, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Agent, Model, ModelError } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { inTime, tokens } from "../agent/kit.ts"
import { collect, watched } from "../agent/watch.ts"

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

it.live("that runs `next` as a promise is still scripted and counted, and falls back", () =>
  Effect.gen(function* () {
    const real = watched([])
    const model = Model.wrap(Model.fallback([real.model, real.model]), async (request, next) => {
      await Effect.runPromise(next(request))
      throw new Error("blocked")
    })
    const error = yield* Effect.flip(Agent.run(Agent.make("a", { model }), "Hi"))
    assert(error._tag === "RunError")
    expect([error.message, tokens(error), real.requests]).toEqual([expect.stringContaining("blocked"), 7, []])
  }).pipe(Effect.provide(TestModel.layer({ a: [new Error("down"), { text: "Rude", usage: { inputTokens: 7 } }] })))
)

it.effect.each([
  ["as it is", (text = "") => text, ["One"]],
  ["changed", (text = "") => text.toUpperCase(), ["One", "Retrying", "ONE"]]
] as const)("that gives the text %s leaves a reader with just that text", ([, change, expected]) =>
  Effect.gen(function* () {
    const { events, onEvent } = collect()
    const model = Model.wrap(watched(["One"]).model, (request, next) =>
      Effect.map(next(request), ({ text }) => ({ text: change(text) }))
    )
    yield* Agent.run(Agent.make("a", { model }), "Hi", { onEvent })
    const shown = events.flatMap((event) =>
      event._tag === "TextDelta" ? [event.text] : event._tag === "Retrying" ? [event._tag] : []
    )
    expect(shown).toEqual(expected)
  })
)

it.effect("that answers for a model which was cut off has its own tokens counted", () =>
  Effect.gen(function* () {
    const model = Model.wrap(watched([ModelError.of("Incomplete")]).model, (request, next) =>
      Effect.orElseSucceed(next(request), () => ({ text: "Spare", usage: { inputTokens: 7 } }))
    )
    const result = yield* run(model)
    expect([tokens(result), result.usage.unreported]).toEqual([7, ["a"]])
  })
)
