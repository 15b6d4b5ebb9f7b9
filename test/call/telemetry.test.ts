import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Metric, Schema, Tracer } from "effect"
import { TestClock } from "effect/testing"
import { Agent, Call, Model, ModelError, Tool } from "effect-troupe"
import { AnthropicModel } from "effect-troupe/anthropic"
import { OpenAiModel } from "effect-troupe/openai"

/** Runs an Effect to its end, and gives its spans in the order of their start and its metrics. */
const observe = <A, E>(effect: Effect.Effect<A, E>) => {
  const spans: Array<Tracer.NativeSpan> = []
  const tracer = Tracer.make({ span: (options) => spans[spans.push(new Tracer.NativeSpan(options)) - 1]! })
  return Effect.exit(effect).pipe(
    Effect.andThen(Metric.snapshot),
    Effect.map((metrics) => ({ metrics, spans: spans.map(({ attributes }) => Object.fromEntries(attributes)) })),
    Effect.withTracer(tracer),
    Effect.provideService(Metric.MetricRegistry, new Map())
  )
}

const add = Tool.make("add", {
  description: "Adds one",
  inputSchema: Schema.Struct({ to: Schema.Number }),
  execute: ({ to }) => Effect.succeed(to + 1)
})
const usage = { inputTokens: 50, outputTokens: 9, cacheReadTokens: 30, cacheWriteTokens: 10, reasoningTokens: 4 }
const toolCalls = [{ id: "c1", name: "add", arguments: '{"to":1}' }]
const model = Model.make({
  name: "small",
  provider: "acme",
  generate: ({ messages }) => Effect.succeed(messages.length === 1 ? { toolCalls, usage } : { text: "two" })
})
const lead = Agent.make("lead", { name: "The Lead", version: "2.0.0", instructions: "Count", model, tools: [add] })
const chat = {
  "gen_ai.operation.name": "chat",
  "gen_ai.provider.name": "acme",
  "gen_ai.request.model": "small",
  "gen_ai.agent.id": "lead"
}

it.effect("spans have the conventions' attributes, with no content and no usage that was not reported", () =>
  Effect.gen(function* () {
    const { spans } = yield* observe(Agent.run(lead, "one"))
    expect(spans).toEqual([
      {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.provider.name": "effect-troupe",
        "gen_ai.agent.id": "lead",
        "gen_ai.agent.name": "The Lead",
        "gen_ai.agent.description": "lead",
        "gen_ai.agent.version": "2.0.0",
        "troupe.skill": "ask",
        "troupe.run.id": expect.any(String)
      },
      {
        ...chat,
        "gen_ai.response.finish_reasons": ["tool_call"],
        "gen_ai.usage.input_tokens": 50,
        "gen_ai.usage.output_tokens": 9,
        "gen_ai.usage.cache_read.input_tokens": 30,
        "gen_ai.usage.cache_creation.input_tokens": 10,
        "gen_ai.usage.reasoning.output_tokens": 4
      },
      {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "add",
        "gen_ai.tool.type": "function",
        "gen_ai.tool.description": "Adds one"
      },
      { ...chat, "gen_ai.response.finish_reasons": ["stop"] }
    ])
  })
)

it.effect("recordContent adds instructions, messages, arguments and results", () =>
  Effect.gen(function* () {
    const { spans } = yield* observe(Effect.provide(Agent.run(lead, "one"), Call.recordContent))
    const read = (key: string) => JSON.parse(String(spans[3]?.[key]))
    expect(spans[2]).toMatchObject({ "gen_ai.tool.call.arguments": '{"to":1}', "gen_ai.tool.call.result": "2" })
    expect(read("gen_ai.system_instructions")).toEqual([{ type: "text", content: "Count" }])
    expect(read("gen_ai.input.messages")).toEqual([
      { role: "user", parts: [{ type: "text", content: "one" }] },
      { role: "assistant", parts: [{ type: "tool_call", id: "c1", name: "add", arguments: { to: 1 } }] },
      { role: "tool", parts: [{ type: "tool_call_response", id: "c1", response: "2" }] }
    ])
    expect(read("gen_ai.output.messages")).toEqual([
      { role: "assistant", parts: [{ type: "text", content: "two" }], finish_reason: "stop" }
    ])
  })
)

it.effect("recording an input that is not JSON does not fail the call", () =>
  Effect.gen(function* () {
    const inputSchema = { jsonSchema: { type: "object" }, parse: (input: unknown) => input }
    const take = Tool.make("take", { description: "Takes", inputSchema, execute: () => Effect.succeed("taken") })
    const call = Agent.call(Agent.fromTools("box", { description: "A box", tools: [take] }), "take", { big: 7n })
    const { spans } = yield* observe(Effect.provide(call, Call.recordContent))
    expect(spans[0]?.["gen_ai.input.messages"]).toContain("7n")
    expect(spans[0]?.["gen_ai.output.messages"]).toContain("taken")
  })
)

it.effect("each attempt at a model is timed under its own error type", () =>
  Effect.gen(function* () {
    const generate = () => Effect.delay(Effect.fail(ModelError.of("Overloaded", { detail: "busy" })), "2 seconds")
    const busy = Model.make({ name: "busy", maxRetries: 0, generate })
    const stuck = Model.make({ name: "stuck", generate: () => Effect.never })
    const run = Agent.run(Agent.make("lead", { model: Model.fallback([busy, stuck]) }), "go", { timeout: "5 seconds" })
    const fiber = yield* Effect.forkChild(observe(run))
    yield* TestClock.adjust("5 seconds")
    const { metrics, spans } = yield* Fiber.join(fiber)

    expect(spans.map((span) => span["error.type"])).toEqual(["Interrupted", "Overloaded", "Interrupted"])
    expect(metrics).toMatchObject([
      { attributes: { "gen_ai.request.model": "busy", "error.type": "Overloaded" }, state: { count: 1, sum: 2 } },
      { attributes: { "gen_ai.request.model": "stuck", "error.type": "Interrupted" }, state: { count: 1, sum: 3 } }
    ])
  })
)

it.effect("a failed run's span names the run's own reason", () =>
  Effect.gen(function* () {
    const run = Agent.run(Agent.make("lead", { model, tools: [add] }), "one", { tokenBudget: 1 })
    expect((yield* observe(run)).spans[0]?.["error.type"]).toBe("BudgetSpent")
  })
)

it.effect("metrics are kept with tracing off", () =>
  Effect.gen(function* () {
    const { metrics, spans } = yield* observe(Effect.withTracerEnabled(Agent.run(lead, "one"), false))
    expect(spans).toEqual([])
    expect(metrics).toMatchObject([{ state: { count: 2 } }, { state: { sum: 50 } }, { state: { sum: 9 } }])
  })
)

it("the adapters name their provider", () => {
  expect(OpenAiModel.make({ model: "m" }).provider).toBe("openai")
  expect(AnthropicModel.make({ model: "m" }).provider).toBe("anthropic")
})

// Last, since it uses up the process's series.
it.effect("endless model names make a bounded number of series, and every call still counts", () =>
  Effect.gen(function* () {
    const runs = Array.from({ length: 300 }, (_, index) => {
      const named = Model.make({ name: `tuned-${index}`, generate: () => Effect.succeed({ text: "done" }) })
      return Agent.run(Agent.make("lead", { model: named }), "go")
    })
    const { metrics } = yield* observe(Effect.all(runs))
    expect(metrics.length).toBeLessThanOrEqual(257)
    expect(metrics.reduce((sum, metric) => sum + (metric.type === "Histogram" ? metric.state.count : 0), 0)).toBe(300)
  })
)
