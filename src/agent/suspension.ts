/**
 * Runs that stop when they need a person, and go on later from a state that their user has stored.
 */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import type { CatalogError } from "../call/CatalogError.ts"
import { inFrame, nextKey } from "../call/frame.ts"
import { type Answer, isAnswer } from "../call/inputRequest.ts"
import { CannotResume, RunError, Suspended } from "../call/RunError.ts"
import { enter } from "../call/tree.ts"
import { noUsage } from "../message/usage.ts"
import { toJson } from "../tool/result.ts"
import * as Conversation from "./Conversation.ts"
import type { ModelAgent } from "./make.ts"
import { replay } from "./replay/replay.ts"
import { inMemory, limitsOf, seal, type State, unseal } from "./replay/state.ts"
import { type RunOptions, type RunResult, runToEnd } from "./run.ts"

const runFrom = Effect.fnUntraced(function* <I, O, R>(
  agent: ModelAgent<I, O, R>,
  start: Omit<State, "runId"> & { readonly runId?: string },
  { conversation = Conversation.make(start.history), timeout, ...options }: RunOptions
): Effect.fn.Return<RunResult<O>, RunError | CatalogError, R> {
  const frame = yield* enter({ ...options, timeout, onInput: undefined })
  const { meter, runId } = frame.tree
  const state = { runId: `${runId}/${nextKey(frame)}`, ...start }
  const journal = inMemory(state)
  // The stored input is the JSON of an `I`, and is validated like any other.
  const body = runToEnd(agent, state.input as I, { conversation, timeout })
  const outcome = yield* inFrame(frame, replay(journal, state.runId, body))
  if (outcome._tag === "Ended") return outcome.value

  const reason =
    outcome._tag === "Misfit"
      ? new CannotResume({ detail: `the agent no longer fits its journal: ${outcome.detail}` })
      : new Suspended({ pending: outcome.pending, state: seal(journal.state(outcome.pending)) })
  return yield* new RunError({ agentId: agent.id, reason, messages: conversation.messages, usage: meter.usage })
})

/**
 * Runs an agent until it answers. Inside a tool, the run joins that tool's call tree. Interrupting it interrupts every
 * descendant and waits for them. With `[]` for input it goes on from the end of `conversation`.
 */
export const run = <I, O, R>(
  agent: ModelAgent<I, O, R>,
  input: NoInfer<I>,
  options: RunOptions = {}
): Effect.Effect<RunResult<O>, RunError | CatalogError, R> => {
  const { onInput } = options
  if (onInput !== "suspend") return runToEnd(agent, input, { ...options, onInput })
  return Effect.suspend(() => {
    const start = {
      agentId: agent.id,
      input: toJson(input, "the input of a run that may be suspended"),
      history: options.conversation?.messages ?? [],
      limits: limitsOf(options),
      hadContext: options.context !== undefined
    }
    return runFrom(agent, { ...start, steps: {}, notes: {}, events: [], answers: {}, pending: [] }, options)
  })
}

/** What a resumed run is given anew. Its other limits and its metadata are in its state. */
export interface ResumeOptions extends Pick<RunOptions, "timeout" | "context" | "metadata" | "onEvent"> {}

const faultIn = (state: State, agentId: string, answers: unknown, hasContext: boolean): string | undefined => {
  if (state.agentId !== agentId) return `its state is of the agent "${state.agentId}"`
  if (state.hadContext && !hasContext) return "it had a context, which is never stored; pass it again in the options"
  if (!Predicate.isObject(answers)) return "the answers must be an object, keyed by the ids of the pending requests"
  const pending = state.pending.map(({ id }) => id)
  for (const [id, answer] of Object.entries(answers)) {
    if (Object.hasOwn(state.answers, id)) return `the request "${id}" has been answered already`
    if (!pending.includes(id)) return `there is no request "${id}" (pending: ${pending.join(", ")})`
    if (!isAnswer(answer)) return `the answer to "${id}" must be text, a boolean or null`
  }
  return undefined
}

/**
 * Goes on with a suspended run, given answers by request id. It suspends again if it still needs a person.
 * Finished steps are read from `state`; the rest run each time that it is resumed, so resume a state only once.
 */
export const resume = <I, O, R>(
  agent: ModelAgent<I, O, R>,
  state: unknown,
  answers: Readonly<Record<string, Answer>>,
  options: ResumeOptions = {}
): Effect.Effect<RunResult<O>, RunError | CatalogError, R> =>
  Effect.suspend(() => {
    const refuse = (reason: CannotResume): RunError =>
      new RunError({ agentId: agent.id, reason, messages: [], usage: noUsage })
    const read = unseal(state)
    if (Result.isFailure(read)) return refuse(read.failure)
    const stored = read.success
    const detail = faultIn(stored, agent.id, answers, options.context !== undefined)
    if (detail !== undefined) return refuse(new CannotResume({ detail }))

    const { context, onEvent, timeout } = options
    const metadata = { ...stored.limits.metadata, ...options.metadata }
    const answered = { ...stored, answers: { ...stored.answers, ...answers } }
    return runFrom(agent, answered, { ...stored.limits, context, metadata, onEvent, timeout })
  })
