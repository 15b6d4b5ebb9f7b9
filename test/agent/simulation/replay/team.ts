/**
 * Builds a planned team from real agents and tools, which write what they do in a ledger.
 */
import { Effect, Layer, Result, Schedule, Schema } from "effect"
import { Agent, AgentClient, AgentServer, Call, Conversation, Executor } from "effect-troupe"
import { Supervision, Tool, Toolbox, ToolError } from "effect-troupe"
import { type Dice, makeDice } from "../plan.ts"
import { type Input, inputFor, inputSchemaOf, pause } from "./delays.ts"
import { hooksOf } from "./hooks.ts"
import { type Ledger, secret, uncutEnd } from "./ledger.ts"
import { buildModel, buildSummariser, partnerOf } from "./model.ts"
import type { AgentPlan, Move, Plan, Scenario, ScriptPlan, ToolPlan } from "./plan.ts"
import { AgentTicket, note, type Process } from "./process.ts"
import { timesIn } from "./steering.ts"
import { rootTicket, ticketIn } from "./tickets.ts"

const maxResultSize = 1000

export const answerTo = (question: string) => `the answer to ${question}`

const gatesOf = ({ repriced }: Process, plan: ToolPlan | ScriptPlan) => ({
  description: plan.id,
  inputSchema: inputSchemaOf(plan.schemaDelay),
  idempotent: plan.idempotent,
  needsApproval: plan.approval !== undefined,
  ...((plan.resolves || repriced !== undefined) && {
    resolve: ({ amount, message }: Input) => ({
      message,
      amount: amount * (plan.resolves ? 100 : 1) + (message === repriced ? 1 : 0)
    })
  })
})

const endings = { plain: "", secret: ` the password is ${secret}`, large: "x".repeat(2 * maxResultSize) + uncutEnd }

/** Calls another tool named `id`, which fails with an error that is safe to retry, as a busy remote agent's is. */
const callNamesake = Effect.fnUntraced(function* (id: string, ticket: string) {
  const busy = Schema.decodeSync(ToolError)({ _tag: "ToolError", tool: id, reason: { _tag: "Busy", detail: ticket } })
  const namesake = Tool.make(id, {
    description: "Is busy",
    inputSchema: inputSchemaOf(undefined),
    idempotent: true,
    execute: () => Effect.fail(busy)
  })
  const toolbox = yield* Effect.orDie(Toolbox.make([namesake]))
  return yield* toolbox.call(id, inputFor(`${ticket}/0.0`))
})

const buildTool = (process: Process, plan: ToolPlan) =>
  Tool.make(plan.id, {
    ...gatesOf(process, plan),
    final: plan.isFinal,
    ...(plan.hasNamesake && { retry: Schedule.recurs(2) }),
    execute: Effect.fnUntraced(function* (input: Input) {
      const [{ ledger }, ticket] = [process, input.message]
      const tryNumber = ledger.tryOf(ticket)
      yield* note(process, () => {
        if (plan.approval !== undefined) ledger.checkApproved(input)
        if (plan.idempotent) ledger.repeatable(ticket, tryNumber, plan)
        else ledger.unsafe(ticket)
      })
      yield* Call.progress(`${ticket} is in try ${tryNumber}`)
      yield* pause(plan.delay)
      yield* note(process, () => ledger.onMoment())
      if (plan.hasNamesake) return yield* callNamesake(plan.id, ticket)
      if (tryNumber < plan.failures) return yield* Effect.fail(`${ticket} failed after acting`)
      return `done ${ticket};${endings[plan.result]}`
    })
  })

const shuffled = <A>({ int }: Dice, items: ReadonlyArray<A>) =>
  items
    .map((item) => ({ item, rank: int(0, 1000) }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ item }) => item)

type Caller = (input: Input) => Effect.Effect<string, { readonly message: string }>

/** Runs an agent with a message in its inbox. A script that runs again sends that again. */
const runSteered = Effect.fnUntraced(function* (process: Process, agent: Agent.ModelAgent<unknown>, input: Input) {
  const [conversation, message] = [Conversation.make(), "A word from the script."]
  Conversation.send(conversation, message)
  const { messages, text } = yield* Agent.run(agent, input, { conversation })
  const times = timesIn(messages, message)
  process.ledger.check("steeredOnce", times === 1, () => `${input.message} has its message ${times} times`)
  process.ledger.reach(input.message, { "Conversation.send": true })
  return text
})

