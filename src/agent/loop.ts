/**
 * The one loop behind `Agent.run`, `Agent.stream` and every sub-agent: prepare a step, ask the model, run its calls,
 * and decide whether to go round again.
 */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { childFrame, emit, type Frame, frameOf, setFrame, withTree } from "../call/frame.ts"
import * as Key from "../call/key.ts"
import { Meter } from "../call/meter.ts"
import { runStep } from "../call/step.ts"
import { CatalogError } from "../errors/CatalogError.ts"
import { ModelError } from "../errors/ModelError.ts"
import { BudgetSpent, MaxSteps, NoOutput, RunError, type RunReason } from "../errors/RunError.ts"
import { withCause } from "../errors/ToolError.ts"
import type { Message, Part } from "../message/Message.ts"
import { StoredReply } from "../model/definition.ts"
import { generate, type Prompt, usageOf } from "../model/generate.ts"
import * as Model from "../model/Model.ts"
import { Content } from "../tool/result.ts"
import type { Spec } from "./definition.ts"
import { notRun, resultOf, Log } from "./log.ts"
import { askAgain, type Output, readOutput } from "./output.ts"
import { type Prepared, prepareTools } from "./tools.ts"
import { makeToolTurn } from "./toolTurn.ts"
import { viewOf } from "./view.ts"

export interface Ending {
  readonly text: string
  readonly output: Output | undefined
  readonly stopReason: string
}

/** Goes on from the end of the log until the model answers. */
const loop = Effect.fnUntraced(function* (
  spec: Spec,
  frame: Frame,
  progress: Progress
): Effect.fn.Return<Ending, RunReason | CatalogError> {
  const { log } = progress
  const { id: agentId, maxSteps, onLimit, outputSchema } = spec
  const model = yield* modelOf(spec)
  const tools = yield* prepareTools(spec, frame, progress)
  const runCalls = makeToolTurn(spec, frame, tools, log)
  /** Set once a limit is reached and the model has one last call. */
  let limit: "maxSteps" | "tokenBudget" | undefined

  for (let index = 0; ; index++) {
    // Prepare.
    if (index >= maxSteps && limit === undefined) {
      if (onLimit === "fail") return yield* new MaxSteps({ maxSteps })
      limit = "maxSteps"
    }
    const stepFrame = childFrame(frame, Key.modelStep(frame, index))
    const view = viewOf(spec, tools, log, limit !== undefined)

    // Ask.
    const asked = yield* Effect.result(askModel(model, view, frame, stepFrame))
    if (Result.isFailure(asked)) {
      if (asked.failure._tag !== "BudgetSpent" || onLimit === "fail") return yield* asked.failure
      limit = "tokenBudget"
      continue
    }
    const { askedAt, repliedAt, reply } = asked.success
    const { stopReason, text } = reply
    const message = toMessage(reply, log.position)
    const position = log.add(message)

    // Run its calls.
    const isLast = limit !== undefined || stopReason === "refusal"
    if (isLast) message.toolCalls.forEach((call, at) => log.replace(position + at, resultOf(call, notRun)))
    const calls = isLast ? [] : message.toolCalls
    if (calls.length > 0) yield* runCalls({ key: stepFrame.key, calls, position, stopReason })
    const usage = usageOf(agentId, reply)
    yield* emit(stepFrame, { _tag: "StepFinished", model: reply.model, stopReason, usage, askedAt, repliedAt })

    // Decide.
    if (calls.length > 0) continue
    const ending = { text, stopReason: limit ?? (stopReason === "toolCalls" ? "done" : stopReason) }
    if (outputSchema === undefined) return { ...ending, output: undefined }
    const output = yield* Effect.result(readOutput(outputSchema, text))
    if (Result.isSuccess(output)) return { ...ending, output: output.success }
    if (isLast) return yield* new NoOutput({ detail: limit ? output.failure : `the model refused: ${text}` })
    log.add(askAgain(output.failure))
  }
})

const missing = Model.make({ name: "none", generate: () => ModelError.of("Missing") })

const modelOf = (spec: Spec): Effect.Effect<Model.Model> =>
  spec.model
    ? Effect.succeed(spec.model)
    : Effect.map(
        Effect.serviceOption(Model.Model),
        Option.getOrElse(() => missing)
      )

const StepError = Schema.Union([ModelError, BudgetSpent])

/** A model's reply, with when it was first asked and when it had answered. A replay gives the same times. */
interface Answered {
  readonly reply: StoredReply
  readonly askedAt: number
  readonly repliedAt: number
}

