/**
 * The "ask" of the loop: makes the step's request fit the model's window, and sends it.
 */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { childFrame, type Frame } from "../call/frame.ts"
import * as Key from "../call/key.ts"
import type { StoredReply } from "../model/definition.ts"
import type { Prompt } from "../model/generate.ts"
import type { Active, Run } from "./active.ts"
import { compact, isOverflow } from "./compaction.ts"
import type { DecisionError, StepPlan } from "./hooks.ts"
import { type Answered, askModel } from "./modelStep.ts"
import { mayBeSteered, readInbox } from "./steering.ts"

/** A step's request may overflow this often, each time after a harder compaction, before the run gives up. */
const maxOverflows = 6

interface Asked {
  readonly asked: Result.Result<Answered, DecisionError>
  /** The last model call. One that follows an overflow has the next key, though it belongs to the same step. */
  readonly step: { readonly frame: Frame; readonly index: number }
  /** The model's reasoning, if its reply is held back for `checkOutput`. */
  readonly held: Array<string> | undefined
}

/** In its last call a model still sees the tools, since prompt caches depend on them, but may call none. */
const promptOf = ({ view }: Run, agent: Active, { tools }: StepPlan, isLast: boolean): Prompt => {
  const allowedTools = isLast || tools?.length === 0 ? [] : tools && agent.tools.toAllowed(tools)
  return {
    agentId: agent.spec.id,
    instructions: agent.instructions,
    messages: view.messages,
    tools: agent.tools.definitions,
    toolChoice: allowedTools?.length === 0 ? "none" : "auto",
    outputSchema: agent.spec.outputSchema?.jsonSchema,
    ...(allowedTools?.length ? { allowedTools } : undefined)
  }
}

/** Asks the model, with as much of the conversation as fits its window. */
export const ask = Effect.fnUntraced(function* (
  run: Run,
  agent: Active,
  firstKey: string,
  plan: StepPlan,
  isLast: boolean
): Effect.fn.Return<Asked, DecisionError> {
  const { log, view } = run
  const { frame, spec } = agent
  const held = spec.checkOutput && []
  const mayShow =
    held && ((reply: StoredReply) => !isLast && reply.stopReason !== "refusal" && reply.toolCalls.length > 0)
  let overflow: Asked | undefined
  for (let overflows = 0, index = Key.indexOf(firstKey); ; overflows++, index++) {
    const step = { frame: childFrame(frame, overflow ? Key.modelStep(frame, index) : firstKey), index }
    let isCompacted = false
    if (spec.compaction || frame.tree.journal) {
      const prompt = promptOf(run, agent, plan, isLast)
      const situation = { speaker: agent, view, prompt, step: step.frame, overflows, mayOverspend: isLast }
      const compacted = yield* Effect.result(compact(situation, spec.compaction))
      if (Result.isFailure(compacted)) return { asked: Result.fail(compacted.failure), step, held }
      isCompacted = compacted.success
    }
    if (overflow && !isCompacted) return overflow
    if (mayBeSteered(frame, log)) {
      const wasSlow = isCompacted || spec.beforeStep !== undefined
      yield* readInbox(frame, log, agent.guards, step.frame.key, "lateInbox", wasSlow)
    }

    const prompt = promptOf(run, agent, plan, isLast)
    const question = {
      prompt,
      step: step.frame,
      replies: agent.replies,
      mayOverspend: isLast,
      held,
      mayShow,
      chosen: plan.model
    }
    const asked = yield* Effect.result(askModel(agent, question))
    if (Result.isFailure(asked) && isOverflow(asked.failure) && overflows < maxOverflows) {
      overflow = { asked, step, held }
      continue
    }
    if (Result.isSuccess(asked)) {
      const { inputTokens = 0, outputTokens = 0 } = asked.success.reply.usage ?? {}
      if (inputTokens > 0) view.reported = { tokens: inputTokens + outputTokens, messages: prompt.messages.length + 1 }
      agent.replies++
    }
    // A reply that was checked stays held back in a replay, even if a deploy has removed the guard.
    const wasChecked = !held && frame.tree.journal?.hasFinished(Key.decision(step.frame.key, "checkOutput"))
    return { asked, step, held: wasChecked ? [] : held }
  }
})
