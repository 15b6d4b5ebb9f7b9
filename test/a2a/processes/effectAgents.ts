import { Effect, Option, Schema, Scope, Tracer } from "effect"
import { Agent, AgentClient, AgentServer, Call, Model, Tool } from "effect-troupe"
import { type Agents, counted, type Member, type Report } from "./orders.ts"

/** The tokens of one model call. Each agent has a decimal place, so a sum shows who was counted how often. */
const prices: Record<string, number> = { a: 1, b: 10, c: 100 }

/** Follows the route, then repeats the result. */
const modelOf = (id: string, report: Report) =>
  Model.make({
    name: `model-${id}`,
    generate: ({ messages }) =>
      Effect.sync(() => {
        report("model", id)
        const usage = { inputTokens: prices[id], outputTokens: 0 }
        const last = messages.at(-1)
        const text = last?.parts.map((part) => (part.type === "text" ? part.text : "")).join("") ?? ""
        if (last?.role === "tool") return { text, usage }
        const [first = "", ...rest] = text.split(" ")
        const [name, input] = rest.length > 0 ? [`${first}_ask`, { message: rest.join(" ") }] : [first, {}]
        return { toolCalls: [{ id: "call", name, arguments: JSON.stringify(input) }], usage }
      })
  })

const actionsOf = (report: Report) => {
  const action = <E>(name: string, work: Effect.Effect<string, E>) =>
    Tool.make(name, {
      description: name,
      inputSchema: Schema.Struct({}),
      needsApproval: name === "refund",
      execute: () =>
        Effect.sync(() => report("started", name)).pipe(
          Effect.andThen(work),
          Effect.onInterrupt(() => Effect.sync(() => report("stopped", name)))
        )
    })
  const count = Effect.forEach(counted, (text) => Call.progress(text))
  return [
    action("wait", Effect.andThen(Call.progress("waiting"), Effect.never)),
    action("refund", Effect.succeed("refunded")),
    action("question", Call.ask("Which colour?")),
    action("count", Effect.as(count, "counted")),
    action(
      "inspect",
      Effect.map(Call.current, (call) => JSON.stringify(call))
    )
  ]
}

const agentOf = Effect.fnUntraced(function* ({ id, peers }: Member, report: Report) {
  const remote = yield* Effect.forEach(peers, (address) => AgentClient.connect(address))
  return Agent.make(id, { model: modelOf(id, report), tools: [...remote, ...actionsOf(report)], onFailure: "escalate" })
})

const tracerFor = (report: Report) =>
  Tracer.make({
    span(options) {
      const span = new Tracer.NativeSpan(options)
      const { name, parent, spanId, traceId } = span
      report("span", { name, traceId, spanId, parentId: Option.getOrUndefined(parent)?.spanId })
      return span
    }
  })

export const effectAgents: Agents = {
  serve: (member, report) =>
    agentOf(member, report).pipe(
      Effect.flatMap((agent) => AgentServer.make(agent, { limits: { orphanTimeout: member.orphanTimeout } })),
      Effect.map(({ address }) => address),
      Scope.provide(Scope.makeUnsafe()),
      Effect.withTracer(tracerFor(report)),
      Effect.runPromise
    ),

  run: (member, { answer, route, ...limits }, report, signal) =>
    agentOf(member, report).pipe(
      Effect.flatMap((agent) =>
        Agent.run(agent, route, {
          ...limits,
          onEvent: (event) => {
            report("event", event)
            if (event._tag === "Progress") report("progress", event.text)
          },
          onInput: answer === undefined ? undefined : (request) => (report("request", request), answer)
        })
      ),
      Effect.map(({ text, usage }) => ({ text, usage })),
      Effect.catchTag("RunError", ({ message, usage }) => Effect.succeed({ error: message, usage })),
      Effect.withTracer(tracerFor(report)),
      (program) => Effect.runPromise(program, { signal })
    )
}
