/** The agent that the chaos trials run. Every payment of every run has a name of its own, so a repeat shows in the log. */
import { appendFileSync } from "node:fs"
import { Effect, Schema } from "effect"
import { Agent, Call, Message, Model, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"

const Named = Schema.Struct({ name: Schema.String })

const { call } = TestModel

/** The calls of each turn. The models ignore results, so they never ask for a payment a second time. */
const plans: Record<string, (run: string) => Array<Array<Model.Reply>>> = {
  lead: (run) => [
    [call("pay", { name: `${run}/a` }), call("pay", { name: `${run}/b` }), call("batch", { name: `${run}/batch` })],
    [call("refund", { name: `${run}/refund` }), call("clerk_ask", { message: `${run}/clerk` })],
    [call("confirm", { name: `${run}/confirm` }), call("pay", { name: `${run}/c` })],
    // The client of a run that is to be cancelled never approves this, so that run cannot finish first.
    [call("refund", { name: `${run}/last` })]
  ],
  clerk: (task) => [[call("pay", { name: `${task}/a` }), call("refund", { name: `${task}/refund` })]]
}

const model = Model.make({
  name: "planned",
  generate: ({ agentId, messages }) =>
    Effect.sync(() => {
      const input = Message.toText(messages.find(({ role }) => role === "user")?.parts ?? [])
      const turn = plans[agentId]?.(input)[messages.filter(({ role }) => role === "assistant").length]
      return turn ? { toolCalls: turn.flatMap(({ toolCalls = [] }) => toolCalls) } : { text: `${input} is done` }
    })
})

export const services = Model.layer(model)

/** How many payments a run makes if nothing disturbs it and everything is approved. */
export const paymentsPerRun = 12

/** Each payment adds its name to `log` as it begins. The append is synchronous, so a kill cannot lose it. */
export const leadWith = (log: string) => {
  const payment = (id: string, needsApproval: boolean) =>
    Tool.make(id, {
      description: id,
      inputSchema: Named,
      needsApproval,
      execute: ({ name }) =>
        Effect.andThen(
          Effect.sync(() => appendFileSync(log, `${name}\n`)),
          Effect.delay(Effect.succeed(`paid ${name}`), "20 millis")
        )
    })
  const [pay, refund] = [payment("pay", false), payment("refund", true)]
  const bank = Agent.fromTools("bank", { tools: [pay] })
  const payInside = (name: string) => Effect.ignore(Agent.call(bank, "pay", { name }))

  // After a crash this runs again from the top, and the payments inside it must not.
  const batch = Tool.make("batch", {
    description: "Pays twice side by side, and then once more",
    inputSchema: Named,
    idempotent: true,
    execute: ({ name }) =>
      Effect.all([payInside(`${name}/a`), payInside(`${name}/b`)], { concurrency: 2 }).pipe(
        Effect.andThen(payInside(`${name}/c`)),
        Effect.as("paid all")
      )
  })

  // This runs again from the top each time that its run is woken.
  const confirm = Tool.make("confirm", {
    description: "Pays, asks, and pays again",
    inputSchema: Named,
    execute: ({ name }) =>
      payInside(`${name}/before`).pipe(Effect.andThen(Call.ask(name)), Effect.tap(payInside(`${name}/after`)))
  })

  return Agent.make("lead", { tools: [pay, refund, batch, confirm, Agent.make("clerk", { tools: [pay, refund] })] })
}
