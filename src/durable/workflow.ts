/**
 * The workflow behind every durable run: replay it until it ends, and suspend whenever it can only wait.
 */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as DurableClock from "effect/workflow/DurableClock"
import * as DurableDeferred from "effect/workflow/DurableDeferred"
import * as Workflow from "effect/workflow/Workflow"
import { WorkflowEngine, WorkflowInstance } from "effect/workflow/WorkflowEngine"
import * as Conversation from "../agent/Conversation.ts"
import type { ModelAgent } from "../agent/make.ts"
import { runToEnd } from "../agent/run.ts"
import { CurrentFrame, enter, inFrame } from "../call/frame.ts"
import { CannotResume, RunError, type RunReason } from "../errors/RunError.ts"
import { Cancelled, TimedOut, toToolError } from "../errors/ToolError.ts"
import { replay } from "../journal/attempt.ts"
import { noUsage } from "../message/usage.ts"
import type { DurableError } from "./DurableError.ts"
import { Owns } from "./engines.ts"
import { hasEnded, type RunRequest, type Outcome, type Row, type State } from "./records.ts"
import { sqlJournal } from "./sqlJournal.ts"
import { retryWhileDown, type Store } from "./store.ts"

export const Run = Workflow.make("effect-troupe/Run", {
  payload: { runId: Schema.String, execution: Schema.String },
  idempotencyKey: ({ execution }) => execution
})

/** An answer, a cancel and the deadline all end the wait of an attempt through this one signal. */
const alarm = (attempt: number, duration = 0): DurableClock.DurableClock =>
  DurableClock.make({ name: `wake/${attempt}`, duration })

/** Makes sure that a run is under way, and sees what has been stored for it so far. Doing so twice is harmless. */
export const wake = Effect.fnUntraced(function* ({ attempt, execution, runId, state }: Row) {
  if (hasEnded(state)) return
  const executionId = yield* Run.execute({ runId, execution }, { discard: true, detached: true })
  if (attempt === 0) return
  const { deferred } = alarm(attempt)
  const token = DurableDeferred.tokenFromExecutionId(deferred, { workflow: Run, executionId })
  yield* DurableDeferred.succeed(deferred, { token, value: undefined })
})

/** What a runner has to run with. */
export interface Host {
  readonly store: Store
  /** What they require is in `services`. */
  readonly agents: ReadonlyMap<string, ModelAgent<unknown, unknown>>
  readonly services: Context.Context<never>
}

interface AttemptResult {
  readonly state: State
  readonly outcome: Outcome
}

const blocked = (agentId: string, detail: string): AttemptResult => ({
  state: "blocked",
  outcome: { error: new RunError({ agentId, reason: new CannotResume({ detail }), messages: [], usage: noUsage }) }
})