/** Gives the way in which a script calls each of its targets, in one run of its code. */
const callersOf = (process: Process, script: ScriptPlan, tools: ReadonlyArray<Tool.Tool>) => {
  const skills = script.callsThrough === "skill" ? Agent.fromTools(`${script.id}kit`, { tools }) : undefined
  const callTool: Effect.Effect<(name: string) => Caller> = skills
    ? Effect.succeed((name) => (input) => Agent.call(skills, name, input))
    : Effect.map(Effect.orDie(Toolbox.make(tools)), (toolbox) => (name) => (input) => toolbox.call(name, input))

  return Effect.map(callTool, (named) => (target: Plan | "stamp"): Caller => {
    if (target === "stamp") return named("stamp")
    if (target.kind !== "agent") return named(target.id)
    if (target.isRemote) return (input) => Agent.call(process.remotes.get(target.id)!, "ask", input)
    const agent = buildAgent(process, target, script.rewords ? `Edition ${process.dice.int(0, 1e6)}` : "")
    if (script.steers) return (input) => runSteered(process, agent, input)
    return (input) => Effect.map(Agent.run(agent, input), ({ text }) => text)
  })
}

const buildScript = (process: Process, plan: ScriptPlan): Tool.Tool => {
  const { dice, ledger } = process
  const stamp = Tool.make("stamp", {
    description: "Gives the next number",
    inputSchema: inputSchemaOf(undefined),
    execute: ({ message }: Input) => note(process, () => `stamp ${ledger.stamp(message)}`)
  })
  const tools = plan.stages.flat().flatMap(({ target }) => {
    if (typeof target === "string" || target.kind === "agent") return []
    return [target.kind === "tool" ? buildTool(process, target) : buildScript(process, target)]
  })
  const callers = callersOf(process, plan, [stamp, ...tools])

  const ask = Effect.fnUntraced(function* (ticket: string, dawdles: boolean) {
    // Until a late question comes, a new one beside it looks like that question reworded. The manual says to name it.
    const answer = yield* Call.ask(ticket, { id: dawdles ? ticket : undefined })
    yield* note(process, () =>
      ledger.check("ownAnswer", answer === answerTo(ticket), () => `${ticket} got "${answer}"`)
    )
  })

  /** Makes one move, and gives the stamp if it is one. The script goes on whatever becomes of a call. */
  const make = Effect.fnUntraced(function* (
    callerFor: Effect.Success<typeof callers>,
    { dawdles, target }: Move,
    ticket: string,
    stampTicket: string
  ) {
    if (dawdles) {
      ledger.dawdled.add(ticket)
      // One attempt may get to a question in time, and the next stop short of it.
      yield* pause({ unit: "turns", count: dice.pick(0, dice.int(1, 30)) })
    }
    if (target === "question") return yield* Effect.as(ask(ticket, dawdles), [])
    if (target === "stamp") {
      const stamps = ledger.stamps.get(stampTicket) ?? { places: new Set<string>(), made: 0 }
      yield* note(process, () => (ledger.stamps.set(stampTicket, stamps), stamps.places.add(ticket)))
      return [yield* Effect.catch(callerFor(target)(inputFor(stampTicket)), ({ message }) => Effect.succeed(message))]
    }
    yield* note(process, () => ledger.calls.set(ticket, target))
    const result = yield* Effect.result(callerFor(target)(inputFor(ticket)))
    const text = Result.getOrElse(result, ({ message }) => message)
    yield* note(process, () => ledger.read(ticket, text, Result.isFailure(result)))
    return []
  })

  return Tool.make(plan.id, {
    ...gatesOf(process, plan),
    execute: Effect.fnUntraced(function* (input: Input) {
      const ticket = input.message
      const tryNumber = ledger.tryOf(ticket)
      yield* note(process, () => {
        if (plan.approval !== undefined) ledger.checkApproved(input)
        ledger.unfinished(ticket)
      })
      const callerFor = yield* callers
      for (const [index, stage] of plan.stages.entries()) {
        // A restart makes its calls anew, so they get tickets of their own. Only the stamps stay equal.
        const step = `${ticket}/${tryNumber * plan.stages.length + index}`
        const moves = stage.flatMap((move, n) => {
          const made = make(callerFor, move, `${step}.${n}`, `${ticket}/stamp`)
          return move.isDoubled ? [made, made] : [made]
        })
        yield* Call.progress(`${step} begins`)
        const stamps = yield* Effect.all(plan.shuffles ? shuffled(dice, moves) : moves, { concurrency: "unbounded" })
        // Equal calls may change places, but together they must get the same results.
        const all = `${step}.stamps`
        yield* note(process, () => ledger.read(all, `done ${all};${stamps.flat().sort().join()}`, false))
      }
      yield* note(process, () => ledger.repeatable(ticket, tryNumber, plan))
      return tryNumber < plan.failures ? yield* Effect.fail(`${ticket} failed at its end`) : `done ${ticket};`
    })
  })
}

