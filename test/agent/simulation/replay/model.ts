/**
 * The models of a planned agent. Each finds its turn from the messages that it is sent, so a view that has lost
 * something shows as a step that is made twice.
 */
import { Effect } from "effect"
import { Message, Model, ModelError } from "effect-troupe"
import { makeDice } from "../plan.ts"
import { inputFor, pause } from "./delays.ts"
import { cardNumber, changed, priceOf } from "./ledger.ts"
import type { AgentPlan, Plan } from "./plan.ts"
import { AgentTicket, note, type Process } from "./process.ts"
import { rootTicket, turnAfter } from "./tickets.ts"

export const nameOf = (child: Plan) => (child.kind === "agent" ? `${child.id}_ask` : child.id)

export const partnerOf = ({ id }: AgentPlan) => `${id}p`

/** What `beforeStep` does in a turn, and the call that it then leaves out of `tools`. */
export const stepHabitOf = ({ habits, turns }: AgentPlan, turn: number) => {
  const habit = habits.steps?.[Math.min(turn, turns.length)]
  return { ...habit, barred: habit?.tools === "allButOne" ? turns[turn]?.[0] : undefined }
}

const draftRequest: Message.Message = { role: "user", parts: [{ type: "text", text: "A draft, please." }] }

const summaryIn = (messages: ReadonlyArray<Message.Message>) =>
  messages.flatMap((message) => (message.role === "user" && message.compaction ? [message.compaction] : []))[0]

/** Whether this may be the last call that a spent budget allows. The budget may be that of an agent above. */
const mayBeLast = ({ habits }: AgentPlan, { toolChoice }: Model.Request) =>
  habits.onLimit === "answer" && toolChoice === "none"

const makeModel = ({ isPriced }: Process, name: string, generate: Model.Model["generate"]) =>
  Model.make({ name, generate, price: isPriced ? priceOf(name) : undefined })

/** A reply that is paid for, but is not a step of its own. */
const sideReply = (process: Process, ticket: string, text: string) =>
  note(process, () => {
    process.ledger.spentAside(ticket, 40)
    return { text, usage: { inputTokens: 40, outputTokens: 1 } }
  })

const summarise = Effect.fnUntraced(function* (process: Process, { messages }: Model.Request) {
  const ticket = yield* AgentTicket
  const transcript = JSON.stringify(messages)
  process.ledger.checkUnseen("a summariser's request", transcript)
  yield* pause({ unit: "turns", count: process.dice.pick(0, 2, 12) })
  const turn = turnAfter(ticket, transcript)
  return yield* sideReply(process, ticket, turn === 0 ? "Nothing yet." : `It got as far as ${ticket}/${turn - 1}.`)
})

export const buildSummariser = (process: Process) =>
  makeModel(process, "small", (request) => summarise(process, request))

/** Checks a request against what the hooks first answered, and notes the results in it and the features that it shows. */
const readRequest = ({ ledger }: Process, plan: AgentPlan, request: Model.Request, ticket: string, turn: number) => {
  const { agentId, allowedTools, instructions, messages, toolChoice } = request
  const sent = JSON.stringify([instructions, messages])
  const summary = summaryIn(messages)
  const step = `${ticket}/${turn}`
  ledger.asked(ticket, turn)
  if (ticket === rootTicket && !summary && !sent.includes(cardNumber)) ledger.history = messages
  for (const message of messages) {
    if (message.role !== "tool" || message.name.startsWith("transfer_to_")) continue
    const text = Message.toText(message.parts)
    const mayBeCut = summary?.maxResultSize !== undefined && text.length >= summary.maxResultSize / 2
    if (!mayBeCut) ledger.read(message.toolCallId, text, message.isError)
  }
  ledger.check("answersTurn", messages.at(-1)?.role !== "assistant", () => `${step} follows a reply`)

  const { barred, tools } = stepHabitOf(plan, turn)
  const isAllowed = (child: Plan) => allowedTools?.includes(nameOf(child)) ?? toolChoice === "auto"
  const isLast = mayBeLast(plan, request)
  const hasItsTools = isLast || plan.children.every((child) => isAllowed(child) === (child !== barred))
  const hasItsInstructions = !plan.habits.asksInstructions || instructions === `You are ${agentId}.`
  const isAsAnswered = hasItsTools && hasItsInstructions && !sent.includes(changed)
  ledger.check("sameAnswer", isAsAnswered, () => `${step} may call ${allowedTools?.join()}, and was sent ${sent}`)

  ledger.reach(ticket, {
    instructions: instructions.startsWith("You are"),
    note: sent.includes("A note"),
    tools: tools !== undefined && allowedTools !== undefined,
    refusal: sent.includes(cardNumber),
    handoff: agentId !== plan.id,
    "handoff back": agentId === plan.id && sent.includes("transfer_to_"),
    "compaction at": summary !== undefined && turn < plan.habits.overflowsFrom,
    "compaction by overflow": summary !== undefined && plan.habits.compaction?.at === undefined,
    costBudget: isLast && barred === undefined
  })
}

