import { readFileSync } from "node:fs"
import { Effect, Fiber, Schema } from "effect"
import { TestClock } from "effect/testing"
import { Agent, type AgentEvent, Call, Model, ModelError, Supervision, Tool } from "effect-troupe"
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

/** Three runs that 0.1.0 wrote: one that was suspended and resumed, one that failed, and one that answered. */
export const released = readFileSync(new URL("../fixtures/formats/events-0.1.0.jsonl", import.meta.url), "utf8")

/** The events of a run that may fail, by a clock of its own, so that every time is exact. */
const timed = async (
  run: (options: Pick<Agent.RunOptions, "onEvent">) => Effect.Effect<unknown, unknown, Model.Model>,
  scripts: Scripts
) => {
  const events: Array<AgentEvent> = []
  await Effect.forkChild(Effect.exit(run({ onEvent: (event) => void events.push(event) }))).pipe(
    Effect.tap(() => TestClock.adjust("1 hour")),
    Effect.flatMap(Fiber.join),
    Effect.provide([TestModel.layer(scripts), TestClock.layer()]),
    Effect.runPromise
  )
  return events
}

/** Each reply takes 50 ms and 110 tokens, which cost 0.012. */
const model = Model.make({ name: "m", price: { input: 100, output: 200 }, generate: () => Effect.never })
const reply = (said: string | Model.Reply) =>
  Effect.succeed({
    ...(typeof said === "string" ? { text: said } : said),
    usage: { inputTokens: 100, outputTokens: 10 }
  }).pipe(Effect.delay(50))

const tool = (id: string, execute: () => Effect.Effect<unknown, unknown, Model.Model>, needsApproval = false) =>
  Tool.make(id, { description: id, inputSchema: Schema.Struct({}), needsApproval, execute })
const work = () => Effect.delay(Effect.succeed("worked"), 100)
const worker = Agent.make("lead", { model, tools: [tool("work", work), tool("pay", work, true)] })
const works = reply({ ...TestModel.call("work"), text: "On it." })

/** The model calls a tool, and then refuses to go on, unless one of the `limits` ends the run first. */
export const failing = (limits: Pick<Agent.RunOptions, "timeout" | "tokenBudget" | "costBudget"> = {}) =>
  timed((options) => Agent.run(worker, "Go", { ...options, ...limits }), {
    lead: [works, ModelError.of("Failed", { detail: "<b>no such model</b>" })]
  })

/** Seven calls of 100 ms, one at a time. The last is approved after 200 ms. */
export const queued = () => {
  const toolCalls = [...Array<string>(6).fill("work"), "pay"].flatMap((id) => TestModel.call(id).toolCalls ?? [])
  const onInput = () => Effect.delay(Effect.succeed(true), 200)
  return timed((options) => Agent.run(worker, "Go", { ...options, onInput, concurrency: 1 }), {
    lead: [reply({ toolCalls }), reply("Done.")]
  })
}

export const resumed = () =>
  timed(
    Effect.fnUntraced(function* (options) {
      const error = yield* Effect.flip(Agent.run(worker, "Go", { ...options, onInput: "suspend" }))
      if (error.reason._tag !== "Suspended") return yield* error
      const { pending, state } = error.reason
      yield* Effect.sleep(500)
      return yield* Agent.resume(worker, state, Object.fromEntries(pending.map(({ id }) => [id, true])), options)
    }),
    { lead: [reply(TestModel.call("pay")), reply("Paid.")] }
  )

/** A handoff, an overflow, a summary that is retried, and an answer that the schema refuses: five replies in all. */
export const lasting = () => {
  const billing = Agent.make("billing", { model, tools: [tool("work", work)] })
  const outputSchema = Schema.Struct({ refund: Schema.Number })
  const triage = Agent.make("triage", { model, handoffs: [billing], outputSchema, compaction: { keep: 0 } })
  return timed((options) => Agent.run(triage, "I paid twice.", options), {
    triage: [reply(TestModel.call("transfer_to_billing"))],
    billing: [
      works,
      ModelError.of("ContextOverflow"),
      ModelError.of("RateLimited", { retryAfter: 20 }),
      reply("Paid twice."),
      reply("Nine euros"),
      reply('{"refund":9}')
    ]
  })
}

/** The lead and the agent that its tool runs each have a guard, which asks another agent. */
export const guarded = () => {
  const checkInput = () => Effect.asVoid(Agent.run(Agent.make("screen", { model }), "Is this safe?"))
  const inner = Agent.make("inner", { model, checkInput })
  const nest = tool("nest", () => Effect.map(Agent.run(inner, "Go on"), ({ text }) => text))
  return timed((options) => Agent.run(Agent.make("lead", { model, checkInput, tools: [nest] }), "Go", options), {
    screen: [reply("Safe.")],
    inner: [reply("Inside.")],
    lead: [reply(TestModel.call("nest")), reply("Done.")]
  })
}

/** A sub-agent fails, and answers once it has been restarted. */
export const restarted = () => {
  const tools = [Agent.make("helper", { model })]
  const lead = Agent.make("lead", { model, tools, onFailure: Supervision.restart() })
  return timed((options) => Agent.run(lead, "Go", options), {
    lead: [reply(TestModel.call("helper_ask", { message: "Help" })), reply("Done.")],
    helper: [ModelError.of("Overloaded", { retryAfter: "5 minutes" }), reply("Helped.")]
  })
}
