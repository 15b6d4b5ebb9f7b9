import { expect, it } from "@effect/vitest"
import { Effect, Schema, Stream } from "effect"
import { Call, Tool, Toolbox } from "effect-troupe"
import { EffectAi } from "effect-troupe/effect-ai"
import { Tool as AiTool, LanguageModel, Prompt } from "effect/ai"

/** Has a `LanguageModel` make these calls, and gives what it was offered and what came of them. */
const generate = Effect.fnUntraced(function* (toolbox: Toolbox.Toolbox, calls: Array<[string, Schema.Json]>) {
  const offered: Array<AiTool.Any> = []
  const model = yield* LanguageModel.make({
    generateText: ({ tools }) => {
      offered.push(...tools)
      return Effect.succeed(calls.map(([name, params], at) => ({ type: "tool-call", id: `${at}`, name, params })))
    },
    streamText: () => Stream.empty
  })
  const response = yield* LanguageModel.generateText({ prompt: "Go", toolkit: EffectAi.toToolkit(toolbox) }).pipe(
    Effect.provideService(LanguageModel.LanguageModel, model)
  )
  return { offered, response, results: response.toolResults.toSorted((a, b) => a.id.localeCompare(b.id)) }
})

it.effect("offers portable schemas, and undoes their rewrites when the model calls", () =>
  Effect.gen(function* () {
    const execute = (text: string) => Effect.succeed(text.toUpperCase())
    const shout = Tool.make("shout", { description: "Shouts", inputSchema: Schema.String, execute })
    const toolbox = yield* Toolbox.make([shout])
    const [schema] = (yield* generate(toolbox, [])).offered.map((tool) => AiTool.getJsonSchema(tool))
    const [key = ""] = Object.keys(schema?.properties ?? {})

    expect(schema).toMatchObject({ type: "object", properties: { [key]: { type: "string" } } })
    const { results } = yield* generate(toolbox, [["shout", { [key]: "hi" }]])
    expect(results).toMatchObject([{ result: "HI", isFailure: false }])
  })
)

it.effect("keeps every gate, and gives each failure back to the model", () =>
  Effect.gen(function* () {
    const paid: Array<number> = []
    const pay = Tool.make("pay", {
      description: "Pays",
      inputSchema: Schema.Struct({ sum: Schema.Finite }),
      authorize: ({ sum }, { metadata }) => metadata.user === "ada" && sum < 1000,
      needsApproval: ({ sum }) => sum > 100,
      execute: ({ sum }) => (sum === 0 ? Effect.fail("nothing to pay") : Effect.sync(() => paid.push(sum)))
    })
    const calls = [5, 5000, 500, "x", 0].map((sum): [string, Schema.Json] => ["pay", { sum }])
    const { response, results } = yield* generate(yield* Toolbox.make([pay]), calls).pipe(
      Call.within({ metadata: { user: "ada" } })
    )
    const failures = ["not authorized", "approval was denied", "does not match its schema", "nothing to pay"]

    expect(paid).toEqual([5])
    expect(results).toMatchObject([
      { isFailure: false },
      ...failures.map((text) => ({ isFailure: true, result: expect.stringContaining(text) }))
    ])
    expect(JSON.stringify(Prompt.fromResponseParts(response.content))).toContain("nothing to pay")
  })
)

it.effect("shows the model a tool's image, behind tool search too", () =>
  Effect.gen(function* () {
    const image = Tool.content([{ type: "file", mediaType: "image/png", base64: "AQID" }])
    const draw = Tool.make("draw", { description: "Draws", execute: () => Effect.succeed(image) })
    const toolbox = yield* Toolbox.make([draw], { toolSearch: true })
    const { offered, results } = yield* generate(toolbox, [["call_tool", { name: "draw" }]])

    expect(offered.map(({ name }) => name)).toEqual(["find_tools", "call_tool"])
    expect(results).toMatchObject([{ modelOutput: [{ type: "file", mediaType: "image/png", data: "AQID" }] }])
  })
)
