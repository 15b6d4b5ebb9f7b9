/**
 * One attempt at a model-driven agent's `ask` skill: the loop, between its first and last events.
 */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { CatalogError } from "../call/CatalogError.ts"
import { currentFrame, emit, inFrame, withTree } from "../call/frame.ts"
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

export const work = Effect.fnUntraced(function* (
  spec: Spec,
  input: ReadonlyArray<Part>,
  transcript?: Transcript
): Effect.fn.Return<Ending, RunError | CatalogError> {
  const call = yield* currentFrame
  let progress = kept.get(call.children)
  if (progress === undefined) {
    progress = { transcript: transcript ?? new Transcript(), meter: new Meter(call.tree.meter, spec.tokenBudget) }
    if (input.length > 0) progress.transcript.add({ role: "user", parts: input })
    kept.set(call.children, progress)
  }
  const { meter, transcript: history } = progress
  const frame = withTree(call, { meter })
  const agentId = spec.id

  yield* emit(frame, { _tag: "AgentStarted", agentId, input })
  const ended = yield* Effect.result(inFrame(frame, loop(spec, frame, history)))
  if (Result.isFailure(ended)) return yield* failure(agentId, ended.failure, history, meter)
  const ending = ended.success
  const { output, stopReason, text } = ending
  const result = {
    text,
    output: output ? output.json : text,
    messages: history.messages,
    usage: meter.usage,
    stopReason
  }
  yield* emit(frame, { _tag: "AgentFinished", agentId, result })
  return ending
})

/** An ending as the result of a tool call. */
export const toContent = ({ output, stopReason, text }: Ending): Content => {
  if (output) return new Content([{ type: "data", data: output.json }])
  const note = stopReason === "done" ? [] : [`[The agent stopped early: ${stopReason}.]`]
  return new Content([text, ...note].map((text) => ({ type: "text", text })))
}
