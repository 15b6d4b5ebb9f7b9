/**
 * What a process can do with the runs in its store.
 */
import { randomUUID } from "node:crypto"
import * as Clock from "effect/Clock"
import { MessageStorage } from "effect/cluster/MessageStorage"
import { Sharding } from "effect/cluster/Sharding"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { WorkflowEngine } from "effect/workflow/WorkflowEngine"
import type { Agent } from "../agent/definition.ts"
import { digest } from "../call/key.ts"
import { type Answer, isAnswer } from "../message/inputRequest.ts"
import { checkInput, checkSameAgent } from "./admission.ts"
import type { Host } from "./attemptRun.ts"
import { durableError, InvalidInput, RunIdReused, unavailable, UnknownAgent } from "./DurableError.ts"
import type { Engine } from "./engines.ts"
import { hasEnded, type Row, type RunRequest } from "./records.ts"
import type { Query, Store } from "./store.ts"
import { forget, registerWorkflow, wake } from "./workflow.ts"

export class Runner {
  readonly store: Store
  private readonly agents: Host["agents"]
  private readonly engine: Context.Context<Engine>

  constructor({ agents, store }: Host, engine: Context.Context<Engine>) {
    this.store = store
    this.agents = agents
    this.engine = engine
  }

  /** Takes up the runs that were left with something new to look at. The engine resumes those that were at work. */
  static start = Effect.fnUntraced(function* (host: Host, drainTimeout: number) {
    const { store } = host
    const engine = yield* Effect.context<Engine>()
    const runner = new Runner(host, Context.pick(WorkflowEngine, Sharding, MessageStorage)(engine))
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
  private notify(runId: string): Query<void> {
    return Effect.andThen(
      this.store.changed("state", runId),
      Effect.flatMap(this.store.row(runId), (row) => this.wake(row))
    )
  }

  /** Starts a run, or joins the one that has this id and the same input. */
  submit(runId: string, given: Agent<unknown>, request: RunRequest): Query<void> {
    const { agents, store } = this
    const agentId = given.id
    return Effect.gen({ self: this }, function* () {
      const agent = agents.get(agentId)
      if (agent === undefined) return yield* durableError(new UnknownAgent({ agentId, known: [...agents.keys()] }))
      yield* checkSameAgent(given, agent)
      // A run that exists may be joined, though its agent's schema has changed since.
      yield* Effect.catch(checkInput(agent, request), (refusal) =>
        Effect.catchTag(store.row(runId), "DurableError", () => refusal)
      )
      yield* store.create({ runId, agentId, execution: randomUUID() }, request)
      const [row, stored] = [yield* store.row(runId), yield* store.request(runId)]
      const gist = ({ context, history, input }: RunRequest): string => digest([input, history, context])
      if (row.agentId !== agentId || gist(stored) !== gist(request)) {
        return yield* durableError(new RunIdReused({ runId }))
      }
      if (row.due) yield* this.wake(row)
    })
  }

  answer(runId: string, requestId: string, answer: Answer): Query<void> {
    return isAnswer(answer)
      ? Effect.andThen(this.store.answer(runId, requestId, answer), this.notify(runId))
      : durableError(new InvalidInput({ detail: "an answer must be text, a boolean or null" }))
  }

  cancel(runId: string): Query<void> {
    const { store } = this
    const ended = Effect.map(store.row(runId), ({ state }) => (hasEnded(state) ? state : undefined))
    return store.row(runId).pipe(
      Effect.flatMap((row) => store.markCancelling(row)),
      Effect.andThen(this.notify(runId)),
      Effect.andThen(store.until("state", runId, ended)),
      Effect.asVoid
    )
  }

  /** The engine's rows go first, so a prune that is cut short leaves a run to be pruned again, and no rows without one. */
  prune(age: number): Query<number> {
    const { store } = this
    return Effect.gen(function* () {
      const rows = yield* store.endedBy((yield* Clock.currentTimeMillis) - age)
      for (const row of rows) yield* Effect.andThen(forget(row), store.remove(row))
      return rows.length
    }).pipe(Effect.provideContext(this.engine))
  }
}