/** Asks the model, and counts its reply once: as it arrives, or afterwards if middleware answered in the model's place. */
const askModel = (
  model: Model.Model,
  prompt: Prompt,
  agent: Frame,
  step: Frame
): Effect.Effect<Answered, ModelError | BudgetSpent> =>
  Effect.clockWith((clock) => {
    let isCounted = false
    const count = (reply: StoredReply, meter: Meter): void => {
      isCounted = true
      if (reply.usage) meter.recordReply(reply.model, reply.usage)
      else meter.record(usageOf(prompt.agentId, reply))
    }
    // A journal gives the step a meter of its own, through the fiber's frame.
    const generated = Effect.withFiber((fiber) => {
      const { meter } = frameOf(fiber).tree
      return generate(model, prompt, step, (reply) => count(reply, meter))
    })
    let askedAt = clock.currentTimeMillisUnsafe()
    let repliedAt: number | undefined
    const asked = runStep(
      agent,
      {
        key: step.key,
        kind: "model",
        agentId: prompt.agentId,
        name: model.name,
        input: prompt,
        idempotent: true,
        onResult: (reply, meter) => isCounted || count(reply, meter),
        onReplay: ({ endedAt, startedAt }) => ([askedAt, repliedAt] = [startedAt, endedAt]),
        success: StoredReply,
        error: StepError
      },
      generated
    )
    return Effect.map(asked, (reply) => ({ reply, askedAt, repliedAt: repliedAt ?? clock.currentTimeMillisUnsafe() }))
  })

/** The message for a reply that will stand at `position`. A call whose id is blank or taken in this reply gets one. */
const toMessage = (reply: StoredReply, position: number): Message & { readonly role: "assistant" } => {
  const taken = new Set([""])
  const toolCalls = reply.toolCalls.map((call, index) => {
    const named = taken.has(call.id) ? { ...call, id: `call_${position}_${index}` } : call
    taken.add(named.id)
    return named
  })
  return {
    role: "assistant",
    parts: reply.text === "" ? [] : [{ type: "text", text: reply.text }],
    toolCalls,
    ...(reply.providerData !== undefined && { providerData: reply.providerData })
  }
}

/** What outlives a failed attempt at an agent's call, so that a restart resumes and its budget is not renewed. */
class Progress {
  readonly log: Log
  readonly meter: Meter
  prepared: Prepared | undefined = undefined

  constructor(log: Log, meter: Meter) {
    this.log = log
    this.meter = meter
  }
}

/** A run's error, with the work that it had done. */
export const failure = (
  agentId: string,
  reason: RunReason | CatalogError,
  { messages }: Log,
  { usage }: Meter
): RunError | CatalogError =>
  reason instanceof CatalogError ? reason : withCause(new RunError({ agentId, reason, messages, usage }), reason.cause)

const progressOf = (spec: Spec, { state, tree }: Frame, input: ReadonlyArray<Part>, log?: Log): Progress => {
  if (state.progress instanceof Progress) return state.progress
  const progress = (state.progress = new Progress(log ?? new Log(), new Meter(tree.meter, spec.tokenBudget)))
  if (log?.earlier) progress.meter.seedUsage(log.earlier)
  if (input.length > 0) progress.log.add({ role: "user", parts: input })
  return progress
}

const finish = (agentId: string, frame: Frame, ending: Ending, { messages }: Log): Effect.Effect<Ending> => {
  const { output, stopReason, text } = ending
  const result = { text, output: output ? output.json : text, messages, usage: frame.tree.meter.usage, stopReason }
  return Effect.as(emit(frame, { _tag: "AgentFinished", agentId, result }), ending)
}

/**
 * The work of a model-driven agent's `ask` skill: the loop, between its first and last events. It is not a generator,
 * which would hold twice as much memory for as long as the run lasts.
 */
export const work = (
  spec: Spec,
  input: ReadonlyArray<Part>,
  log?: Log
): Effect.Effect<Ending, RunError | CatalogError> =>
  Effect.withFiber((fiber) => {
    const call = frameOf(fiber)
    const progress = progressOf(spec, call, input, log)
    const { meter, log: history } = progress
    const frame = withTree(call, { meter })
    const outer = fiber.context
    const looping = Effect.suspend(() => {
      setFrame(fiber, frame)
      return Effect.andThen(emit(frame, { _tag: "AgentStarted", agentId: spec.id, input }), loop(spec, frame, progress))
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
