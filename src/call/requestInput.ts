import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Answer, type InputRequest } from "../message/inputRequest.ts"
import { emit, type Frame } from "./frame.ts"
import { requestKey } from "./key.ts"
import { yielding } from "./permit.ts"
import { runStep } from "./step.ts"
import { paused } from "./stopwatch.ts"

/** Puts a request to whoever answers for the tree. Meanwhile no call timeout runs and the permit is given up. */
export const requestInput = (frame: Frame, request: InputRequest, asker = frame): Effect.Effect<Answer> => {
  const { executor, onInput } = frame.tree
  const answer = runStep(
    executor,
    {
      key: requestKey(request.id),
      kind: "input",
      agentId: request.path.at(-1) ?? "",
      name: request.kind,
      input: request,
      idempotent: true,
      success: Answer,
      error: Schema.Never
    },
    Effect.suspend(() => onInput?.(request) ?? Effect.succeed(null))
  )
  const answered = Effect.tap(answer, (given) =>
    emit(asker, { _tag: "InputAnswered", requestId: request.id, answer: given })
  )
  return Effect.andThen(
    emit(asker, { _tag: "InputRequested", request }),
    yielding(frame.permit, paused(frame.watch, answered))
  )
}
