/**
 * One attempt at a model-driven agent's `ask` skill: the loop, between its first and last events.
 */
import * as Effect from "effect/Effect"
import { CatalogError } from "../call/CatalogError.ts"
import { emit, type Frame, frameOf, setFrame, withTree } from "../call/frame.ts"
import { Meter } from "../call/meter.ts"
import { RunError, type RunReason } from "../call/RunError.ts"
import { withCause } from "../call/ToolError.ts"
import type { Part } from "../message/Message.ts"
import { Content } from "../tool/result.ts"
import { type Ending, loop } from "./loop.ts"
import type { Spec } from "./spec.ts"
import { Transcript } from "./transcript.ts"

/** What outlives a failed attempt, so that a restart resumes and its budget is not renewed. */
interface Progress {
  readonly transcript: Transcript
  readonly meter: Meter
}

const kept = new WeakMap<object, Progress>()

/** A run's error, with the work that it had done. */
export const failure = (
  agentId: string,
  reason: RunReason | CatalogError,
  { messages }: Transcript,
  { usage }: Meter
): RunError | CatalogError =>
  reason instanceof CatalogError ? reason : withCause(new RunError({ agentId, reason, messages, usage }), reason.cause)

const progressOf = (spec: Spec, call: Frame, input: ReadonlyArray<Part>, transcript?: Transcript): Progress => {
  let progress = kept.get(call.children)
  if (progress === undefined) {
    progress = { transcript: transcript ?? new Transcript(), meter: new Meter(call.tree.meter, spec.tokenBudget) }
    if (transcript?.earlier) progress.meter.carry(transcript.earlier)
    if (input.length > 0) progress.transcript.add({ role: "user", parts: input })
    kept.set(call.children, progress)
  }
  return progress
}

const finish = (agentId: string, frame: Frame, ending: Ending, { messages }: Transcript): Effect.Effect<Ending> => {
  const { output, stopReason, text } = ending
  const result = { text, output: output ? output.json : text, messages, usage: frame.tree.meter.usage, stopReason }
  return Effect.as(emit(frame, { _tag: "AgentFinished", agentId, result }), ending)
}

// Not a generator, which would hold twice as much for as long as the run lasts.
export const work = (
  spec: Spec,
  input: ReadonlyArray<Part>,
  transcript?: Transcript
): Effect.Effect<Ending, RunError | CatalogError> =>
  Effect.withFiber((fiber) => {
    const call = frameOf(fiber)
    const { meter, transcript: history } = progressOf(spec, call, input, transcript)
    const frame = withTree(call, { meter })
    const outer = fiber.context
    const looping = Effect.suspend(() => {
      setFrame(fiber, frame)
      return Effect.andThen(emit(frame, { _tag: "AgentStarted", agentId: spec.id, input }), loop(spec, frame, history))
    })
    return Effect.matchEffect(
      Effect.onExitPrimitive(looping, () => {
        fiber.setContext(outer)
      }),
      {
        onFailure: (reason) => Effect.fail(failure(spec.id, reason, history, meter)),
        onSuccess: (ending) => finish(spec.id, frame, ending, history)
      }
    )
  })

/** An ending as the result of a tool call. */
export const toContent = ({ output, stopReason, text }: Ending): Content => {
  if (output) return new Content([{ type: "data", data: output.json }])
  const note = stopReason === "done" ? [] : [`[The agent stopped early: ${stopReason}.]`]
  return new Content([text, ...note].map((text) => ({ type: "text", text })))
}
