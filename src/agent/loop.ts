/**
 * The one loop behind `Agent.run`, `Agent.stream` and every sub-agent: ask the model, run its calls, and again.
 */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type { CatalogError } from "../call/CatalogError.ts"
import { childFrame, emit, type Frame } from "../call/frame.ts"
import { MaxSteps, NoOutput, type RunReason } from "../call/RunError.ts"
import { type Prompt, usageOf } from "../model/generate.ts"
import type { Offer } from "../tool/offer.ts"
import { equip } from "./equipment.ts"
import { modelOf, modelStep, toMessage } from "./modelStep.ts"
import { type Output, readOutput } from "./output.ts"
import type { Spec } from "./spec.ts"
import { makeToolTurn } from "./toolTurn.ts"
import { notRun, resultOf, type Transcript } from "./transcript.ts"

export interface Ending {
  readonly text: string
  readonly output: Output | undefined
  readonly stopReason: string
}

const promptOf = (spec: Spec, tools: Offer, transcript: Transcript, isLast: boolean): Prompt => ({
  agentId: spec.id,
  instructions: spec.instructions,
  messages: transcript.soFar,
  tools: tools.definitions,
  toolChoice: isLast ? "none" : "auto",
  outputSchema: spec.outputSchema?.jsonSchema
})

/** Goes on from the end of `transcript` until the model answers. */
export const loop = Effect.fnUntraced(function* (
  spec: Spec,
  frame: Frame,
  transcript: Transcript
): Effect.fn.Return<Ending, RunReason | CatalogError> {
  const { id: agentId, maxSteps, onLimit, outputSchema } = spec
  const clock = yield* Clock.Clock
  const model = yield* modelOf(spec)
  const tools = yield* equip(spec, frame)
  const runCalls = makeToolTurn(spec, frame, tools, transcript)
  /** Set once a limit is reached and the model has one last call. */
  let limit: "maxSteps" | "tokenBudget" | undefined

  for (let index = 0; ; index++) {
    if (index >= maxSteps && limit === undefined) {
      if (onLimit === "fail") return yield* new MaxSteps({ maxSteps })
      limit = "maxSteps"
    }

    const step = childFrame(frame, `${frame.key}/${frame.restart}.${index}`)
    const askedAt = clock.currentTimeMillisUnsafe()
    const asked = yield* Effect.result(modelStep(model, promptOf(spec, tools, transcript, limit !== undefined), step))
    if (Result.isFailure(asked)) {
      if (asked.failure._tag !== "BudgetSpent" || onLimit === "fail") return yield* asked.failure
      limit = "tokenBudget"
      continue
    }

    const reply = asked.success
    const repliedAt = clock.currentTimeMillisUnsafe()
    const { stopReason, text } = reply
    const message = toMessage(reply, transcript.position)
    const position = transcript.add(message)

    const isLast = limit !== undefined || stopReason === "refusal"
    if (isLast) message.toolCalls.forEach((call, at) => transcript.replace(position + at, resultOf(call, notRun)))
    const calls = isLast ? [] : message.toolCalls
    if (calls.length > 0) yield* runCalls({ key: step.key, calls, position, isCut: stopReason === "length" })
    const usage = usageOf(agentId, reply)
    yield* emit(step, { _tag: "StepFinished", model: reply.model, stopReason, usage, askedAt, repliedAt })
    if (calls.length > 0) continue

    const ending = { text, stopReason: limit ?? (stopReason === "toolCalls" ? "done" : stopReason) }
    if (outputSchema === undefined) return { ...ending, output: undefined }
    const output = yield* Effect.result(readOutput(outputSchema, text))
    if (Result.isSuccess(output)) return { ...ending, output: output.success }
    if (isLast) return yield* new NoOutput({ detail: limit ? output.failure : `the model refused: ${text}` })
    const mend = `Your answer cannot be used: ${output.failure}. Answer again with only JSON that fits the schema.`
    transcript.add({ role: "user", parts: [{ type: "text", text: mend }] })
  }
})
