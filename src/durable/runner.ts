/**
 * What a process can do with the runs in its store.
 */
import { randomUUID } from "node:crypto"
import * as EntityAddress from "effect/cluster/EntityAddress"
import * as EntityId from "effect/cluster/EntityId"
import * as EntityType from "effect/cluster/EntityType"
import { MessageStorage } from "effect/cluster/MessageStorage"
import { Sharding } from "effect/cluster/Sharding"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { SqlError } from "effect/sql/SqlError"
import { WorkflowEngine } from "effect/workflow/WorkflowEngine"
import { digest } from "../agent/replay/journal.ts"
import { Answer } from "../call/inputRequest.ts"
import { describeThrown } from "../call/ToolError.ts"
import { hint } from "../support/faults.ts"
import { type DurableError, refusal } from "./DurableError.ts"
import type { Engine } from "./engines.ts"
import { hasEnded, type Order, type Row } from "./records.ts"
import type { Store } from "./store.ts"
import { type Host, perform, Run, wake } from "./workflow.ts"

type Action<A> = Effect.Effect<A, DurableError | SqlError>

const isAnswer = Schema.is(Answer)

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
  static start = Effect.fnUntraced(function* (host: Host) {
    const { store } = host
    const engine = yield* Effect.context<Engine>()
    const runner = new Runner(host, Context.pick(WorkflowEngine, Sharding, MessageStorage)(engine))
    yield* store.sql`update troupe_runs set state = 'running', outcome = null, due = 1 where state = 'blocked'`
    yield* (yield* WorkflowEngine).register(Run, (payload) => perform(host, payload))
    yield* runner.wakeDue()
    yield* runner.wakeDue().pipe(Effect.ignore, Effect.delay("5 seconds"), Effect.forever, Effect.forkScoped)
    return runner
  })

  /** Whoever stored a run, an answer or a cancel may have died, or lost the database, before waking the run. */
  private wakeDue(): Action<void> {
    const { store } = this
    return Effect.flatMap(
      store.rows(store.sql`due = 1 and state in ('running', 'blocked')`),
      Effect.forEach((row) => this.wake(row), { discard: true })
    )
  }

  private wake(row: Row): Action<void> {
    return Effect.catchDefect(Effect.provideContext(wake(row), this.engine), (defect) =>
      refusal(
        "Unavailable",
        `The run "${row.runId}" is stored but could not be woken (${describeThrown(defect)}); it goes on when the database is back`
      )
    )
  }

  /** Tells a run that something has been stored for it. */
  private nudge(runId: string): Action<void> {
    return Effect.andThen(
      this.store.changed("state", runId),
      Effect.flatMap(this.store.row(runId), (row) => this.wake(row))
    )
  }

  /** Starts a run, or joins the one that has this id and the same input. */
  submit(runId: string, agentId: string, order: Order): Action<void> {
    const { agents, store } = this
    return Effect.gen({ self: this }, function* () {
      if (!agents.has(agentId)) {
        return yield* refusal(
          "UnknownAgent",
          `The agent "${agentId}" is not among the layer's agents${hint(agentId, agents.keys())}`
        )
      }
      yield* store.create({ runId, agentId, execution: randomUUID() }, order)
      const [row, stored] = [yield* store.row(runId), yield* store.order(runId)]
      const gist = ({ context, history, input }: Order): string => digest([input, history, context])
      if (row.agentId !== agentId || gist(stored) !== gist(order)) {
        const advice = "another agent, input, conversation or context; use a new runId"
        return yield* refusal("RunIdReused", `The run ${JSON.stringify(runId)} was started with ${advice}`)
      }
      if (row.due) yield* this.wake(row)
    })
  }

  answer(runId: string, requestId: string, answer: Answer): Action<void> {
    const { store } = this
    const { sql } = store
    const request = sql`run_id = ${runId} and id = ${requestId}`
    const keep = Effect.gen(function* () {
      if (!isAnswer(answer)) return yield* refusal("InvalidInput", "An answer must be text, a boolean or null")
      const row = yield* store.row(runId)
      const isOpen = !hasEnded(row.state) && !row.cancelling
      const kept = isOpen
        ? yield* sql`update troupe_requests set answer = ${JSON.stringify(answer)} where ${request} and answer is null returning id`
        : []
      if (kept.length > 0) return yield* Effect.asVoid(sql`update troupe_runs set due = 1 where run_id = ${runId}`)
      const name = `request ${JSON.stringify(requestId)} of the run ${JSON.stringify(runId)}`
      const [answered] = yield* sql`select id from troupe_requests where ${request} and answer is not null`
      if (answered) return yield* refusal("AlreadyAnswered", `The ${name} has been answered already`)
      const pending = isOpen ? (yield* store.pending(runId)).map(({ id }) => id) : []
      return yield* refusal("UnknownRequest", `There is no open ${name} (pending: ${pending.join(", ") || "none"})`)
    })
    return Effect.andThen(sql.withTransaction(keep), this.nudge(runId))
  }

  cancel(runId: string): Action<void> {
    const { store } = this
    const ended = Effect.map(store.row(runId), ({ state }) => (hasEnded(state) ? state : undefined))
    return store.sql`update troupe_runs set cancelling = 1, due = 1 where run_id = ${runId} and state in ('running', 'blocked')`.pipe(
      Effect.andThen(this.nudge(runId)),
      Effect.andThen(store.until("state", runId, ended)),
      Effect.asVoid
    )
  }

  /** The steps go first: a prune that is cut short leaves a run to be pruned again, and no steps without one. */
  prune(age: number): Action<number> {
    const { store } = this
    return Effect.gen(function* () {
      const [sharding, messages] = [yield* Sharding, yield* MessageStorage]
      const before = (yield* Clock.currentTimeMillis) - age
      const rows = yield* store.rows(
        store.sql`state in ('completed', 'failed', 'cancelled') and updated_at <= ${before}`
      )
      for (const { execution, runId } of rows) {
        const entityId = EntityId.make(yield* Run.executionId({ runId, execution }))
        const shardId = sharding.getShardId(entityId, "default")
        for (const type of [`Workflow/${Run._tag}`, "Workflow/-/DurableClock"]) {
          yield* Effect.mapError(
            messages.clearAddress(EntityAddress.make({ entityType: EntityType.make(type), entityId, shardId })),
            (error) => refusal("Unavailable", `The run "${runId}" could not be pruned: ${describeThrown(error.cause)}`)
          )
        }
        yield* store.remove(runId)
      }
      return rows.length
    }).pipe(Effect.provideContext(this.engine))
  }
}
