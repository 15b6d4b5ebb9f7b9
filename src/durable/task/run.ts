/**
 * The work of a run that is an A2A task: one call to a skill of any kind of agent, or to a server's `onMessage`.
 */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { toWirePart } from "../../a2a/protocol.ts"
import { readParentSpan } from "../../a2a/server/caller.ts"
import { Inbound } from "../../a2a/server/inbound.ts"
import { readCall, type SkillCall } from "../../a2a/server/input.ts"
import { logUnplanned, resultTooLarge } from "../../a2a/server/reports.ts"
import { type Agent, specOf } from "../../agent/definition.ts"
import type { Log, Rewind } from "../../agent/log.ts"
import type * as Loop from "../../agent/loop.ts"
import { withLog } from "../../agent/run.ts"
import { enter, type Sink, withDeadline, withTree } from "../../call/frame.ts"
import { CatalogError } from "../../errors/CatalogError.ts"
import { RunError } from "../../errors/RunError.ts"
import { ToolError, ToolReason, withoutDefectText } from "../../errors/ToolError.ts"
import type { AgentCard } from "../../message/card.ts"
import { type Part, toText } from "../../message/Message.ts"
import { invoke } from "../../tool/pipeline.ts"
import type { Outcome } from "../records.ts"
import { type Ending, isRawAgentId, type TaskCall } from "./records.ts"
import { failureEnding } from "./status.ts"

/** What a task adds to its run's outcome. */
export interface TaskEnd {
  /** What its caller is told. */
  readonly ending?: Ending
  /** Whether it failed outside an agent's loop, which would have emitted `AgentFailed`. */
  readonly isUnannounced?: boolean
}

export interface TaskSetup {
  readonly runId: string
  readonly log: Log
  readonly rewind: Rewind
  /** Until the run's deadline, in milliseconds. */
  readonly timeout: number
}

const decodeReason = Schema.decodeUnknownSync(ToolReason)

/** The call that a task makes of this agent, or why it can make none. */
export const taskCall = (
  agent: Agent,
  { hasBegun, message, resultBytes, skill }: TaskCall
): Result.Result<SkillCall, string> => {
  const [tool] = isRawAgentId(agent.id) ? agent.tools : []
  return tool
    ? Result.succeed({ tool, input: { resultBytes }, attachments: [] })
    : Result.mapError(
        readCall(agent, skill, message, hasBegun),
        (reason) =>
          `its message no longer fits ${skill === undefined ? "a skill" : `the skill ${JSON.stringify(skill)}`}: ${reason.message}`
      )
}

export const inboundOf = (taskId: string, { contextId, message, principal, team }: TaskCall): Inbound =>
  // The server read these cards before it stored them.
  ({ message, team: structuredClone(team) as ReadonlyArray<AgentCard>, principal, taskId, contextId })

const completion = (agent: Agent, { eventBytes, resultBytes }: TaskCall, result: ReadonlyArray<Part>): Ending => {
  const state = "TASK_STATE_COMPLETED"
  if (isRawAgentId(agent.id)) return { state, text: result.length > 0 ? toText(result) : undefined }
  const parts = result.map(toWirePart)
  const bytes = Buffer.byteLength(JSON.stringify(parts))
  return bytes > resultBytes ? failureEnding(resultTooLarge(bytes, resultBytes), eventBytes) : { state, parts }
}

/** Progress from another agent is stored with that agent's card, which only a task's streams read. */
const withSenders =
  (sink: Sink, { card }: Agent): Sink =>
  (event, sender) =>
    sink(event._tag === "Progress" && sender && sender !== card ? Object.assign({}, event, { sender }) : event, sender)

/** Makes a task's call, inside an attempt at its run. Text says why the run is blocked. */
export const runTask = Effect.fnUntraced(function* (
  agent: Agent,
  task: TaskCall,
  { log, rewind, runId: taskId, timeout }: TaskSetup
): Effect.fn.Return<(TaskEnd & { readonly outcome: Outcome }) | string> {
  const { eventBytes, maxDepth, path, refusal, traceparent } = task
  const entered = yield* enter({ timeout })
  const sink = entered.tree.sink && withSenders(entered.tree.sink, agent)
  const frame = Object.assign(withTree(entered, { maxDepth, sink }), { path })
  const { meter } = frame.tree
  log.open(meter, rewind)
  const failure = (reason: RunError["reason"]): Outcome => ({
    error: new RunError({ agentId: agent.id, reason, messages: log.messages, usage: meter.usage })
  })
  if (refusal !== undefined) {
    const reason = decodeReason(refusal)
    const ending = failureEnding(reason, eventBytes, "TASK_STATE_REJECTED")
    return { outcome: failure(new ToolError({ tool: task.skill ?? agent.id, reason })), ending, isUnannounced: true }
  }
  const read = taskCall(agent, task)
  if (Result.isFailure(read)) return read.failure

  const { attachments, input } = read.success
  let answer: Loop.Ending | undefined
  const tool = { ...withLog(read.success.tool, log, (ended) => (answer = ended)), timeout: task.timeout ?? Infinity }
  const quiet = specOf(agent.card) !== undefined
  const called = withDeadline(
    invoke(frame, tool, { name: tool.id, input, attachments, quiet }),
    timeout,
    (reason) => new ToolError({ tool: tool.id, reason })
  )
  const parent = readParentSpan({ headers: { traceparent }, remoteAddress: undefined })
  const traced = parent === undefined ? called : Effect.withParentSpan(called, parent, { captureStackTrace: false })
  const result = yield* Effect.result(Effect.provideService(traced, Inbound, inboundOf(taskId, task)))

  if (Result.isSuccess(result)) {
    const { agentId = agent.id, stopReason = "done", text = toText(result.success) } = answer ?? {}
    const outcome = { result: { agentId, text, messages: log.messages, usage: meter.usage, stopReason } }
    return { outcome, ending: completion(agent, task, result.success) }
  }
  yield* logUnplanned(result.failure)
  const { cause } = result.failure
  const error = withoutDefectText(result.failure)
  const ending = failureEnding(error.reason, eventBytes)
  if (quiet && cause instanceof CatalogError) return { outcome: { error: cause }, ending }
  if (quiet && cause instanceof RunError) return { outcome: failure(cause.reason), ending }
  const isLate = error.reason._tag === "TimedOut" && error.reason.limit === "deadline"
  return { outcome: failure(isLate ? error.reason : error), ending, isUnannounced: true }
})
