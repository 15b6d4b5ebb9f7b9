import { Effect, Schema } from "effect"
import { Agent, type AgentEvent, Call, type Model, ModelError, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"

type Scripts = Parameters<typeof TestModel.layer>[0]

export const toLines = (events: ReadonlyArray<unknown>) => events.map((event) => `${JSON.stringify(event)}\n`).join("")

const record = async (
  run: (options: Agent.RunOptions) => Effect.Effect<unknown, unknown, Model.Model>,
  scripts: Scripts,
  personTakes = 0
) => {
  const events: Array<AgentEvent> = []
  await run({
    onEvent: (event) => void events.push(event),
    onInput: () => Effect.delay(Effect.succeed(true), personTakes)
  }).pipe(Effect.provide(TestModel.layer(scripts)), Effect.runPromise)
  return events
}

/** Three levels, parallel calls, a retry, a failure and an approval. It takes about 250 times `pace` milliseconds. */
export const incident = (pace = 0.2) => {
  const tool = (id: string, takes: number, result: Effect.Effect<string, Error>, needsApproval = false) =>
    Tool.make(id, {
      description: id,
      inputSchema: Schema.Struct({ service: Schema.String }),
      needsApproval,
      execute: ({ service }) =>
        Effect.andThen(Call.progress(`Connected to ${service}`), Effect.delay(result, takes * pace))
    })
  const says = (takes: number, inputTokens: number, said: string | Array<Model.Reply>) =>
    Effect.succeed({
      ...(typeof said === "string" ? { text: said } : { toolCalls: said.flatMap(({ toolCalls = [] }) => toolCalls) }),
      usage: { inputTokens, outputTokens: takes * 3 }
    }).pipe(Effect.delay(takes * pace))
  const call = (id: string) => TestModel.call(id, { service: "checkout" })
  const ask = (id: string, message: string) => TestModel.call(`${id}_ask`, { message })

  const search = tool("search_logs", 30, Effect.succeed("412 pool timeouts since 09:14"))
  const metrics = tool("read_metrics", 45, Effect.fail(new Error("the metrics store answered 503")))
  const rollBack = tool("roll_back", 20, Effect.succeed("checkout is at v41"), true)
  const logs = Agent.make("logs", { tools: [search] })
  const analyst = Agent.make("analyst", { tools: [logs, metrics] })
  const operator = Agent.make("operator", { tools: [rollBack] })
  const scripts = {
    lead: [
      says(15, 410, [ask("analyst", "Why is checkout slow?")]),
      says(12, 530, [ask("operator", "Roll checkout back.")]),
      says(14, 620, "v42 shrank the pool. Checkout is back on v41.")
    ],
    analyst: [
      says(12, 350, [ask("logs", "Any errors in checkout?"), call("read_metrics")]),
      ModelError.of("RateLimited", { retryAfter: 15 * pace }),
      says(16, 480, "The connection pool is too small since v42.")
    ],
    logs: [says(10, 220, [call("search_logs")]), says(12, 300, "Pool timeouts began with v42.")],
    operator: [says(10, 240, [call("roll_back")]), says(8, 290, "Rolled back.")]
  }
  const lead = Agent.make("lead", { tools: [analyst, operator] })
  return record((options) => Agent.run(lead, "Checkout is slow. Mend it.", options), scripts, 40 * pace)
}

/** One step of `calls` calls, with `text` wherever a person, a model or a tool can put it. The last call fails. */
export const echoes = (text: string, calls: number) => {
  const echo = Tool.make("echo", {
    description: "Echoes",
    inputSchema: Schema.Struct({ text: Schema.String, n: Schema.Number }),
    execute: ({ text, n }) =>
      Effect.andThen(Call.progress(text), n === calls ? Effect.fail(new Error(text)) : Effect.succeed(text))
  })
  const step = Array.from({ length: calls }, (_, index) => TestModel.call("echo", { text, n: index + 1 }))
  return record((options) => Agent.run(Agent.make("lead", { tools: [echo] }), text, options), { lead: [step, text] })
}
