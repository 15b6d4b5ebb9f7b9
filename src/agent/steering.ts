/**
 * Moves the messages of a conversation's inbox into its log. Each move is a recorded step, so that a replay puts the
 * message in the same place, and reads it only once.
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Frame } from "../call/frame.ts"
import * as Key from "../call/key.ts"
import { InputRefused } from "../errors/RunError.ts"
import { Steered } from "../message/steered.ts"
import { checkInput, decide, type DecisionError, type InputGuards } from "./hooks.ts"
import type { Log } from "./log.ts"

/** The text of a refused message is not stored. */
const Reading = Schema.Union([Steered, Schema.Struct({ id: Schema.String, refusal: Schema.String })])

/** The inbox is read at the start of a step, and again just before its model call, since the hooks between take time. */
type Moment = "inbox" | "lateInbox"

const keyOf = (step: string, moment: Moment, count: number): string => Key.decision(step, `${moment}${count}`)

/** The steps that follow a reading. Once one is stored, a new message must wait for the next reading. */
const laterThan = (step: string, moment: Moment): ReadonlyArray<string> =>
  moment === "lateInbox"
    ? [step]
    : [step, Key.decision(step, "beforeStep"), Key.decision(step, "compaction"), keyOf(step, "lateInbox", 0)]

/** Whether there can be anything to read. For most steps there is not. */
export const mayBeSteered = ({ tree }: Frame, log: Log): boolean => tree.journal !== undefined || log.hasUnread

/** Reads the inbox before the model step at `step`. Without `asksStore` it looks only at what is in memory. */
export const readInbox = Effect.fnUntraced(function* (
  frame: Frame,
  log: Log,
  guards: InputGuards,
  step: string,
  moment: Moment,
  asksStore = true
): Effect.fn.Return<void, DecisionError> {
  const { inbox } = log
  const later = laterThan(step, moment)
  if (asksStore && !later.some((key) => frame.tree.journal?.hasFinished(key))) yield* inbox.refresh("read")
  for (let count = 0; ; count++) {
    const { next } = inbox
    const read = yield* decide(
      frame,
      { key: keyOf(step, moment, count), name: "inbox", input: next?.parts, success: Reading, later },
      next &&
        Effect.map(checkInput(guards, next.parts, frame), (refusal) =>
          refusal === null ? next : { id: next.id, refusal }
        )
    )
    if (read === undefined) return
    if ("refusal" in read) {
      inbox.markRead(read.id)
      return yield* new InputRefused({ detail: read.refusal })
    }
    inbox.markRead(read.id, frame.parentKey === "" ? undefined : read.parts)
    log.add({ role: "user", parts: read.parts })
  }
})

/** Whether a run that has its answer must go on to the model step at `next`, because a message has come. */
export const hasMoreToRead = (frame: Frame, log: Log, next: string): Effect.Effect<boolean> => {
  const { journal } = frame.tree
  if (journal?.hasFinished(keyOf(next, "inbox", 0))) return Effect.succeed(true)
  if (journal?.isOver(frame)) return Effect.succeed(false)
  return log.hasUnread ? Effect.succeed(true) : Effect.map(log.inbox.refresh("readOrClose"), () => log.hasUnread)
}

/** Reads all that has come, for a run that must end. `next` is the key that its next model step would have had. */
export const readToEnd = Effect.fnUntraced(function* (
  frame: Frame,
  log: Log,
  guards: InputGuards,
  next: string
): Effect.fn.Return<void, DecisionError> {
  for (let key = next; yield* hasMoreToRead(frame, log, key); key = Key.nextModelStep(key)) {
    yield* readInbox(frame, log, guards, key, "inbox")
  }
})
