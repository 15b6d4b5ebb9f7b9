/**
 * The hooks and guards of a planned agent. One that is asked for an answer which should have been recorded gives another.
 */
import { Effect } from "effect"
import { type Agent, Message } from "effect-troupe"
import { pause } from "./delays.ts"
import { cardNumber, changed } from "./ledger.ts"
import { buildModel, nameOf, stepHabitOf } from "./model.ts"
import type { AgentPlan } from "./plan.ts"
import { AgentTicket, note, type Process } from "./process.ts"

/** `transfers` are the names of the agent's handoff tools. */
export const hooksOf = (process: Process, plan: AgentPlan, agentId: string, transfers: ReadonlyArray<string>) => {
  const { dice, ledger } = process
  const { habits } = plan

  /** Whether the hook may give its own answer. It takes a while, so that a kill or a message can come meanwhile. */
  const isDue = Effect.fnUntraced(function* (question: (tryNumber: number) => string, choosesModel = false) {
    const ticket = yield* AgentTicket
    const name = `${question(ledger.tryOf(ticket))} of ${agentId}`
    const isDue = yield* note(process, () => ledger.hookAsked(ticket, name, plan, choosesModel))
    yield* pause({ unit: "turns", count: dice.pick(0, 0, 3) })
    return isDue
  })

  const instructions = () =>
    Effect.map(
      isDue(() => "instructions"),
      (isDue) => (isDue ? `You are ${agentId}.` : changed)
    )

  const beforeStep = Effect.fnUntraced(function* ({ messages, step }: Agent.StepContext) {
    const turn = messages.filter(({ role }) => role === "assistant").length
    const { barred, notes, switchesModel, tools } = stepHabitOf(plan, turn)
    const model = switchesModel ? buildModel(process, plan, "understudy") : undefined
    const isFirst = yield* isDue((tryNumber) => `beforeStep ${step} in try ${tryNumber}`, switchesModel)
    if (!isFirst) return { note: changed, tools: [], model }
    const allowed = [...plan.children.filter((child) => child !== barred).map(nameOf), ...transfers]
    return { note: notes ? `A note for step ${step}.` : undefined, tools: tools && allowed, model }
  })

  const checkInput = Effect.fnUntraced(function* (parts: ReadonlyArray<Message.Part>) {
    const text = Message.toText(parts)
    if (!(yield* isDue((tryNumber) => `checkInput of ${text} in try ${tryNumber}`))) return changed
    const isRefused = habits.checkInput === "refuses" || text.includes(cardNumber)
    ledger.reach(yield* AgentTicket, { checkInput: true, "refused input": isRefused })
    if (habits.checkInput === "throws") return yield* Effect.fail("the guard is down")
    return isRefused ? "it is not welcome" : undefined
  })

  const checkOutput = Effect.fnUntraced(function* (text: string) {
    if (!(yield* isDue(() => `checkOutput of ${text.slice(0, 100)}`))) return changed
    const isFinalResult = !text.includes("said at")
    return text.includes(cardNumber) || (isFinalResult && habits.refusals === 2) ? "it says too much" : undefined
  })

  return {
    ...(habits.asksInstructions && { instructions }),
    ...(habits.steps && { beforeStep }),
    // The first agent's guard goes on applying after a handoff.
    ...(habits.checkInput && agentId === plan.id && { checkInput }),
    ...(habits.refusals !== undefined && { checkOutput, maxRepairs: habits.maxRepairs })
  }
}
