/**
 * The one loop behind `Agent.run`, `Agent.stream` and every sub-agent: prepare a step, ask the model, run its calls,
 * and decide whether to go round again.
 */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { emit, type Frame } from "../call/frame.ts"
import * as Key from "../call/key.ts"
import type { CatalogError } from "../errors/CatalogError.ts"
import { MaxSteps, NoOutput, type RunReason } from "../errors/RunError.ts"
import { type Message, type Part, toText } from "../message/Message.ts"
import type { StoredReply } from "../model/definition.ts"
import { usageOf } from "../model/generate.ts"
import { activate, type Run } from "./active.ts"
import { judge, type Refusal, toFeedback } from "./answer.ts"
import { ask } from "./ask.ts"
import { holderOf } from "./handoffs.ts"
import { planStep, type StepPlan } from "./hooks.ts"
import { notRun, resultOf } from "./log.ts"
import { show } from "./modelStep.ts"
import type { Output } from "./output.ts"
import { hasMoreToRead, mayBeSteered, readInbox } from "./steering.ts"
import type { Turn } from "./toolTurn.ts"

export interface Ending {
  /** The agent that answered. */
  readonly agentId: string
  readonly text: string
  readonly output: Output | undefined
  readonly stopReason: string
  /** The result of the `final` tool that ended the run, if one did. */
  readonly parts?: ReadonlyArray<Part> | undefined
}

/** Goes on from the end of the log until an agent answers. */
export const loop = Effect.fnUntraced(function* (
  run: Run,
  frame: Frame
): Effect.fn.Return<Ending, RunReason | CatalogError> {
  const { first, log, view } = run
  const { maxSteps, onLimit } = first
  let agent = yield* activate(run, frame, holderOf(first, log), Key.toolList(frame))
  let key = Key.modelStep(frame, 0)
  /** Set once a limit is reached and the model has one last call. */
  let limit: "maxSteps" | "tokenBudget" | "costBudget" | undefined
  /** What was wrong with the last step's answer, if it gave one. */
  let refusal: Refusal | undefined

  for (let count = 0, repairs = 0; ; count++) {
    // Prepare.
    if (mayBeSteered(frame, log)) yield* readInbox(agent.frame, log, agent.guards, key, "inbox")
    if (count >= maxSteps && limit === undefined) {
      if (onLimit === "fail") return yield* new MaxSteps({ maxSteps, ...(refusal && { detail: refusal.detail }) })
      limit = "maxSteps"
    }
    const plan = agent.spec.beforeStep || frame.tree.journal ? yield* planStep(agent, log, key, count) : unchanged

    // Ask.
    const { asked, held, step } = yield* ask(run, agent, key, plan, limit !== undefined)
    key = Key.modelStep(frame, step.index + 1)
    if (Result.isFailure(asked)) {
      if (asked.failure._tag !== "BudgetSpent" || onLimit === "fail") return yield* asked.failure
      limit = asked.failure.budget ?? "tokenBudget"
      continue
    }
    const { askedAt, repliedAt, reply } = asked.success
    const { stopReason } = reply
    const message = toMessage(reply, log.position)
    const isLast = limit !== undefined || stopReason === "refusal"

    // Run its calls.
    const calls = isLast ? [] : message.toolCalls
    let exit: Turn["exit"]
    if (calls.length > 0) {
      const turn: Turn = { key: step.frame.key, calls, position: log.add(message), stopReason, allowed: plan.tools }
      yield* agent.runCalls(turn)
      exit = turn.exit
    }

    // Decide. An answer that `checkOutput` has not passed goes in no event, and is shown only to the model.
    const text = exit?.final ? toText(exit.final) : calls.length === 0 ? reply.text : undefined
    const isChecked = calls.length === 0 && held !== undefined
    if (calls.length === 0 && !isChecked) addAnswer(run, message)
    const shown = isChecked ? show(step.frame, held, reply.text) : Effect.void
    const verdict =
      text === undefined ? undefined : yield* judge(first, agent, { text, step: step.frame.key, show: shown })
    refusal = verdict && Result.isFailure(verdict) ? verdict.failure : undefined
    if (isChecked && refusal) view.addAside(message)
    else if (isChecked) addAnswer(run, message)
    const usage = usageOf(agent.spec.id, reply)
    yield* emit(step.frame, { _tag: "StepFinished", model: reply.model, stopReason, usage, askedAt, repliedAt })

    if (refusal !== undefined) {
      if (stopReason === "refusal" && !limit && !held)
        return yield* new NoOutput({ detail: `the model refused: ${text}` })
      if (isLast || repairs++ >= agent.spec.maxRepairs) return yield* new NoOutput(refusal)
      if (!exit && !isChecked) yield* emit(step.frame, { _tag: "Retrying", attempt: repairs, error: refusal.detail })
      if (isChecked) view.addAside(toFeedback(refusal))
      else log.add(toFeedback(refusal))
    } else if (text !== undefined && verdict && Result.isSuccess(verdict)) {
      const isSteered = mayBeSteered(frame, log) && (yield* hasMoreToRead(frame, log, key))
      if (!isSteered || limit !== undefined) {
        // No model call is left for such a message, but the conversation keeps it.
        if (isSteered) yield* readInbox(agent.frame, log, agent.guards, key, "inbox")
        const reason = limit ?? (exit || stopReason === "toolCalls" ? "done" : stopReason)
        return { agentId: agent.spec.id, text, output: verdict.success, stopReason: reason, parts: exit?.final }
      }
    }
    if (exit?.handoff) {
      const target = holderOf(first, log)
      yield* emit(step.frame, { _tag: "HandedOff", from: agent.spec.id, to: target.id })
      agent = yield* activate(run, frame, target, Key.decision(key, "tools"))
    }
  }
})

const unchanged: StepPlan = {}

type Reply = Message & { readonly role: "assistant" }

/** The message for a reply that will stand at `position`. A call whose id is blank or taken in this reply gets one. */
const toMessage = (reply: StoredReply, position: number): Reply => {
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

/** Logs a reply whose calls, if it has any, will not run. */
const addAnswer = ({ log }: Run, message: Reply): void => {
  const position = log.add(message)
  message.toolCalls.forEach((call, at) => log.replace(position + at, resultOf(call, notRun)))
}
