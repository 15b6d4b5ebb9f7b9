/**
 * Deletes runs, and finishes the deletes that their callers could not. A client has no engine, and cannot stop a run. So
 * each row of `troupe_deletes` names a workflow whose rows a runner is to take out of the engine's tables. A row with
 * an `execution` also asks for that run, or its whole thread, to be deleted once it has ended.
 */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { durableError, PartOfThread } from "./DurableError.ts"
import { threadOf } from "./list.ts"
import { hasEnded, inChunks, type Row } from "./records.ts"
import type { Runner } from "./runner.ts"
import type { Query, Store } from "./store.ts"
import { deleteThread } from "./thread/queries.ts"

/** A workflow stores its own result just after its run has ended, and must have done so before it is forgotten. */
const settleMillis = 1000

export const forgetLater = ({ sql }: Store, workflows: ReadonlyArray<string>): Query<void> =>
  Effect.flatMap(Clock.currentTimeMillis, (now) =>
    Effect.asVoid(
      inChunks(
        workflows.map((workflow) => ({ workflow, created_at: now })),
        (rows) => sql`insert into troupe_deletes ${sql.insert(rows)} on conflict do nothing`
      )
    )
  )

/** For a workflow that finds nothing to do. A late wake may have started it again after its run was deleted or moved. */
export const forgetIfUnused = (store: Store, { runId, workflow }: Pick<Row, "runId" | "workflow">): Query<void> =>
  Effect.flatMap(store.rows(store.sql`run_id = ${runId}`), ([row]) =>
    row?.workflow === workflow ? Effect.void : forgetLater(store, [workflow])
  )

/** Leaves the delete to a runner if none has stopped the run in time. */
const orStore = (store: Store, work: Query<void>): Query<void> =>
  Effect.tapError(work, (error) =>
    error._tag === "DurableError" && error.reason._tag === "NotStopped"
      ? storeDelete(store, error.reason.runId)
      : Effect.void
  )

const storeDelete = Effect.fnUntraced(function* (store: Store, runId: string) {
  const { execution, workflow } = yield* store.row(runId)
  yield* store.sql`
    insert into troupe_deletes (workflow, execution, created_at)
    values (${workflow}, ${execution}, ${yield* Clock.currentTimeMillis})
    on conflict (workflow) do update set execution = excluded.execution`
})

const removeEnded = Effect.fnUntraced(function* (runner: Runner, row: Row) {
  const { store } = runner
  yield* forgetLater(store, [row.workflow])
  yield* runner.forget([row])
  yield* store.remove(row)
  yield* store.changes.notify("state", row.runId)
  yield* store.eraseDeleted({ rebuild: true })
})

export const deleteRun = Effect.fnUntraced(function* (
  runner: Runner,
  runId: string
): Effect.fn.Return<void, Effect.Error<Query<never>>> {
  const { store } = runner
  const found = yield* store.row(runId)
  const thread = yield* threadOf(store, found)
  if (thread) return yield* durableError(new PartOfThread({ runId, owner: thread.owner, threadId: thread.id }))
  // A run that goes meanwhile has been deleted by another caller.
  const cancel = Effect.catchReason(runner.cancel(runId), "DurableError", "UnknownRun", () => Effect.void)
  // It is read again after each step, since it may be moved or retried in between.
  const current = store.rows(store.sql`run_id = ${runId} and execution = ${found.execution}`)
  for (let row: Row | undefined = found; row !== undefined; [row] = yield* current) {
    yield* hasEnded(row.state) ? removeEnded(runner, row) : orStore(store, cancel)
  }
})

export const deleteThreadOrStore = (runner: Runner, thread: string): Query<void> =>
  orStore(runner.store, deleteThread(runner, thread))

/** Does what is stored in `troupe_deletes`. Several runners may do so at once. */
export const finishDeletes = Effect.fnUntraced(function* (runner: Runner) {
  const { store } = runner
  const { sql } = store
  const settled = (yield* Clock.currentTimeMillis) - settleMillis
  const stored = yield* sql<{ workflow: string; execution: string | null }>`
    select workflow, execution from troupe_deletes where created_at <= ${settled}`
  for (const { execution, workflow } of stored) {
    const [row] = execution === null ? [] : yield* store.rows(sql`execution = ${execution}`)
    if (row !== undefined) {
      // The entry stays for the next round, by when the workflow has stored its result.
      if (hasEnded(row.state)) yield* row.thread === null ? removeEnded(runner, row) : deleteThread(runner, row.thread)
      continue
    }
    yield* runner.forget([{ workflow }])
    yield* sql`delete from troupe_deletes where workflow = ${workflow}`
  }
})
