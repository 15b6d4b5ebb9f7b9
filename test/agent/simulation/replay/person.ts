/**
 * The person who answers a run's requests, and who knows from an unbroken run which of them should be pending.
 */
import type { Call } from "effect-troupe"
import type { Dice } from "../plan.ts"
import type { Ledger } from "./ledger.ts"
import { answerTo } from "./team.ts"
import { minus, precedes, ticketOf } from "./tickets.ts"

export class Person {
  /** The answers so far, by the id of their request. */
  readonly answers = new Map<string, { readonly ticket: string; readonly answer: Call.Answer }>()
  private readonly seen = new Map<string, string>()
  private readonly ledger: Ledger
  /** Who answered the unbroken run. It is absent if races decide which requests are made. */
  private readonly unbroken: Person | undefined

  constructor(ledger: Ledger, unbroken?: Person) {
    this.ledger = ledger
    this.unbroken = unbroken
  }

  /** Whether it is known which requests the run will make. */
  get canPredict() {
    return this.unbroken !== undefined && !this.ledger.isCutOff && !this.ledger.isDiverted
  }

  /** A ticket gets the same answer in every run. */
  answer(request: Call.InputRequest): Call.Answer {
    const ticket = ticketOf(request)
    const plan = this.ledger.calls.get(ticket)
    const isGranted = plan?.kind !== "agent" && plan?.approval === "granted"
    if (request.kind === "approval" && isGranted) this.ledger.approvals.set(ticket, request.input)
    const answer = request.kind === "approval" ? isGranted : answerTo(ticket)
    this.answers.set(request.id, { ticket, answer })
    return answer
  }

  /** Picks the requests to answer now: at least one, so that the run gets on. */
  choose(dice: Dice, pending: ReadonlyArray<Call.InputRequest>) {
    const inOrder = pending.toSorted((a, b) => ticketOf(a).localeCompare(ticketOf(b)))
    const first = dice.pick(...inOrder)
    return inOrder.filter((request) => request === first || dice.chance(0.5))
  }

  private get answered() {
    return [...this.answers.values()].map(({ ticket }) => ticket)
  }

  /**
   * Compares what a run lists as pending with what it can reach, given the answers so far. `absent` are the requests
   * that it has yet to make, `dropped` those that it listed before, and `early` those that it should not have reached.
   */
  compare(pending: ReadonlyArray<Call.InputRequest>) {
    for (const request of pending) this.seen.set(request.id, ticketOf(request))
    const { unbroken } = this
    if (unbroken === undefined || !this.canPredict) return { absent: [], dropped: [], early: [] }
    const open = minus(unbroken.answered, this.answered)
    const reachable = open.filter((ticket) => !open.some((other) => precedes(other, ticket)))
    const listed = pending.map(ticketOf)
    const isDropped = (id: string) => !this.answers.has(id) && !pending.some((request) => request.id === id)
    return {
      absent: minus(reachable, listed).filter((ticket) => !unbroken.ledger.mayComeLate(ticket)),
      dropped: [...this.seen].flatMap(([id, ticket]) => (isDropped(id) ? [ticket] : [])),
      early: minus(listed, reachable)
    }
  }

  /** Checks the pending requests of a run that can get no further. */
  checkPending(pending: ReadonlyArray<Call.InputRequest>) {
    const { absent, dropped, early } = this.compare(pending)
    this.ledger.check("pending", absent.length === 0, () => `${absent.join()} should be pending`)
    this.ledger.check("pending", early.length === 0, () => `${early.join()} should not be pending`)
    this.ledger.check("staysPending", dropped.length === 0, () => `${dropped.join()} is no longer pending`)
  }
}
