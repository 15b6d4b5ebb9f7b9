import { describe, expect, it } from "@effect/vitest"
import { Effect, Schema, Stream } from "effect"
import { Agent, Tool } from "effect-troupe"
import { AnthropicModel } from "effect-troupe/anthropic"
import { results } from "../../agent/kit.ts"
import { objectsOf } from "../../stand-ins/json.ts"
import { call, claude, recorder, streamOf } from "./kit.ts"

describe("a request", () => {
  it.live("streams reasoning and text, and counts cached tokens as input", () =>
    Effect.gen(function* () {
      const usage = { input: 100, cached: 60, cacheWrite: 30, output: 20, reasoning: 8 }
      const { model } = yield* claude([{ reasoning: "Let me think it over", text: "The answer is four", usage }])
      const events = yield* Stream.runCollect(Agent.stream(Agent.make("a", { model }), "Go"))
      const deltas = (tag: string) =>
        events.flatMap((event) => (event._tag === tag && "text" in event ? [event.text] : []))
      expect(deltas("ReasoningDelta").join("")).toBe("Let me think it over")
      expect(deltas("TextDelta").join("")).toBe("The answer is four")
      expect(deltas("TextDelta").length).toBeGreaterThan(1)
      const tokens = {
        inputTokens: 100,
        cacheReadTokens: 60,
        cacheWriteTokens: 30,
        outputTokens: 20,
        reasoningTokens: 8
      }
      expect(events.at(-1)).toMatchObject({ result: { usage: { ...tokens, byModel: { "claude-opus-5-5": tokens } } } })
    })
  )

  it.live("keeps the counts that the closing event leaves out", () =>
    Effect.gen(function* () {
      const { model } = yield* claude([streamOf([{ type: "text", text: "Hi" }], { stop_reason: "end_turn" })])
      const result = yield* Agent.run(Agent.make("a", { model }), "Go")
      expect(result).toMatchObject({ text: "Hi", usage: { inputTokens: 10, outputTokens: 5 } })
    })
  )

  it.live("carries params, and nothing empty", () =>
    Effect.gen(function* () {
      const params = { thinking: { type: "adaptive" }, tool_choice: { type: "auto" } } as const
      const { api, model } = yield* claude([{ text: "Hi" }], { cache: false, maxTokens: 50_000, params })
      yield* Agent.run(Agent.make("a", { model, instructions: " " }), "Go")
      expect(api.requests[0]?.body).toEqual({
        model: "claude-opus-5-5",
        max_tokens: 50_000,
        stream: true,
        thinking: { type: "adaptive" },
        messages: [{ role: "user", content: [{ type: "text", text: "Go" }] }]
      })
    })
  )

  it.live("marks the tools, the instructions and the last two ends of the history for the cache", () =>
    Effect.gen(function* () {
      const { api, model, sent } = yield* claude([call("look"), call("look"), { text: "done" }])
      const tools = [recorder().tool, recorder("other").tool]
      yield* Agent.run(Agent.make("a", { model, instructions: "Be brief", tools }), "Go")
      const marks = (blocks: unknown) => objectsOf(blocks).map((block) => "cache_control" in block)
      const { body } = yield* Effect.promise(() => api.received(2))
      expect([marks(body.tools), marks(body.system)]).toEqual([[false, true], [true]])
      expect(sent(2).flatMap(marks)).toEqual([false, false, true, false, true])
    })
  )

  it.live("keeps the tools, and so the thinking, for a last call that may use none", () =>
    Effect.gen(function* () {
      const { api, model, sent } = yield* claude([{ reasoning: "Hm", ...call("look") }, { text: "done" }])
      yield* Agent.run(Agent.make("a", { model, tools: [recorder().tool], maxSteps: 1, onLimit: "answer" }), "Go")
      expect(api.requests[1]?.body).toMatchObject({ tool_choice: { type: "none" }, tools: api.requests[0]?.body.tools })
      expect(sent(1)[1]?.[0]?.type).toBe("thinking")
    })
  )

  it.live("reads a tool's definition once for a whole run", () =>
    Effect.gen(function* () {
      const { model } = yield* claude(() => ({ text: "done" }))
      let reads = 0
      const tools = [
        {
          name: "look",
          inputSchema: {},
          get description() {
            return `Read ${++reads}`
          }
        }
      ]
      const ask = model.generate({
        agentId: "a",
        instructions: "",
        messages: [],
        tools,
        toolChoice: "auto",
        outputSchema: undefined,
        emit: () => Effect.void
      })
      yield* Effect.all([ask, ask, ask])
      expect(reads).toBe(1)
    })
  )

  it("refuses bad options at once", () => {
    expect(() => AnthropicModel.make({ model: "" })).toThrow("model id")
    expect(() => AnthropicModel.make({ model: "m", maxTokens: 0 })).toThrow("maxTokens")
  })
})

