/**
 * Plays a scenario as a run that is suspended at each wait, and resumed from the text of its state.
 */
import { Effect, Result } from "effect"
import { Agent, type AgentEvent, type Call, Conversation } from "effect-troupe"
import { makeDice } from "../plan.ts"
import { checkCost, checkTokens, endingOf } from "./ending.ts"
import type { Person } from "./person.ts"
import type { Scenario } from "./plan.ts"
import type { Process } from "./process.ts"
import type { Occasion, Steering } from "./steering.ts"
import { answerTo, buildAgent, executorOf, rootInput } from "./team.ts"
import { ticketOf } from "./tickets.ts"

/** Answers every request, and resumes with code that gives one call another amount. That must be refused, and do nothing. */
const tryDeploy = Effect.fnUntraced(function* (
  { root }: Scenario,
  process: Process,
  state: string,
  pending: ReadonlyArray<Call.InputRequest>
) {
  const { ledger } = process
  const isReachedAtOnce = (ticket: string) => !ledger.calls.get(ticket)?.isServed && !ledger.mayComeLate(ticket)
  const request = pending.find((request) => request.kind === "approval" && isReachedAtOnce(ticketOf(request)))
  if (request === undefined) return
  const repriced = ticketOf(request)
  const answers = pending.map((each) => [each.id, each.kind === "approval" || answerTo(ticketOf(each))] as const)
  const resumed = Agent.resume(buildAgent({ ...process, repriced }, root), state, Object.fromEntries(answers))
  const { reason } = endingOf(Result.merge(yield* Effect.result(resumed)))
  ledger.check("approved", reason === "CannotResume", () => `${repriced} was resumed with another amount: ${reason}`)
})

export const playSuspended = (scenario: Scenario, process: Process, person: Person, steering: Steering) =>
  Effect.gen(function* () {
    const { concurrency, costBudget, isSteered, keepsConversation, root, seed, triesDeploy } = scenario
    const { ledger } = process
    const dice = makeDice(`person ${seed}`)
    const agent = buildAgent(process, root)
    const options = {
      conversation: keepsConversation || isSteered ? Conversation.make() : undefined,
      onEvent: (event: AgentEvent) => ledger.hear(event)
    }
    const steer = (occasion: Occasion) => {
      const text = steering.draw(occasion)
      if (text === undefined) return
      Conversation.send(options.conversation!, text)
      steering.accepted(text)
    }
    ledger.onMoment = () => steer("at work")

    let attempt = Agent.run(agent, rootInput, { ...options, concurrency, costBudget, onInput: "suspend" })
    for (let waits = 0; ; waits++) {
      const end = Result.merge(yield* Effect.result(attempt))
      if ("stopReason" in end || end._tag !== "RunError" || end.reason._tag !== "Suspended") {
        ledger.onMoment = () => {}
        if (keepsConversation) checkTokens(ledger, options.conversation!.usage)
        if (keepsConversation) checkCost(process, options.conversation!.usage)
        return { ending: endingOf(end), waits }
      }
      const { pending } = end.reason
      const state = JSON.stringify(end.reason.state)
      ledger.checkText("a state", state)
      ledger.checkUnseen("a suspended run's messages", JSON.stringify(end.messages))
      checkTokens(ledger, end.usage)
      checkCost(process, end.usage)
      // As in another process, where only the state has the messages that are still unread.
      if (isSteered && !keepsConversation) options.conversation = Conversation.make(end.messages)
      steer("while waiting")
      person.checkPending(pending)
      if (pending.length === 0) return yield* Effect.die("the run is suspended, and nothing is pending")
      if (triesDeploy && person.canPredict && dice.chance(0.3)) yield* tryDeploy(scenario, process, state, pending)

      // A resume with no answers stops at once, and so may not get as far as a late request that is already pending.
      const hasLate = pending.length > 1 && pending.some((request) => ledger.mayComeLate(ticketOf(request)))
      const chosen = dice.chance(hasLate ? 0.6 : 0.1) ? [] : person.choose(dice, pending)
      const answers = Object.fromEntries(chosen.map((request) => [request.id, person.answer(request)]))
      attempt = Agent.resume(agent, state, answers, options)
    }
  }).pipe(Effect.provide(executorOf(process)))
