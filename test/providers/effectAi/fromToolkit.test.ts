import { expect, expectTypeOf, it } from "@effect/vitest"
import { Context, Effect, Layer, Schema } from "effect"
import { Call, Catalog, Toolbox } from "effect-troupe"
import { EffectAi } from "effect-troupe/effect-ai"
import { Tool as AiTool, Prompt, Toolkit } from "effect/ai"

const about = { description: "A toolkit" }

class Rate extends Context.Service<Rate, number>()("Rate") {}
class SoldOut extends Schema.TaggedError<SoldOut>()("SoldOut", { item: Schema.String }) {}

it.effect("runs a toolkit from the catalog, with its handlers and services in the layer's type", () =>
  Effect.gen(function* () {
    const parameters = Schema.Struct({ amount: Schema.FiniteFromString, on: Schema.Date })
    const success = Schema.Struct({ total: Schema.BigInt, year: Schema.Finite })
    const kit = Toolkit.make(AiTool.make("convert", { parameters, success, dependencies: [Rate] }))
    const handlers = kit.toLayer({
      convert: ({ amount, on }) =>
        Effect.map(Rate, (rate) => ({ total: BigInt(amount * rate), year: on.getUTCFullYear() }))
    })
    const layer = Catalog.layer([EffectAi.fromToolkit("money", kit, about)])
    expectTypeOf<Layer.Services<typeof layer>>().toEqualTypeOf<AiTool.Handler<"convert"> | Rate>()

    const toolbox = yield* Effect.provide(
      Toolbox.make(["money"]),
      Layer.provide(layer, [handlers, Layer.succeed(Rate, 2)])
    )
    expect(yield* toolbox.call("convert", '{"amount":"21","on":"2020-05-05"}')).toBe('{"total":"42","year":2020}')
    expect((yield* Effect.flip(toolbox.call("convert", { amount: "x" }))).reason._tag).toBe("SchemaMismatch")
  })
)

it.effect.each(["error", "return"] as const)("fails the call with the handler's error in the mode %s", (failureMode) =>
  Effect.gen(function* () {
    const kit = Toolkit.make(AiTool.make("buy", { failure: SoldOut, failureMode }))
    const soldOut = new SoldOut({ item: "tea" })
    const toolbox = yield* Toolbox.make([EffectAi.fromToolkit("shop", kit, about)]).pipe(
      Effect.provide(kit.toLayer({ buy: () => Effect.fail(soldOut) }))
    )
    const error = yield* Effect.flip(toolbox.call("buy"))

    expect(error.reason).toMatchObject({ _tag: "Failed", code: "SoldOut", detail: expect.stringContaining("tea") })
    expect(error.cause).toBe(soldOut)
  })
)

it.effect("runs a call that needs approval only once a person gives it", () =>
  Effect.gen(function* () {
    const parameters = Schema.Struct({ sum: Schema.FiniteFromString })
    const kit = Toolkit.make(
      AiTool.make("pay", { parameters, needsApproval: ({ sum }) => Effect.succeed(sum > 100) }),
      AiTool.make("close", { needsApproval: true })
    )
    const paid: Array<number> = []
    const toolbox = yield* Toolbox.make([EffectAi.fromToolkit("bank", kit, about)]).pipe(
      Effect.provide(
        kit.toLayer({ pay: ({ sum }) => Effect.sync(() => void paid.push(sum)), close: () => Effect.void })
      )
    )

    expect(yield* toolbox.call("pay", { sum: "1" })).toBe("")
    expect((yield* Effect.flip(toolbox.call("pay", { sum: "200" }))).reason._tag).toBe("Denied")
    expect((yield* Effect.flip(toolbox.call("close"))).reason._tag).toBe("Denied")
    yield* toolbox.call("pay", { sum: "300" }).pipe(Call.within({ onInput: () => true }))
    expect(paid).toEqual([1, 300])
  })
)

it.effect("reports preliminary results as progress, and refuses a result that is off its schema", () =>
  Effect.gen(function* () {
    const kit = Toolkit.make(AiTool.make("count", { success: Schema.Int }))
    const toolbox = yield* Toolbox.make([EffectAi.fromToolkit("sums", kit, about)]).pipe(
      Effect.provide(kit.toLayer({ count: (_, call) => Effect.as(Effect.forEach([1, 2], call.preliminary), 2.5) }))
    )
    const seen: Array<unknown> = []
    const error = yield* Effect.flip(toolbox.call("count")).pipe(
      Call.within({ onEvent: (event) => event._tag === "Progress" && seen.push(event.data) })
    )

    expect(seen).toEqual([1, 2])
    expect(error.message).toContain("it ran, but its result does not match its schema")
  })
)

it.effect("validates a dynamic tool's JSON Schema, and keeps the files of its model output", () =>
  Effect.gen(function* () {
    const kit = Toolkit.make(AiTool.dynamic("draw", { parameters: { type: "object", required: ["shape"] } }))
    const files = [new Uint8Array([1, 2, 3]), "AQID", "data:image/png;base64,AQID", new URL("https://example.com/a")]
    const output = files.map((data) => Prompt.filePart({ mediaType: "image/png", data }))
    const toolbox = yield* Toolbox.make([EffectAi.fromToolkit("art", kit, about)]).pipe(
      Effect.provide(kit.toLayer({ draw: (_, call) => Effect.as(call.modelOutput(output), "drawn") }))
    )
    const inline = { type: "file", mediaType: "image/png", base64: "AQID" }
    const linked = { type: "file", mediaType: "image/png", url: "https://example.com/a" }

    expect(yield* toolbox.callParts("draw", { shape: "dot" })).toEqual([inline, inline, inline, linked])
    expect((yield* Effect.flip(toolbox.call("draw", {}))).reason._tag).toBe("SchemaMismatch")
  })
)

it("names the tools that have no handler to run", () => {
  const kit = Toolkit.make(AiTool.make("pick", { execution: "client" }), AiTool.make("fine"))

  expect(() => EffectAi.fromToolkit("ui", kit, about)).toThrow('The toolkit "ui" has no handler for "pick",')
})