describe("an outputSchema", () => {
  it.live("is the output format, beside the user's own output_config", () =>
    Effect.gen(function* () {
      const { api, model } = yield* claude([{ text: '{"input":[1,2]}' }], {
        params: { output_config: { effort: "low" } }
      })
      const result = yield* Agent.run(Agent.make("a", { model, outputSchema: Schema.Array(Schema.Finite) }), "Go")
      expect(result.output).toEqual([1, 2])
      expect(api.requests[0]?.body.output_config).toMatchObject({
        effort: "low",
        format: { type: "json_schema", schema: { type: "object", additionalProperties: false } }
      })
      expect(api.requests[0]?.body).not.toHaveProperty("system")
    })
  )

  const optionals = (count: number) => ({
    type: "object",
    properties: Object.fromEntries(Array.from({ length: count }, (_, index) => [`k${index}`, { type: "string" }]))
  })

  it.live.each([
    {
      why: "is recursive",
      tools: [],
      outputSchema: { type: "object", properties: { k0: { type: "string" }, next: { $ref: "#" } } }
    },
    {
      why: "would pass the budget that it shares with strict tools",
      tools: [recorder("look", optionals(20)).tool],
      outputSchema: optionals(5)
    }
  ])("goes in the system text when it $why", ({ outputSchema, tools }) =>
    Effect.gen(function* () {
      const { api, model } = yield* claude([{ text: '{"k0":"x"}' }], { strict: true })
      const result = yield* Agent.run(Agent.make("a", { model, instructions: "Be brief", outputSchema, tools }), "Go")
      expect(result.output).toEqual({ k0: "x" })
      const { body } = yield* Effect.promise(() => api.received())
      expect(body).not.toHaveProperty("output_config")
      expect(body.system).toMatchObject([{ text: "Be brief" }, { text: expect.stringContaining('"k0"') }])
      expect(objectsOf(body.tools).map(({ strict }) => strict)).toEqual(tools.map(() => true))
    })
  )
})

describe("a stop reason", () => {
  it.live.each(["max_tokens", "model_context_window_exceeded", "stop_sequence", "invented_later"])(
    "%s runs no call, and the model is told that it was cut",
    (stop) =>
      Effect.gen(function* () {
        const { inputs, tool } = recorder()
        const calls = [
          { name: "look", arguments: { a: 1 } },
          { name: "look", arguments: '{"a":1,"b":"unfin' }
        ]
        const { model } = yield* claude([{ calls, stop }, { text: "done" }])
        const { messages } = yield* Agent.run(Agent.make("a", { model, tools: [tool] }), "Go")
        expect(inputs).toEqual([])
        expect(results(messages)).toEqual([expect.stringContaining("cut off"), expect.stringContaining("cut off")])
      })
  )

  it.live.each([
    ["max_tokens", "length"],
    ["model_context_window_exceeded", "length"],
    ["stop_sequence", "done"]
  ] as const)("%s ends a text as %s", ([stop, stopReason]) =>
    Effect.gen(function* () {
      const { model } = yield* claude([{ text: "So far", stop }])
      expect(yield* Agent.run(Agent.make("a", { model }), "Go")).toMatchObject({ text: "So far", stopReason })
    })
  )

  it.live("refusal ends the run with the API's explanation, and runs no call", () =>
    Effect.gen(function* () {
      const { inputs, tool } = recorder()
      const stop = { stop_reason: "refusal", stop_details: { explanation: "Not this" } }
      const { model } = yield* claude([streamOf([{ type: "tool_use", id: "t", name: "look", input: {} }], stop)])
      const result = yield* Agent.run(Agent.make("a", { model, tools: [tool] }), "Go")
      expect([result.stopReason, result.text, inputs]).toEqual(["refusal", "Not this", []])
    })
  )

  it.live.each([true, false])("pause_turn is sent back to go on, and is one step (cache: %s)", (cache) =>
    Effect.gen(function* () {
      const usage = { input: 10, output: 2 }
      const { model, sent } = yield* claude(
        [
          { reasoning: "One", text: "First.", stop: "pause_turn", usage },
          { reasoning: "Two", text: " Second.", ...call("look"), usage },
          { text: "done", usage }
        ],
        { cache }
      )
      const result = yield* Agent.run(Agent.make("a", { model, tools: [recorder().tool] }), "Go")
      expect(result.messages[1]?.parts).toEqual([{ type: "text", text: "First. Second." }])
      expect(result.usage).toMatchObject({ inputTokens: 30, outputTokens: 6 })
      expect(
        sent(2)
          .flat()
          .flatMap(({ thinking }) => thinking ?? [])
      ).toEqual(["One", "Two"])
    })
  )
})

