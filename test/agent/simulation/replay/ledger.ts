/**
 * What the team really did in one run, through all its attempts. The team's own code keeps it, so it does not depend
 * on what the runtime stores. Most promises are checked here, at the moment when they would be broken.
 */
import { isDeepStrictEqual } from "node:util"
import type { AgentEvent, Message } from "effect-troupe"
import type { Input } from "./delays.ts"
import type { AgentPlan, Plan } from "./plan.ts"
import type { PromiseName } from "./promises.ts"
import { callerOf, isWithin, rootTicket, stepOf, ticketIn } from "./tickets.ts"

/** What the executor layer redacts from results. */
export const secret = "hunter2"
/** The end of a result that is longer than `maxResultSize`. */
export const uncutEnd = "the-very-end"

/** What guards refuse, in an answer or in a steered message. */
export const cardNumber = "4111-1111"
/** What a hook says when it is asked a second time. */
export const changed = "second thoughts"

export const priceOf = (model: string) => ({ input: model.length, output: 30 })

export class Ledger {
  /** The first breach of each promise. */
  readonly broken = new Map<PromiseName, string>()
  /** The calls that models and scripts have made. Equal calls, which share a ticket, are in `stamps` instead. */
  readonly calls = new Map<string, Plan>()
  /** The calls and questions that a script waits before. */
  readonly dawdled = new Set<string>()
  /** For the stamps of each script: the places in it that have called for one, and how many were made. */
  readonly stamps = new Map<string, { readonly places: Set<string>; made: number }>()
  /** What models and scripts were given as each call's result. */
  readonly results = new Map<string, string>()
  /** The last reply at each step, and the tokens of the drafts and summaries that led up to it. */
  readonly replies = new Map<string, { readonly askedAt: number; readonly tokens: number; readonly aside: number }>()
  /** The tokens of all drafts and summaries. Those that a kill cuts off are spent again. */
  asideTokens = 0
  /** The calls that `beforeStep` does not allow. */
  readonly barred = new Set<string>()
  /** The features that have had an effect, and where. */
  readonly reached = new Set<string>()
  /** The turn that the root's model was last asked for. */
  rootTurn = -1
  /** How many runners have been started. */
  runners = 0
  /** The input that the person saw, for each approval that they gave. */
  readonly approvals = new Map<string, unknown>()
  readonly events: Array<AgentEvent> = []
  /** What each model step has streamed since it was last voided, by its key. */
  readonly streamed = new Map<string, string>()
  /** The calls and steps whose result has been seen, so that it must have been recorded. */
  readonly finished = new Set<string>()
  /** What the root's model was last sent, before any summary or refusal. */
  history: ReadonlyArray<Message.Message> = []
  /** How often a runner has been killed. */
  kills = 0
  /** Whether a kill has left a call's outcome unknown, so that the run no longer goes as an unbroken one. */
  isCutOff = false
  /** Whether a message has been sent that the run must refuse. */
  isDiverted = false
  /** The steps at work or waiting on a server. */
  servedSteps = 0
  /** Hears each start and end of the team's work. */
  onMoment = () => {}

  /** How many kills there had been when each piece of work last began. */
  private readonly begun = new Map<string, number>()
  /** The keys of the steps that have tried each call. A restart is a step of its own. */
  private readonly tries = new Map<string, { readonly keys: Array<string>; current: number }>()
  /** The restarts that each try of a supervisor has made. */
  private readonly restarts = new Map<string, number>()
  /** When each hook was last asked for each answer, by its agent's call, and whether the answer must be stored by now. */
  private readonly hooks = new Map<string, Map<string, { kills: number; runners: number; isStored: boolean }>>()
  /** The tokens of each agent's drafts and summaries since its last reply, and since the last kill. */
  private readonly asides = new Map<string, number>()
  private readonly ticketsByKey = new Map<string, string>()
  private readonly agentsByKey = new Map<string, string>()
  private readonly openAtKill = new Set<string>()

  check(promise: PromiseName, holds: boolean, detail: () => string) {
    if (!holds && !this.broken.has(promise)) this.broken.set(promise, detail())
  }

  /** Checks a state, a database or a result for text that must not be in it. */
  checkText(where: string, text: { includes(part: string): boolean }) {
    this.check("noSecret", !text.includes(secret), () => `it is in ${where}`)
    this.check("noUncut", !text.includes(uncutEnd), () => `it is in ${where}`)
  }

