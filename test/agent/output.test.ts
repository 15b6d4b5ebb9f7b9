import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Agent, Message } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"

const place = { type: "object", properties: { city: { type: "string" }, n: { type: "integer" } }, required: ["city"] }
const numbers = { type: "array", items: { type: "number" } }
const oslo = '{"city":"Oslo"}'
const fence = "```"

/** The output, or what the model was told about its first reply. */
const read = (reply: string, outputSchema: Record<string, unknown> = place) =>
  Agent.run(Agent.make("a", { outputSchema, maxSteps: 1 }), "Go").pipe(
    Effect.provide(TestModel.layer({ a: [reply] })),
    Effect.match({
      onSuccess: ({ output }): unknown => output,
      onFailure: (error) => (error._tag === "RunError" ? Message.toText(error.messages.at(-1)?.parts ?? []) : error)
    })
  )

describe("structured output", () => {
  it.effect.each([
    ["after a sentence, in a fence", `Here it is:\n\n${fence}json\n${oslo}\n${fence}`],
    ["in a fence that is never closed", `${fence}json\n${oslo}`],
    ["in a fence on one line", `${fence}json ${oslo}${fence}`],
    ["with CRLF", `Sure.\r\n${fence}JSON \r\n${oslo}\r\n${fence}\r\n`],
    ["before prose", `${oslo}\nAsk me if you need more.`],
    ["inside a sentence", `The answer is ${oslo}.`],
    ["after thinking that holds a draft", `<think>Maybe {"city":"Bern"}, or {"ci</think>\n${oslo}`],
    ["after thinking that the template opened", `Maybe {"city":"Bern"}.\n</think>\n${oslo}`],
    ["after stray brackets and quotes", `In [0, 5) a 6" {pipe fits [1]: ${oslo}`],
    ["after code", `${fence}js\nf({ a: 1\n${fence}\n${fence}\n${oslo}\n${fence}`],
    ["beside JSON that does not fit", `I sent {"q":1} and got:\n${oslo}`],
    ["given twice", `${oslo}\n${fence}json\n{ "city": "Oslo" }\n${fence}`]
  ] as const)("is found %s", ([, reply]) =>
    Effect.map(read(reply), (output) => expect(output).toEqual({ city: "Oslo" }))
  )

  it.effect("keeps fences, tags and brackets that are inside its strings", () =>
    Effect.gen(function* () {
      const city = `\n${fence}json\n${oslo}\n${fence}\n</think> }] \\`
      expect(yield* read(`Here:\n${fence}json\n${JSON.stringify({ city }, null, 2)}\n${fence}`)).toEqual({ city })
    })
  )

  it.effect("need not be an object", () =>
    Effect.gen(function* () {
      expect(yield* read(`As in [1], they are:\n${fence}\n[2, 3]\n${fence}`, numbers)).toEqual([2, 3])
      expect(yield* read("They are: [2, 3]", numbers)).toEqual([2, 3])
      expect(yield* read(`It is\n${fence}json\n42\n${fence}\n7 is not.`, { type: "number" })).toBe(42)
      expect(yield* read('<think>Hm</think> "[1]"', { type: "string" })).toBe("[1]")
    })
  )

  it.effect.each([
    ["two answers that fit", `${fence}\n${oslo}\n${fence}\nor {"city":"Bern"}`, /more than one/],
    ["a part of JSON that was cut", `Here: {"all":[${oslo},`, /not valid JSON/],
    ["a part of broken JSON", `{"a": oops, "b": ${oslo}}`, /not valid JSON/],
    ["a part of other JSON", `Here: {"best":${oslo}}`, /city/],
    ["an example before an answer that was cut", `Like ${oslo}. So: {"city":"Be`, /not valid JSON/],
    ["a draft in thinking that never ends", `<think>Maybe ${oslo}`, /not valid JSON/],
    ["an integer that would change", '{"city":"Oslo","n":1234567890123456789}', /n: is too large/]
  ] as const)("is not taken from %s, and the model is told", ([, reply, told]) =>
    Effect.map(read(reply), (said) => expect(said).toMatch(told))
  )

  it.effect("is not a footnote's mark", () =>
    Effect.map(read("I found none, see [1].", numbers), (said) => expect(said).toMatch(/not valid JSON/))
  )

  it.effect.each(["{", "[ ", '{"', fence, `${fence}\n`, " ", "\n", "[1] ", "</think>"])(
    "is found after a great many of %j",
    (noise) =>
      Effect.map(read(`So ${noise.repeat(200_000)}.\n${fence}\n${oslo}`), (output) =>
        expect(output).toEqual({ city: "Oslo" })
      )
  )
})
