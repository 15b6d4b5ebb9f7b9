import { Effect, Stream } from "effect"
import { Agent } from "effect-troupe"
import { describe, expect, it } from "vitest"
import { raw } from "../../stand-ins/index.ts"
import type { Json } from "../../stand-ins/json.ts"
import { deltas, setUp } from "./kit.ts"

const finished = { choices: [{ delta: { content: "Hi" }, finish_reason: "stop" }] }
const completed = (fields: Json) => ({ type: "response.completed", response: { status: "completed", ...fields } })

/** The input, output, cache-read and reasoning tokens that a stream is counted as. */
const countOf = async (api: "chat" | "responses", chunks: ReadonlyArray<Json>) => {
  const { usage } = await (await setUp([raw({ chunks })], { api })).run()
  return usage.unreported.length > 0
    ? "unreported"
    : [usage.inputTokens, usage.outputTokens, usage.cacheReadTokens, usage.reasoningTokens]
}

describe("usage", () => {
  const plain = { prompt_tokens: 20, completion_tokens: 5 }
  const reasoned = { completion_tokens_details: { reasoning_tokens: 300 } }

  describe.each(["chat", "responses"] as const)("over %s", (api) => {
    it.each([
      ["reasoning outside the completion", { ...plain, ...reasoned, total_tokens: 325 }, [20, 305, 0, 300]],
      ["reasoning inside it", { ...plain, ...reasoned, completion_tokens: 305, total_tokens: 325 }, [20, 305, 0, 300]],
      ["reasoning outside it and no total", { ...plain, reasoning_tokens: 300 }, [20, 305, 0, 300]],
      ["thinking that only the total shows", { ...plain, total_tokens: 125 }, [20, 105, 0, 100]],
      ["input and output as names", { input_tokens: 20, output_tokens: 5, total_tokens: 30 }, [20, 10, 0, 5]],
      ["names in camel case", { promptTokens: 20, completionTokens: 5 }, [20, 5, 0, 0]],
      ["numbers as text", { prompt_tokens: "20", completion_tokens: "5", total_tokens: "25" }, [20, 5, 0, 0]],
      ["zeros under the other names", { prompt_tokens: 0, input_tokens: 20, output_tokens: 5 }, [20, 5, 0, 0]],
      ["a total that is too small", { ...plain, total_tokens: 5, cached_tokens: 8 }, [20, 5, 8, 0]],
      ["no input count", { completion_tokens: 5, total_tokens: 25 }, [20, 5, 0, 0]],
      ["DeepSeek's cache", { ...plain, prompt_cache_hit_tokens: 16, prompt_cache_miss_tokens: 4 }, [20, 5, 16, 0]],
      ["Anthropic's cache", { input_tokens: 20, output_tokens: 5, cache_read_input_tokens: 9 }, [29, 5, 9, 0]],
      ["a cache outside the prompt", { ...plain, cached_tokens: 10, total_tokens: 35 }, [30, 5, 10, 0]],
      ["no numbers", { prompt_tokens: null }, "unreported"]
    ])("is counted right with %s", async (_, usage, expected) => {
      const chunks = api === "chat" ? [finished, { choices: [], usage }] : [completed({ usage })]

      expect(await countOf(api, chunks)).toEqual(expected)
    })
  })

  const timings = { prompt_n: 12, cache_n: 8, predicted_n: 5 }

  it.each([
    ["inside a choice", [{ choices: [{ usage: plain }] }], 0],
    ["under x_groq", [{ x_groq: { usage: plain } }], 0],
    ["in Gemini's own form", [{ usageMetadata: { promptTokenCount: 20, candidatesTokenCount: 5 } }], 0],
    ["in llama.cpp's timings", [{ timings }], 8],
    ["beside timings", [{ usage: plain }, { timings: { prompt_n: 1, predicted_n: 1 } }], 0],
    ["before an empty one", [{ usage: plain }, { usage: {} }], 0],
    ["before zeros", [{ usage: plain }, { usage: { prompt_tokens: 0, completion_tokens: 0, total_tokens: 0 } }], 0],
    ["in two halves", [{ usage: { prompt_tokens: 20 } }, { usage: { completion_tokens: 5, total_tokens: 5 } }], 0],
    ["as a running total", [{ usage: { ...plain, completion_tokens: 2 } }, { usage: plain }], 0]
  ])("is found %s", async (_, chunks, cached) => {
    expect(await countOf("chat", [finished, ...chunks])).toEqual([20, 5, cached, 0])
  })

  it("is found beside a response", async () => {
    expect(await countOf("responses", [{ ...completed({}), usage: plain }])).toEqual([20, 5, 0, 0])
  })
})

describe("text", () => {
  const shown = async (reply: ReturnType<typeof raw>) => {
    const { agent } = await setUp([reply], { api: "chat" })
    const events = await Effect.runPromise(Stream.runCollect(Agent.stream(agent, "Go")))
    const textOf = (tag: "TextDelta" | "ReasoningDelta") =>
      events.map((event) => (event._tag === tag ? event.text : "")).join("")
    expect(events.at(-1)).toMatchObject({ result: { text: textOf("TextDelta") } })
    return [textOf("ReasoningDelta"), textOf("TextDelta")]
  }

  it.each([
    [{ type: "thinking", thinking: [{ type: "text", text: "A sum." }] }],
    [{ type: "thinking", thinking: "A sum." }],
    [{ type: "reasoning", text: "A sum." }]
  ])("comes apart from the thinking in a list of parts: %j", async (thought) => {
    const pieces = [{ content: [thought] }, { content: [{ type: "text", text: "It is" }] }, { content: " four." }]

    expect(await shown(deltas(pieces, "stop"))).toEqual(["A sum.", "It is four."])
  })

  it.each(["", "It is", "It is four."])("is read once from a last whole message, after %j", async (content) => {
    const last = { choices: [{ message: { content: "It is four." }, finish_reason: "stop" }] }

    expect(await shown(raw({ chunks: [{ choices: [{ delta: { content } }] }, last] }))).toEqual(["", "It is four."])
  })
})

describe.each([
  [502, "Unavailable"],
  [429, "RateLimited"],
  [400, "InvalidRequest"]
])("an error with the code %i inside a 200 stream", (code, _tag) => {
  const error = { code, message: "Provider returned error" }

  it.each([
    ["chat", { choices: [], error }],
    ["chat", { choices: [{ delta: {}, finish_reason: "error", error }] }],
    ["chat", { object: "error", ...error }],
    ["responses", { type: "error", ...error }],
    ["responses", { type: "response.failed", response: { status: "failed", error } }],
    ["responses", completed({ status: "failed", error })]
  ] as const)(`is ${_tag} over %s: %j`, async (api, chunk) => {
    const { agent } = await setUp([raw({ chunks: [chunk] })], { api })

    expect(await Effect.runPromise(Effect.flip(Agent.run(agent, "Go")))).toMatchObject({
      reason: { reason: { _tag, detail: expect.stringContaining(error.message) } }
    })
  })
})