  checkUnseen(where: string, text: string) {
    this.check("unseen", !text.includes(cardNumber), () => `it is in ${where}`)
  }

  /** Notes which features have had an effect on the agent that has this ticket. */
  reach(ticket: string, features: Record<string, boolean>) {
    const isNested = this.calls.get(callerOf(ticket))?.kind === "script"
    const place = ticket === rootTicket ? "at the root" : isNested ? "in a nested run" : "in a sub-agent"
    for (const [feature, isReached] of Object.entries(features)) if (isReached) this.reached.add(`${feature} ${place}`)
  }

  /**
   * Notes that a hook is asked, and says whether its answer is still open: it is new, or a kill may have lost it.
   * A model cannot be stored, so a new runner may ask again for that alone.
   */
  hookAsked(ticket: string, name: string, { isServed }: Plan, choosesModel: boolean) {
    const { kills, runners } = this
    const asked = this.hooks.get(ticket) ?? new Map<string, { kills: number; runners: number; isStored: boolean }>()
    const before = asked.get(name)
    const isOpen = before === undefined || (before.kills < kills && !before.isStored && !isServed)
    const mayRepeat = isOpen || (choosesModel && before.runners < runners && !isServed)
    this.check("hookOnce", mayRepeat, () => `${name} was asked again in ${ticket}`)
    this.hooks.set(ticket, asked.set(name, { kills, runners, isStored: !isOpen }))
    this.onMoment()
    return isOpen
  }

  /** Notes that an agent's model is asked. All that came before is stored first. */
  asked(ticket: string, turn: number) {
    if (ticket === rootTicket) this.rootTurn = turn
    if (turn > 0) this.finished.add(`${ticket}/${turn - 1}`)
    for (const hook of this.hooks.get(ticket)?.values() ?? []) hook.isStored ||= hook.kills === this.kills
  }

  spentAside(ticket: string, tokens: number) {
    this.asideTokens += tokens
    this.asides.set(ticket, (this.asides.get(ticket) ?? 0) + tokens)
    this.onMoment()
  }

  replied(step: string, askedAt: number, tokens: number) {
    this.replies.set(step, { askedAt, tokens, aside: this.asides.get(callerOf(step)) ?? 0 })
    this.asides.delete(callerOf(step))
    this.onMoment()
  }

  /** Which try of a call is under way, from 0. */
  tryOf(ticket: string) {
    return this.tries.get(ticket)?.current ?? 0
  }

  /** Notes that the step `key` is trying a call, live or in a replay. */
  tried(ticket: string, key: string) {
    const caller = this.calls.get(callerOf(ticket))
    const plan = this.calls.get(ticket)
    // A remote agent's call is a step on both sides, and is never restarted.
    if (caller?.kind !== "agent" || caller.onFailure !== "restart" || (plan?.kind === "agent" && plan.isRemote)) return
    const keys = this.tries.get(ticket)?.keys ?? []
    if (!keys.includes(key) && keys.push(key) > 1) this.restarted(callerOf(ticket), caller)
    this.tries.set(ticket, { keys, current: keys.indexOf(key) })
  }

  private restarted(supervisor: string, { maxRestarts }: AgentPlan) {
    const name = `${supervisor} in try ${this.tryOf(supervisor)}`
    const count = (this.restarts.get(name) ?? 0) + 1
    this.restarts.set(name, count)
    this.check("restarts", count <= maxRestarts, () => `${name} made ${count} restarts of ${maxRestarts}`)
  }

  /** Notes work that may be done again only after a kill: an idempotent call, a model call or the end of a script. */
  repeatable(ticket: string, tryNumber: number, { isServed }: Plan) {
    const name = `${ticket} in try ${tryNumber}`
    const before = this.begun.get(name)
    this.check("finishedOnce", before === undefined || (before < this.kills && !isServed), () => `${name} ran again`)
    this.begun.set(name, this.kills)
    this.unfinished(ticket)
  }

  unsafe(ticket: string) {
    this.check("unsafeOnce", !this.begun.has(ticket), () => `${ticket} ran again`)
    this.begun.set(ticket, this.kills)
    this.unfinished(ticket)
  }

