/**
 * What a model is sent of a conversation. The log holds all that has happened. The view leaves out what a summary has
 * replaced, and adds what only the model may see. Between two summaries it only grows.
 */
import type { Message } from "../message/Message.ts"
import { clip } from "../tool/result.ts"
import { contextsOf, withoutContexts } from "./contexts.ts"
import { isSummary, type Log, type Summary } from "./log.ts"

export class View {
  /** The latest summary, if there is one. */
  summary: Summary | undefined
  /** The tokens that a provider last counted, for a request and its reply, and how many messages those were. */
  reported: { readonly tokens: number; readonly messages: number } | undefined
  /** The messages from before the summary that are still shown. */
  private kept: ReadonlyArray<Message> = []
  /** The position in the log from which every message is shown. */
  private start = 0
  /** Messages that are in no log, each before the log's message at `position`. */
  private asides: Array<{ readonly position: number; readonly message: Message }> = []
  private readonly log: Log

  constructor(log: Log) {
    this.log = log
    this.readSummary()
  }

  private readSummary(): void {
    const found = this.log.findLast(isSummary)
    if (found === undefined || !isSummary(found.message)) return
    const { kept, maxResultSize = Infinity } = found.message.compaction
    const before: Array<Message> = []
    for (let at = found.position - 1; at >= 0 && before.length < kept; at--) {
      before.push(...this.log.between(at, at + 1).filter((message) => !isSummary(message)))
    }
    // A user may have trimmed the stored history, and no result may come without its call.
    const whole = before.slice(0, before.findLastIndex(({ role }) => role !== "tool") + 1).reverse()
    this.kept = whole.map((message) =>
      message.role === "tool" ? { ...message, parts: clip(message.parts, maxResultSize) } : message
    )
    this.summary = found.message
    this.start = found.position + 1
  }

  /** The messages of the log that follow the summary. */
  get recent(): ReadonlyArray<Message> {
    const since = this.log.between(this.start, this.log.position)
    return this.kept.length === 0 ? since : [...this.kept, ...since]
  }

  /** Whether a message of `recent` is from before the summary, and so may have been cut. */
  wasCut(message: Message): boolean {
    return message.role === "tool" && this.kept.includes(message)
  }

  get messages(): ReadonlyArray<Message> {
    if (this.summary === undefined && this.asides.length === 0) return withoutContexts(this.recent)
    const all = [...(this.summary ? [this.summary] : []), ...this.recent]
    const offset = all.length - this.log.position
    for (const { message, position } of this.asides.toReversed()) all.splice(offset + position, 0, message)
    return withoutContexts(all)
  }

  /** Shows a message to the model for the rest of this run, and to nobody else. */
  addAside(message: Message): void {
    this.asides.push({ position: this.log.position, message })
  }

  /** Of the asides, only those that the model has yet to respond to outlast a summary. */
  addSummary(summary: Summary): void {
    // A note or a steered message may follow them, and stays after them if it is kept.
    const open = this.asides.flatMap(({ message, position }) => {
      const after = this.log.between(position, this.log.position)
      const followers = Math.min(after.length, summary.compaction.kept)
      return after.every(({ role }) => role === "user") ? [{ message, followers }] : []
    })
    const contexts = contextsOf(this.log)
    this.log.add(contexts ? { ...summary, contexts } : summary)
    this.asides = open.map(({ followers, message }) => ({ position: this.log.position - followers, message }))
    this.reported = undefined
    this.readSummary()
  }
}
