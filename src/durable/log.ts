/**
 * Loads the conversation that an attempt at a run goes on with.
 */
import * as Effect from "effect/Effect"
import * as Conversation from "../agent/Conversation.ts"
import type { Spec } from "../agent/definition.ts"
import { graphOf } from "../agent/handoffs.ts"
import { Log } from "../agent/log.ts"
import { historyBetween, lastHandoff, recentHistory } from "./messages.ts"
import type { Row, RunRequest } from "./records.ts"
import type { SqlJournal } from "./sqlJournal.ts"
import type { Store } from "./store.ts"

/** The history that a thread's turn starts from. `beforeStep` may read all of it, and the loop needs only its end. */
const threadHistory = Effect.fnUntraced(function* ({ sql }: Store, row: Row, spec: Spec | undefined) {
  const end = row.firstMessage ?? 0
  const graph = spec && graphOf(spec)
  const readsAll = [spec, ...(graph?.members.values() ?? [])].some((member) => member?.beforeStep !== undefined)
  const history = yield* readsAll ? historyBetween(sql, row, 0, end) : recentHistory(sql, row, end)
  return { history, handoff: yield* lastHandoff(sql, row, [...(graph?.targets.keys() ?? [])], end) }
})

/** The run's conversation so far, which stores what is added to it. `start` is where the run's own messages start. */
export const openLog = Effect.fnUntraced(function* (
  store: Store,
  row: Row,
  request: RunRequest,
  spec: Spec | undefined,
  journal: SqlJournal
) {
  const { handoff, history } =
    row.thread === null
      ? { history: Conversation.make(request.history).messages, handoff: undefined }
      : yield* store.retryWhileDown(threadHistory(store, row, spec))
  const start = history.length
  const log = new Log([...history, ...journal.messages])
  log.onChange = (position, message) => journal.saveMessage(position - start, message)
  log.inbox.store = journal.inbox
  if (row.thread !== null) log.thread = { key: row.thread, handoff }
  return { log, start }
})
