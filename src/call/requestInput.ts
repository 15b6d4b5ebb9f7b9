import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Answer, type InputRequest } from "../message/inputRequest.ts"
import { emit, type Frame } from "./frame.ts"
import * as Key from "./key.ts"
import { yielding } from "./permit.ts"
import { throughMiddleware } from "./step.ts"
import { paused } from "./stopwatch.ts"

/**
 * Puts a request to whoever answers for the tree. Meanwhile no call timeout runs and the permit is given up.
 * Middleware may answer in a person's place, so here alone the journal is inside it.
 */
export const requestInput = (frame: Frame, request: InputRequest, asker = frame): Effect.Effect<Answer> => {
  const { executor, journal, onInput } = frame.tree
  const step = {
    key: Key.ofRequest(request.id),
    kind: "input",
    agentId: request.path.at(-1) ?? "",
    name: request.kind,
    input: request,
    idempotent: true,
    success: Answer,
    error: Schema.Never
  } as const
  const announceAndWait = (wait: Effect.Effect<Answer>): Effect.Effect<Answer> => {
    const answered = Effect.tap(throughMiddleware(executor, step, wait), (answer) =>
      emit(asker, { _tag: "InputAnswered", requestId: request.id, answer })
    )
    return Effect.andThen(
      emit(asker, { _tag: "InputRequested", request }),
      yielding(frame.permit, paused(frame.watch, answered))
    )
  }
  return journal
    ? journal.request(frame, step, announceAndWait)
    : announceAndWait(Effect.suspend(() => onInput?.(request) ?? Effect.succeed(null)))
}
