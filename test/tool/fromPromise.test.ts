// `npm run check` judges this file too: each tool that has no `@ts-expect-error` must compile.
import { assert, describe, it } from "@effect/vitest"
import { Data, Effect, Schema } from "effect"
import { Tool } from "effect-troupe"

const description = "A tool"

class SoldOut extends Data.TaggedError("SoldOut") {}

describe("Tool.fromPromise", () => {
  it.effect("refuses an Effect, returned or promised, and does not run it", () =>
    Effect.gen(function* () {
      let runs = 0
      const work = Effect.sync(() => runs++)
      const inputSchema = Schema.Struct({ isQuick: Schema.Boolean })
      const tools: Array<Tool.Tool> = [
        // @ts-expect-error it returns an Effect
        Tool.fromPromise("t", { description, execute: () => work }),
        // @ts-expect-error it returns an Effect
        Tool.fromPromise("t", { description, execute: () => Effect.succeed(1) }),
        // @ts-expect-error it promises an Effect
        Tool.fromPromise("t", { description, execute: async () => work }),
        // @ts-expect-error it may return an Effect
        Tool.fromPromise("t", { description, inputSchema, execute: ({ isQuick }) => (isQuick ? "done" : work) }),
        // @ts-expect-error it may promise an Effect
        Tool.fromPromise("t", { description, inputSchema, execute: async ({ isQuick }) => (isQuick ? "done" : work) }),
        Tool.fromPromise("t", { description, execute: (): unknown => work })
      ]

      for (const tool of tools) {
        const { cause, reason } = yield* Effect.flip(Tool.call(tool, { isQuick: false }))
        assert.strictEqual(reason._tag, "Failed")
        assert.match(String(cause), /TypeError: its execute returned an Effect, which was not run; use Tool.make/)
      }
      assert.strictEqual(runs, 0)
    })
  )

  it.effect("takes a tagged error, or the Exit of an Effect that has run, as a JSON result", () =>
    Effect.gen(function* () {
      const tools = [
        Tool.fromPromise("t", { description, execute: () => new SoldOut() }),
        Tool.fromPromise("t", { description, execute: async (): Promise<string | SoldOut> => new SoldOut() }),
        Tool.fromPromise("t", { description, execute: () => Effect.runPromiseExit(Effect.succeed(1)) })
      ]

      assert.deepStrictEqual(yield* Effect.forEach(tools, (tool) => Tool.call(tool, {})), [
        { _tag: "SoldOut" },
        { _tag: "SoldOut" },
        { _id: "Exit", _tag: "Success", value: 1 }
      ])
    })
  )

  it.effect("takes a function whose result is generic, untyped or never", () =>
    Effect.gen(function* () {
      const wrap = <T>(execute: () => T) => Tool.fromPromise("t", { description, execute })
      const wrapAsync = <T>(run: () => Promise<T>) => Tool.fromPromise("t", { description, execute: async () => run() })
      const untyped = Tool.fromPromise("t", { description, execute: () => JSON.parse("3") })
      const throwing = Tool.fromPromise("t", { description, execute: (): never => assert.fail("broken") })
      const tools = [wrap(() => 1), wrapAsync(async () => 2), untyped]

      assert.deepStrictEqual(yield* Effect.forEach(tools, (tool) => Tool.call(tool, {})), [1, 2, 3])
      assert.include((yield* Effect.flip(Tool.call(throwing, {}))).message, "broken")
    })
  )
})
