/**
 * Builds a planned tree from real agents and tools, which keep books of their own to check the runtime against.
 */
import { Clock, Effect, Schema } from "effect"
import { Agent, Call, Message, Model, Supervision, Tool } from "effect-troupe"
import { type AgentPlan, makeDice, type ToolPlan } from "./plan.ts"

export class Books {
  working = 0
  mostWorking = 0
  /** By how long any work went on past its deadline. */
  overrun = 0
  readonly spent = { inputTokens: 0, outputTokens: 0 }
  /** A ticket names one call by its place in the tree, so work that starts from scratch uses its tickets again. */
  readonly acts: Array<{ ticket: string; tool: ToolPlan }> = []
  readonly answered = new Set<string>()
  readonly approved = new Set<string>()
  readonly histories: Array<ReadonlyArray<Message.Message>> = []
}

const nameOf = (plan: AgentPlan | ToolPlan | undefined) =>
  plan === undefined ? "missing" : plan.kind === "agent" && !plan.wrappedFor ? `${plan.id}_ask` : plan.id

const inputSchema = Schema.Struct({ message: Schema.String })

export const buildTeam = (root: AgentPlan, seed: number, books: Books, onReply: () => void) => {
  const dice = makeDice(`team ${seed}`)

  const busy = Effect.fnUntraced(function* (millis: number) {
    const { deadline = Infinity } = yield* Call.current
    yield* Effect.acquireUseRelease(
      Effect.sync(() => (books.mostWorking = Math.max(books.mostWorking, ++books.working))),
      () => Effect.sleep(millis),
      () =>
        Effect.map(Clock.currentTimeMillis, (now) => {
          books.working--
          books.overrun = Math.max(books.overrun, now - deadline)
        })
    )
  })

  const buildTool = (plan: ToolPlan) =>
    Tool.make(plan.id, {
      description: plan.id,
      inputSchema,
      idempotent: plan.idempotent,
      retry: plan.retry,
      timeout: plan.timeout,
      needsApproval: plan.needsApproval,
      execute: Effect.fnUntraced(function* ({ message: ticket }) {
        books.acts.push({ ticket, tool: plan })
        yield* Call.progress(ticket)
        if (plan.after === "ask") yield* Call.ask(ticket)
        yield* busy(plan.millis)
        if (plan.after === "fail") return yield* Effect.fail("it failed after acting")
        if (plan.after === "die") return yield* Effect.die("it died after acting")
        books.answered.add(ticket)
        return ticket
      })
    })

  const buildModel = ({ children, id, turns }: AgentPlan) =>
    Model.make({
      name: `model${id.length}`,
      idleTimeout: "10 seconds",
      generate: Effect.fnUntraced(function* ({ emit, messages, toolChoice }) {
        books.histories.push(messages)
        if (dice.chance(0.5)) yield* emit("…")
        yield* busy(dice.pick(0, dice.int(1, 200)))
        const ticket = Message.toText(messages[0]!.parts)
        const step = messages.filter(({ role }) => role === "assistant").length
        const toolCalls = (toolChoice === "none" ? [] : (turns[step] ?? [])).map((child, n) => {
          const message = `${ticket}/${step}.${n}`
          return { id: message, name: nameOf(children[child]), arguments: JSON.stringify({ message }) }
        })
        const usage = { inputTokens: dice.int(1, 50), outputTokens: dice.int(1, 10) }
        books.spent.inputTokens += usage.inputTokens
        books.spent.outputTokens += usage.outputTokens
        if (toolCalls.length === 0) books.answered.add(ticket)
        onReply()
        return { text: ticket, toolCalls, usage }
      })
    })

  const buildChild = (plan: AgentPlan | ToolPlan): Tool.Tool | Agent.Agent => {
    if (plan.kind === "tool") return buildTool(plan)
    const agent = buildAgent(plan)
    if (plan.wrappedFor === undefined) return agent
    return Tool.make(plan.id, {
      description: plan.id,
      inputSchema,
      execute: ({ message }) => Effect.map(Agent.run(agent, message, { timeout: plan.wrappedFor }), ({ text }) => text)
    })
  }

  const buildAgent = (plan: AgentPlan): Agent.ModelAgent =>
    Agent.make(plan.id, {
      model: buildModel(plan),
      tools: plan.children.map(buildChild),
      maxSteps: plan.maxSteps,
      tokenBudget: plan.tokenBudget,
      onLimit: plan.onLimit,
      onFailure:
        plan.onFailure === "restart" ? Supervision.restart({ maxRestarts: 2, within: "1 day" }) : plan.onFailure
    })

  return buildAgent(root)
}