/** Gives nothing if the run waits for a person. */
const attemptOnce = Effect.fnUntraced(function* (
  { agents, services, store }: Host,
  row: Row,
  { context, deadline = Infinity, history, input, limits }: RunRequest
): Effect.fn.Return<AttemptResult | undefined, DurableError, WorkflowEngine | WorkflowInstance> {
  const { agentId, runId } = row
  const timeout = Math.max(0, deadline - (yield* Clock.currentTimeMillis))
  const cancelled = new Cancelled({})
  const ending = row.cancelling ? cancelled : timeout === 0 ? new TimedOut({ limit: "deadline", millis: 0 }) : undefined
  const conversation = Conversation.make(history)
  const failed = (reason: RunReason): AttemptResult => ({
    state: reason === cancelled ? "cancelled" : "failed",
    outcome: { error: new RunError({ agentId, reason, messages: conversation.messages, usage: conversation.usage }) }
  })
  const agent = agents.get(agentId)
  if (agent === undefined) return ending ? failed(ending) : blocked(agentId, "this runner does not have the agent")

  const journal = yield* sqlJournal(store, row, ending !== undefined)
  const isCancelled = Effect.map(store.row(runId), ({ cancelling }) => (cancelling ? failed(cancelled) : undefined))
  const work = runToEnd(agent, input, { conversation, timeout: ending ? undefined : timeout }).pipe(
    Effect.match({
      onSuccess: (result): AttemptResult => ({ state: "completed", outcome: { result } }),
      onFailure: (error): AttemptResult =>
        error._tag === "CatalogError" && row.attempt > 1
          ? blocked(agentId, error.message)
          : { state: "failed", outcome: { error } }
    }),
    Effect.catchDefect((defect) => Effect.succeed(failed(toToolError(agentId, defect))))
  )
  // A cancel interrupts from inside, so unlike a runner that stops it reaches the remote tasks.
  const body = ending
    ? work
    : Effect.raceFirst(
        work,
        Effect.map(store.until("state", runId, isCancelled), () => undefined)
      )
  const replayed = yield* Effect.flatMap(enter({ ...limits, context }), (frame) =>
    inFrame(frame, replay(journal, row.execution, body))
  ).pipe(
    Effect.tap(journal.flush),
    Effect.provideService(CurrentFrame, undefined),
    Effect.provideContext(services),
    Effect.raceFirst(journal.lost)
  )

  if (replayed._tag === "Ended") return replayed.value ?? failed(cancelled)
  if (ending) return failed(ending)
  if (replayed._tag === "Mismatch") return blocked(agentId, `the agent no longer fits its journal: ${replayed.detail}`)
  const asked = replayed.pending.map(({ id }) => id)
  yield* retryWhileDown(store.keepRequests(runId, asked))
  return undefined
})

const drive = Effect.fnUntraced(function* (host: Host, row: Row) {
  const { store } = host
  const order = yield* Effect.result(retryWhileDown(store.order(row.runId)))
  const attempted = Result.isSuccess(order)
    ? yield* Effect.result(attemptOnce(host, row, order.success))
    : Result.fail(order.failure)
  // The run has another owner, or will have: this attempt leaves no result.
  if (Result.isFailure(attempted) && attempted.failure.reason._tag !== "Damaged") return yield* Effect.interrupt

  const verdict = Result.getOrElse(attempted, ({ message }) => blocked(row.agentId, message))
  if (verdict !== undefined) yield* Effect.orDie(retryWhileDown(store.settle(row, verdict.state, verdict.outcome)))
  if (verdict !== undefined && hasEnded(verdict.state)) return

  const deadline = Result.isSuccess(order) ? order.success.deadline : undefined
  const clock = alarm(row.attempt, Math.max(0, (deadline ?? 0) - (yield* Clock.currentTimeMillis)))
  const { executionId } = yield* WorkflowInstance
  if (deadline !== undefined && verdict === undefined)
    yield* (yield* WorkflowEngine).scheduleClock(Run, { executionId, clock })
  // No branch is at work now, so the suspension interrupts nothing.
  yield* DurableDeferred.await(clock.deferred)
})

export const perform = Effect.fnUntraced(function* (host: Host, { execution, runId }: typeof Run.payloadSchema.Type) {
  const [owns, { executionId }] = [yield* Owns, yield* WorkflowInstance]
  // To begin fences out the attempt before, which only the owner may do. Interrupted, the engine asks again or hands over.
  const begin = Effect.flatMap(owns(executionId), (isOwner) =>
    isOwner
      ? Effect.orDie(retryWhileDown(host.store.begin(execution, runId)))
      : Effect.delay(Effect.interrupt, "250 millis")
  )
  for (let row = yield* begin; row !== undefined; row = yield* begin) {
    // A defect of the engine, such as an outage brings, must not become the workflow's result.
    yield* Effect.catchCauseIf(drive(host, row), Cause.hasDies, (cause) =>
      Effect.andThen(Effect.logWarning(`The durable run "${runId}" will be replayed`, cause), Effect.sleep("1 second"))
    )
  }
})
