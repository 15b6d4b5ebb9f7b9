/**
 * Requests to a person, in a run that may be replayed.
 */
import * as Effect from "effect/Effect"
import type { Frame } from "../call/frame.ts"
import type { Answer, InputRequest } from "../message/inputRequest.ts"
import { callDigest, subjectOf } from "./identity.ts"
import { approvalNote, type Place, type Session } from "./session.ts"
import { hold } from "./standstill.ts"

/** Whether an approval is for what an earlier attempt, if any, asked a person to approve. */
export const isSameRequest = (
  { format1, records }: Session,
  { input, tool }: Frame,
  request: InputRequest
): boolean => {
  if (request.kind !== "approval") return true
  const asked = records.notes.get(approvalNote(request.id))
  if (asked !== undefined) return asked === subjectOf(request)
  const imported = format1?.approval(request.id)
  return imported === undefined || imported === subjectOf(request) || imported === callDigest(tool, input)
}

/**
 * Gives `announceAndWait` the stored answer, or else the wait for one. That wait ends if the answer comes while other
 * branches still work. Otherwise the run stands still, and `attempt.ts` interrupts it.
 */
export const askPerson = (
  session: Session,
  { branch, enclosing, order }: Place,
  frame: Frame,
  request: InputRequest,
  announceAndWait: (wait: Effect.Effect<Answer>) => Effect.Effect<Answer>
): Effect.Effect<Answer> => {
  const { records } = session
  const { id } = request
  const known = records.answers.get(id)
  if (known !== undefined) {
    const caughtUp = records.justAnswered.has(id) ? session.catchUp.end(branch) : undefined
    return announceAndWait(Effect.as(hold(frame, caughtUp), known))
  }

  const wait = Effect.gen(function* () {
    yield* hold(frame, order.end(branch))
    // `Session.announced` has listed the request with its event, unless an earlier attempt had emitted that event.
    session.openRequest(request)
    yield* records.store.flush
    const answer = yield* branch.wait<Answer>(
      (release) => records.onAnswer(id, release),
      () => records.answers.get(id)
    )
    // An answer that comes as the attempt leaves is for the next one.
    return session.isLeaving ? yield* Effect.never : answer
  })

  // The tools around a request are known to be waiting and not acting, so they may run again to get its answer.
  const longWait = { enclosing }
  const begin = Effect.sync(() => {
    session.asking.set(id, request)
    session.longWaits.add(longWait)
    session.setState(enclosing, "waiting")
  })
  const end = Effect.sync(() => {
    if (session.isLeaving) return
    session.asking.delete(id)
    session.longWaits.delete(longWait)
    session.setState(enclosing, "started")
    if (records.answers.has(id)) return
    // Middleware has answered it, or its call has been cancelled.
    records.withdrawRequest(id)
    records.setNote(approvalNote(id), undefined)
  })
  const answered = Effect.acquireUseRelease(
    begin,
    () => announceAndWait(wait),
    () => end
  )
  return enclosing.length === 0 ? answered : Effect.tap(answered, session.flush(frame))
}
