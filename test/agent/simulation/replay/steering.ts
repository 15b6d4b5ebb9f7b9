/**
 * The messages that steer a run, and what must have become of each when it ends.
 */
import { Message } from "effect-troupe"
import { type Dice, makeDice } from "../plan.ts"
import type { Ending } from "./ending.ts"
import { cardNumber, type Ledger } from "./ledger.ts"
import type { Scenario } from "./plan.ts"
import { rootTicket, turnAfter } from "./tickets.ts"

export const timesIn = (messages: ReadonlyArray<Message.Message>, text: string) =>
  messages.filter(({ parts, role }) => role === "user" && Message.toText(parts) === text).length

const odds = { "at work": 0.1, "while waiting": 0.4, "before a stop": 0.6, "after a stop": 0.6 }
export type Occasion = keyof typeof odds

export class Steering {
  /** A message's fate is unknown if its runner was stopped before it had replied to the sender. */
  readonly sent = new Map<string, "unknown" | "refused" | { readonly turn: number }>()
  private readonly scenario: Scenario
  private readonly ledger: Ledger
  private readonly dice: Dice

  constructor(scenario: Scenario, ledger: Ledger) {
    this.scenario = scenario
    this.ledger = ledger
    this.dice = makeDice(`steering ${scenario.seed}`)
  }

  /** Gives a message to send now, or nothing. */
  draw(occasion: Occasion) {
    const { dice, scenario, sent } = this
    if (!scenario.isSteered || sent.size >= 6 || !dice.chance(odds[occasion])) return undefined
    const isUnwelcome = scenario.root.habits.checkInput !== undefined && dice.chance(0.1)
    // The run will fail at some step or other.
    if (isUnwelcome) this.ledger.isDiverted = true
    const text = `Message ${sent.size}, ${occasion}${isUnwelcome ? `: ${cardNumber}` : "."}`
    sent.set(text, "unknown")
    return text
  }

  accepted(text: string) {
    this.sent.set(text, { turn: this.ledger.rootTurn })
    const sender = this.scenario.isDurable ? "Durable.send" : "Conversation.send"
    this.ledger.reached.add(`${sender} ${/, ([a-z ]+)/.exec(text)![1]}`)
  }

  check({ messages, reason }: Ending) {
    const hasAnswered = reason === "done" || reason === "costBudget"
    const turnOf = ({ parts, role }: Message.Message) =>
      role === "assistant" ? turnAfter(rootTicket, Message.toText(parts)) - 1 : -1
    for (const [text, fate] of this.sent) {
      const times = timesIn(messages, text)
      const check = (holds: boolean, detail: string) =>
        this.ledger.check("steeredOnce", holds, () => `${text} ${detail}`)
      check(times <= (fate === "refused" ? 0 : 1), `is there ${times} times`)
      if (typeof fate === "string") continue
      // The request of the very next turn may have been on its way.
      const due = messages.findIndex((message) => turnOf(message) >= fate.turn + 2)
      if (due >= 0) check(timesIn(messages.slice(0, due), text) === 1, `missed turn ${fate.turn + 2}`)
      if (hasAnswered) check(times === 1, "is lost")
    }
  }
}