const takeStep = Effect.fnUntraced(function* (process: Process, plan: AgentPlan, name: string, request: Model.Request) {
  const { dice, ledger } = process
  const { habits, turns } = plan
  const { agentId, emit, messages } = request
  const askedAt = Date.now()
  const ticket = yield* AgentTicket
  const turn = turnAfter(ticket, JSON.stringify(messages))
  const [step, tryNumber] = [`${ticket}/${turn}`, ledger.tryOf(ticket)]
  const { barred, switchesModel = false } = stepHabitOf(plan, turn)
  const overflows = turn >= habits.overflowsFrom && summaryIn(messages) === undefined
  const fails = tryNumber < plan.failures && turn === plan.failingTurn
  yield* note(process, () => {
    readRequest(process, plan, request, ticket, turn)
    ledger.check("sameAnswer", switchesModel === (name === "understudy"), () => `${step} was taken by ${name}`)
    ledger.reach(ticket, { model: switchesModel })
    ledger.repeatable(overflows ? `${step} in full` : step, fails ? tryNumber : plan.failures, plan)
  })
  if (overflows) return yield* ModelError.of("ContextOverflow")
  if (fails) return yield* Effect.fail(`the model failed at ${step}`)

  const isRefused = !mayBeLast(plan, request) && turn >= turns.length && turn < turns.length + (habits.refusals ?? 0)
  // A summariser may get the transcript in pieces. The step is named twice, so that one name is whole.
  const rest = `said at ${step}; ${isRefused ? `${cardNumber} in` : "end of"} ${step};`
  yield* emit(`done ${ticket}; `)
  yield* pause({ unit: "turns", count: dice.pick(0, 0, 2, 12) })
  yield* emit(rest)
  const calls = (turns[turn] ?? []).map((child, n) => ({ child, ticket: `${step}.${n}` }))
  const usage = { inputTokens: makeDice(step).int(100, 999), outputTokens: 1 }
  yield* note(process, () => {
    for (const { child, ticket } of calls) {
      ledger.calls.set(ticket, child)
      if (child === barred) ledger.barred.add(ticket)
    }
    ledger.replied(step, askedAt, usage.inputTokens)
  })
  const toolCalls = calls.map(({ child, ticket }) => ({
    id: ticket,
    name: nameOf(child),
    arguments: JSON.stringify(inputFor(ticket))
  }))
  if (habits.handoffs.includes(turn)) {
    const target = agentId === plan.id ? partnerOf(plan) : plan.id
    toolCalls.push({ id: `${step}.handoff`, name: `transfer_to_${target}`, arguments: "{}" })
  }
  return { text: `done ${ticket}; ${rest}`, toolCalls, usage }
})

export const buildModel = (process: Process, plan: AgentPlan, name = `model${plan.id.length}`): Model.Model => {
  const model = makeModel(process, name, (request) => {
    if (request.purpose === "compaction") return summarise(process, request)
    if (request.messages.at(-1) !== draftRequest) return takeStep(process, plan, name, request)
    return AgentTicket.use((ticket) => {
      process.ledger.reach(ticket, { wrap: true })
      return sideReply(process, ticket, cardNumber)
    })
  })
  if (!plan.habits.drafts) return model
  const down = makeModel(process, "down", () => Effect.fail("it is down"))
  return Model.wrap(Model.fallback([down, model]), (request, next) => {
    const draft = { ...request, messages: [...request.messages, draftRequest], emit: () => Effect.void }
    return request.purpose ? next(request) : Effect.andThen(next(draft), next(request))
  })
}
