/**
 * What a process can do with the runs in its store.
 */
import { randomUUID } from "node:crypto"
import * as Clock from "effect/Clock"
import { MessageStorage } from "effect/cluster/MessageStorage"
import { Sharding } from "effect/cluster/Sharding"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { Scope } from "effect/Scope"
import { WorkflowEngine } from "effect/workflow/WorkflowEngine"
import type { Agent } from "../agent/definition.ts"
import { digest } from "../call/key.ts"
import { CurrentReferee, type Referee } from "../call/referee.ts"
import { type Answer, isAnswer } from "../message/inputRequest.ts"
import { checkInput, checkSameAgent } from "./admission.ts"
import type { Host } from "./attemptRun.ts"
import {
  type DurableError,
  durableError,
  InvalidInput,
  RunIdReused,
  unavailable,
  UnknownAgent
} from "./DurableError.ts"
import type { Engine } from "./engines.ts"
import { type Row, type RunRequest } from "./records.ts"
import type { Query, Store } from "./store.ts"
import { forget, registerWorkflow, wake } from "./workflow.ts"

export class Runner {
  readonly store: Store
  /** Set if the runs are part of a strict test, whose mistakes must reach those who wait for them. */
  readonly referee: Referee | undefined
  private readonly agents: Host["agents"]
  private readonly engine: Context.Context<Engine>
  private readonly scope: Scope

  constructor({ agents, services, store }: Host, engine: Context.Context<Engine>, scope: Scope) {
    this.store = store
    this.referee = Context.get(services, CurrentReferee)
    this.agents = agents
    this.engine = engine
    this.scope = scope
  }

  /** Takes up the runs that were left with something new to look at. The engine resumes those that were at work. */
  static start = Effect.fnUntraced(function* (host: Host, drainTimeout: number) {
    const { store } = host
    const engine = yield* Effect.context<Engine>()
    const runner = new Runner(host, Context.pick(WorkflowEngine, Sharding, MessageStorage)(engine), yield* Effect.scope)
    yield* store.unblockAll()
    yield* registerWorkflow(host, drainTimeout)
    yield* runner.wakeDue()
    yield* runner.wakeDue().pipe(Effect.ignore, Effect.delay("5 seconds"), Effect.forever, Effect.forkScoped)
    return runner
  })

  /** Whoever stored a run, an answer or a cancel may have died, or lost the database, before waking the run. */
  private wakeDue(): Query<void> {
    return Effect.flatMap(
      this.store.due(),
      Effect.forEach((row) => this.wake(row), { discard: true })
    )
  }

  private wake(row: Row): Query<void> {
    return Effect.catchDefect(Effect.provideContext(wake(row), this.engine), (defect) =>
      unavailable(`the run "${row.runId}" is stored, and goes on when the database is back`, defect)
    )
  }

  /** Tells a run that something has been stored for it. */
  notify(runId: string): Query<void> {
    return Effect.andThen(
      this.store.changes.notify("state", runId),
      Effect.flatMap(this.store.row(runId), (row) => (row.due ? this.wake(row) : Effect.void))
    )
  }

  /** The same, for a caller who need not wait for the run's owner. If this fails, `wakeDue` makes up for it. */
  notifyInBackground(runId: string): Effect.Effect<void> {
    return Effect.asVoid(Effect.forkIn(Effect.ignore(this.notify(runId)), this.scope))
  }

  /** The layer's agent that a caller means by `given`. */
  agentFor(given: Agent<unknown>): Effect.Effect<Agent, DurableError> {
    const agent = this.agents.get(given.id)
    return agent === undefined
      ? durableError(new UnknownAgent({ agentId: given.id, known: [...this.agents.keys()] }))
      : Effect.as(checkSameAgent(given, agent), agent)
  }

  /** Starts a run, or joins the one that has this id and the same input. */
  submit(runId: string, given: Agent<unknown>, request: RunRequest): Query<void> {
    const { store } = this
    const agentId = given.id
    return Effect.gen({ self: this }, function* () {
      const agent = yield* this.agentFor(given)
      // A run that exists may be joined, though its agent's schema has changed since.
      yield* Effect.catch(checkInput(agent, request.input, request.history.length > 0), (refusal) =>
        Effect.catchTag(store.row(runId), "DurableError", () => refusal)
      )
      yield* store.create({ runId, agentId, execution: randomUUID() }, request)
      const [row, stored] = [yield* store.row(runId), yield* store.request(runId)]
      const gist = ({ context, history, input }: RunRequest): string => digest([input, history, context])
      if (row.agentId !== agentId || row.thread !== null || gist(stored) !== gist(request)) {
        return yield* durableError(new RunIdReused({ runId }))
      }
      if (row.due) yield* this.wake(row)
    })
  }

  answer(runId: string, requestId: string, answer: Answer): Query<void> {
    return isAnswer(answer)
      ? Effect.andThen(this.store.answer(runId, requestId, answer), this.notify(runId)).pipe(
          Effect.onInterrupt(() => this.notifyInBackground(runId))
        )
      : durableError(new InvalidInput({ detail: "an answer must be text, a boolean or null" }))
  }

  /** A turn in a queue has no work to stop, so this does not wait for its turn to come. */
  cancel(runId: string): Query<void> {
    const { store } = this
    return Effect.gen({ self: this }, function* () {
      yield* store.row(runId)
      yield* store.markCancelling(store.sql`run_id = ${runId}`)
      yield* this.notify(runId)
      if ((yield* store.row(runId)).state !== "queued") yield* store.ended(runId)
    }).pipe(Effect.onInterrupt(() => this.notifyInBackground(runId)))
  }

  /** Deletes the engine's rows. They go before ours, so a delete that is cut short leaves runs to be deleted again. */
  forget(rows: ReadonlyArray<Row>): Effect.Effect<void, DurableError> {
    return Effect.provideContext(Effect.forEach(rows, forget, { discard: true }), this.engine)
  }

  prune(age: number): Query<number> {
    const { store } = this
    return Effect.gen({ self: this }, function* () {
      const rows = yield* store.endedBy((yield* Clock.currentTimeMillis) - age)
      for (const row of rows) yield* Effect.andThen(this.forget([row]), store.remove(row))
      if (rows.length > 0) yield* Effect.ignore(store.eraseDeleted({ rebuild: false }))
      return rows.length
    })
  }
}