describe("a tool", () => {
  const string = { type: "string" }
  const object = (properties: object) => ({ type: "object", properties })

  it.live.each([
    {
      what: "a root union",
      schema: {
        anyOf: [
          { ...object({ a: string }), required: ["a"] },
          { ...object({ b: string }), required: ["b"] }
        ]
      },
      input: { b: "x" }
    },
    {
      what: "a tuple",
      schema: object({ at: { type: "array", items: [string, { type: "number" }] } }),
      input: { at: ["x", 1] }
    },
    { what: "an array with no items", schema: object({ rows: { type: "array" } }), input: { rows: [[1]] } },
    { what: "a lookahead", schema: object({ a: { ...string, pattern: "^(?!_)\\w+$" } }), input: { a: "x" } },
    { what: "no parameters", schema: {}, input: {} }
  ])("with $what is accepted and called, strict or not", ({ input, schema }) =>
    Effect.gen(function* () {
      const { inputs, tool } = recorder("look", schema)
      for (const strict of [false, true]) {
        const { model } = yield* claude([call("look", input), { text: "done" }], { strict })
        yield* Agent.run(Agent.make("a", { model, tools: [tool] }), "Go")
      }
      expect(inputs).toEqual([input, input])
    })
  )

  it.live("with bracketed keys gets them back from their aliases", () =>
    Effect.gen(function* () {
      const { inputs, tool } = recorder("look", object({ "filter[id]": string }))
      const { model } = yield* claude(({ results, tools }) => {
        const [alias = ""] = Object.keys(Object(tools[0]?.schema.properties))
        return results.length > 0 ? { text: "done" } : call("look", { [alias]: "7" })
      })
      yield* Agent.run(Agent.make("a", { model, tools: [tool] }), "Go")
      expect(inputs).toEqual([{ "filter[id]": "7" }])
    })
  )

  it.live("has its arguments decoded once", () =>
    Effect.gen(function* () {
      const inputSchema = Schema.Struct({ n: Schema.FiniteFromString })
      const double = Tool.make("double", {
        description: "Doubles",
        inputSchema,
        execute: ({ n }) => Effect.succeed(`${n + n}`)
      })
      const { model } = yield* claude([call("double", { n: "21" }), { text: "done" }])
      expect(results((yield* Agent.run(Agent.make("a", { model, tools: [double] }), "Go")).messages)).toEqual(["42"])
    })
  )

  it.live.each([
    { what: "broken JSON", reply: call("look", '{"path":'), says: /JSON/ },
    { what: "a list", reply: call("look", "[1]"), says: /object/ },
    { what: "a wrong type", reply: call("look", { path: 1 }), says: /path.*string/ },
    { what: "an invented name", reply: call("no such.tool"), says: /look/ }
  ])("called with $what gives the model an error, and the run goes on", ({ reply, says }) =>
    Effect.gen(function* () {
      const { inputs, tool } = recorder("look", object({ path: string }))
      const { model } = yield* claude(({ results: [result] }) =>
        result ? { text: `${result.isError} ${result.text}` } : reply
      )
      const { text } = yield* Agent.run(Agent.make("a", { model, tools: [tool] }), "Go")
      expect(text).toMatch(/^true /)
      expect(text).toMatch(says)
      expect(inputs).toEqual([])
    })
  )
})