  /** Notes that work is being done for a call or a step, which must therefore not have finished. */
  unfinished(ticket: string) {
    this.check("finishedOnce", !this.finished.has(ticket), () => `${ticket} ran after it had finished`)
    this.check("sameAnswer", !this.barred.has(ticket), () => `${ticket} ran, though it was not allowed`)
    this.onMoment()
  }

  /** Gives the number of a new stamp. */
  stamp(ticket: string) {
    const stamps = this.stamps.get(ticket)!
    stamps.made++
    this.check("unsafeOnce", stamps.made <= stamps.places.size, () => `${ticket} ran more often than it was called`)
    this.onMoment()
    return stamps.made
  }

  checkApproved(input: Input) {
    const approved = this.approvals.get(input.message)
    const detail = () => `${JSON.stringify(approved)} was approved, and ${JSON.stringify(input)} ran`
    this.check("approved", isDeepStrictEqual(approved, input), detail)
  }

  /** Notes the result that a model or a script was given. */
  read(ticket: string, text: string, isError: boolean) {
    const before = this.results.get(ticket) ?? text
    const final = this.calls.get(/^done (\S+);/.exec(text)?.[1] ?? "")
    const isFinal = final?.kind === "tool" && final.isFinal && text.startsWith(`done ${ticket}/`)
    const isOwn = isError || isFinal || text.startsWith(`done ${ticket};`)
    this.check("ownResult", isOwn && before === text, () => `${ticket} gave "${before}", and now "${text}"`)
    this.checkText(`the result of ${ticket}`, text)
    this.results.set(ticket, text)
    this.finished.add(ticket).add(stepOf(ticket))
  }

  /** Notes an event as its reader gets it. */
  hear(event: AgentEvent) {
    const { key } = event
    this.events.push(event)
    this.checkUnseen(`the event ${event._tag} of ${key}`, JSON.stringify(event))
    if (event._tag === "AgentStarted")
      this.agentsByKey.set(key, /job[\d/.]*/.exec(JSON.stringify(event.input))?.[0] ?? "")
    if (event._tag === "AgentFinished") {
      const { text, usage } = event.result
      this.reach(this.agentsByKey.get(key) ?? "", { final: !text.includes("said at"), price: usage.cost !== undefined })
    }
    if (event._tag === "AgentFailed") {
      const { reason } = event
      this.reach(this.agentsByKey.get(key) ?? "", {
        maxRepairs: reason === "NoOutput",
        costBudget: reason === "BudgetSpent"
      })
    }
    if (event._tag === "TextDelta") this.streamed.set(key, (this.streamed.get(key) ?? "") + event.text)
    if (event._tag === "Retrying") this.streamed.delete(key)
    if (event._tag === "StepFinished") this.finished.add(this.stepAt(key))
    if (event._tag === "ToolStarted") {
      this.ticketsByKey.set(key, ticketIn(event.input))
      if (this.calls.has(this.ticketAt(key))) this.finished.add(stepOf(this.ticketAt(key)))
    }
    if (event._tag !== "ToolFinished" || event.error === "Cancelled") return
    const ticket = this.ticketAt(key)
    if (this.calls.has(ticket)) this.finished.add(ticket)
    if (event.error !== "OutcomeUnknown") return
    this.isCutOff = true
    this.check("outcomeUnknown", this.openAtKill.has(ticket), () => `the outcome of ${ticket} is unknown`)
  }

  /** The ticket of the call that has this key. */
  ticketAt(key: string) {
    return this.ticketsByKey.get(key) ?? ""
  }

  /** The ticket of the model step that has this key, which its reply names. */
  stepAt(key: string) {
    return /said at (\S+);/.exec(this.streamed.get(key) ?? "")?.[1] ?? ""
  }

  /** Notes a kill, and which unsafe calls it may have cut off. */
  killed() {
    this.kills++
    this.asides.clear()
    for (const ticket of this.stamps.keys()) this.openAtKill.add(ticket)
    for (const [ticket, plan] of this.calls) {
      if (plan.kind === "agent" || plan.idempotent || plan.isServed || this.finished.has(ticket)) continue
      if (plan.approval === undefined || this.approvals.has(ticket)) this.openAtKill.add(ticket)
    }
  }

  /** Whether a request comes after a wait in a script's own code. The run may stop to wait before it gets there. */
  mayComeLate(ticket: string) {
    return [...this.dawdled].some((outer) => isWithin(ticket, outer))
  }
}