const buildChild = (process: Process, plan: Plan): Tool.Tool | Agent.Agent => {
  if (plan.kind === "agent") return plan.isRemote ? process.remotes.get(plan.id)! : buildAgent(process, plan)
  return plan.kind === "tool" ? buildTool(process, plan) : buildScript(process, plan)
}

export const buildAgent = (process: Process, plan: AgentPlan, instructions = ""): Agent.ModelAgent<unknown> => {
  const { compaction, costBudget, handoffs, onLimit } = plan.habits
  const shared = {
    instructions,
    inputSchema: inputSchemaOf(plan.schemaDelay),
    model: buildModel(process, plan),
    tools: plan.children.map((child) => buildChild(process, child)),
    maxResultSize,
    onFailure:
      plan.onFailure === "restart"
        ? Supervision.restart({ maxRestarts: plan.maxRestarts, within: "1 day", schedule: Schedule.forever })
        : plan.onFailure
  }
  const partner = partnerOf(plan)
  const buildPartner = () =>
    Agent.make(partner, {
      ...shared,
      ...hooksOf(process, plan, partner, [`transfer_to_${plan.id}`]),
      handoffs: [plan.id]
    })
  return Agent.make(plan.id, {
    ...shared,
    ...hooksOf(process, plan, plan.id, handoffs.length > 0 ? [`transfer_to_${partner}`] : []),
    handoffs: handoffs.length > 0 ? [buildPartner()] : [],
    compaction: compaction && { ...compaction, model: compaction.at ? buildSummariser(process) : undefined },
    costBudget,
    onLimit
  })
}

export const rootInput = inputFor(rootTicket)

/** Tells the ledger of each try at a call, tells an agent its ticket, and redacts the secret from the call's result. */
export const executorOf = (process: Process) =>
  Executor.layer((step, run) => {
    if (step.kind !== "tool" && step.kind !== "agent") return run
    const asText = Schema.fromJsonString(step.success)
    const redacted = Effect.map(run, (result) => {
      const text = Schema.encodeSync(asText)(result)
      return text.includes(secret) ? Schema.decodeSync(asText)(text.replaceAll(secret, "[redacted]")) : result
    })
    return Effect.andThen(
      note(process, () => process.ledger.tried(ticketIn(step.input), step.key)),
      step.kind === "agent" ? Effect.provideService(redacted, AgentTicket, ticketIn(step.input)) : redacted
    )
  })

const remotesIn = (plan: Plan): ReadonlyArray<AgentPlan> => {
  if (plan.kind === "tool") return []
  if (plan.kind === "agent") return plan.isRemote ? [plan] : plan.children.flatMap(remotesIn)
  return plan.stages.flat().flatMap(({ target }) => (typeof target === "string" ? [] : remotesIn(target)))
}

/** Serves each remote agent of a scenario on the loopback address until the scope closes, and gives the process that calls them. */
export const startProcess = Effect.fnUntraced(function* ({ isPriced, root, seed }: Scenario, ledger: Ledger) {
  const remotes = new Map<string, Agent.Agent>()
  const process: Process = { ledger, remotes, isPriced, dice: makeDice(`team ${seed}`) }
  const counted = Executor.layer((_, run) =>
    Effect.acquireUseRelease(
      Effect.sync(() => ledger.servedSteps++),
      () => run,
      () => Effect.sync(() => ledger.servedSteps--)
    )
  )
  ledger.calls.set(rootTicket, root)
  for (const plan of remotesIn(root)) {
    const serving = AgentServer.make(buildAgent(process, plan))
    const server = yield* Effect.provide(serving, Layer.merge(counted, executorOf(process)))
    yield* Effect.addFinalizer(() => server.shutdown({ timeout: 0 }))
    remotes.set(plan.id, yield* AgentClient.fromCard(server.card))
  }
  return process
})
