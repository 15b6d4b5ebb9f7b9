/**
 * The messages that are sent to a conversation while a run is using it. They wait here until the loop reads them.
 */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { digest } from "../call/key.ts"
import type { Part } from "../message/Message.ts"
import type { Steered } from "../message/steered.ts"
import { toJson } from "../schema/json.ts"
import { isParts } from "../tool/result.ts"

/** Throws at anything that is not a message. */
export const toSteeredParts = (input: unknown): ReadonlyArray<Part> => {
  const parts = Predicate.isString(input)
    ? input === ""
      ? []
      : [{ type: "text", text: input }]
    : toJson(input ?? null)
  if (isParts(parts) && parts.length > 0) return parts
  throw new TypeError('a message must be text, or a list of parts such as { type: "text", text }, and not be empty')
}

/** Where a durable run's messages are stored. */
export interface InboxStore {
  /** The messages that have come since the last read. */
  readonly read: Effect.Effect<ReadonlyArray<Steered>>
  /** The same, but if there are none the store refuses any more, in one transaction. */
  readonly readOrClose: Effect.Effect<ReadonlyArray<Steered>>
}

export class Inbox {
  store: InboxStore | undefined
  /** Oldest first. */
  private readonly waiting = new Map<string, Steered>()
  /** A replay learns that a message was read before, and the store or a state may still hold it. */
  private readonly readIds = new Set<string>()

  get unread(): ReadonlyArray<Steered> {
    return [...this.waiting.values()]
  }

  get next(): Steered | undefined {
    return this.waiting.values().next().value
  }

  add(messages: ReadonlyArray<Steered>): void {
    for (const message of messages) if (!this.readIds.has(message.id)) this.waiting.set(message.id, message)
  }

  /** Adds the messages of a suspended run's state, which are older than any that it does not hold. */
  restore(messages: ReadonlyArray<Steered>): void {
    const all = [...messages, ...this.unread]
    this.waiting.clear()
    this.add(all)
  }

  /** A tool that runs again sends its messages again, under new ids. `parts` then finds the one that was read. */
  markRead(id: string, parts?: ReadonlyArray<Part>): void {
    const isKnown = this.waiting.delete(id) || this.readIds.has(id)
    this.readIds.add(id)
    const twin = parts && !isKnown ? this.unread.find((other) => digest(other.parts) === digest(parts)) : undefined
    if (twin !== undefined) this.markRead(twin.id)
  }

  refresh(how: keyof InboxStore): Effect.Effect<void> {
    return this.store === undefined ? Effect.void : Effect.map(this.store[how], (messages) => this.add(messages))
  }
}
