/**
 * Decides whether an answer may end a run: it must fit the output schema, and pass `checkOutput`.
 */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import type { Frame } from "../call/frame.ts"
import * as Key from "../call/key.ts"
import type { Message } from "../message/Message.ts"
import type { Spec } from "./definition.ts"
import { callGuard, decide, type DecisionError } from "./hooks.ts"
import { askAgain, type Output, readOutput } from "./output.ts"

export interface Refusal {
  readonly by: "outputSchema" | "checkOutput"
  readonly detail: string
}

/** The message that sends an answer back to the model. */
export const toFeedback = ({ by, detail }: Refusal): Message =>
  by === "outputSchema"
    ? askAgain(detail)
    : { role: "user", parts: [{ type: "text", text: `Your answer was refused: ${detail}\nAnswer again.` }] }

interface Candidate {
  readonly text: string
  /** The key of the model step that led to it. */
  readonly step: string
  /** Emits the answer, if it was held back. */
  readonly show: Effect.Effect<void>
}

/** Gives the answer as the run's output, which has the type of the `first` agent's, whichever agent answered. */
export const judge = Effect.fnUntraced(function* (
  first: Spec,
  { frame, spec }: { readonly spec: Spec; readonly frame: Frame },
  { show, step, text }: Candidate
): Effect.fn.Return<Result.Result<Output | undefined, Refusal>, DecisionError> {
  const own = spec.outputSchema && (yield* Effect.result(readOutput(spec.outputSchema, text)))
  const output =
    first.outputSchema === spec.outputSchema
      ? own
      : first.outputSchema && (yield* Effect.result(readOutput(first.outputSchema, text)))
  for (const read of [own, output]) {
    if (read && Result.isFailure(read)) return Result.fail({ by: "outputSchema", detail: read.failure })
  }

  const { checkOutput } = spec
  const value = own ? Result.getOrThrow(own).value : text
  const refusal = yield* decide(
    frame,
    {
      key: Key.decision(step, "checkOutput"),
      name: "checkOutput",
      input: text,
      success: Schema.NullOr(Schema.String),
      later: [Key.nextModelStep(step)]
    },
    checkOutput &&
      Effect.tap(callGuard("checkOutput", checkOutput, value, frame), (refusal) =>
        refusal === null ? show : Effect.void
      )
  )
  return typeof refusal === "string"
    ? Result.fail({ by: "checkOutput", detail: refusal })
    : Result.succeed(output && Result.getOrThrow(output))
})
