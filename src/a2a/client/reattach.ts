/**
 * How a call in a suspended or durable run finds its remote task again.
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Checkpoint } from "../../call/checkpoint.ts"
import { Cancelled, OutcomeUnknown, type ToolReason } from "../../call/toolReasons.ts"
import { follow, type RemoteTask } from "./remoteTask.ts"

const isSaved = Schema.is(Schema.Struct({ taskId: Schema.String }))

// A tool's own retries share its checkpoint. Each of those starts a new task.
const consulted = new WeakSet<Checkpoint>()

/** Follows the task that an earlier attempt at the run started, and gives false if a message is still to be sent. */
export const reattach = Effect.fnUntraced(function* (
  task: RemoteTask,
  checkpoint: Checkpoint | undefined,
  runsRepeatsOnce: boolean
): Effect.fn.Return<boolean, ToolReason> {
  if (!checkpoint?.isRerun || consulted.has(checkpoint)) return false
  consulted.add(checkpoint)
  if (!isSaved(checkpoint.saved)) return runsRepeatsOnce ? false : yield* new OutcomeUnknown()

  const id = (task.view.id = checkpoint.saved.taskId)
  if (checkpoint.isEnding) return yield* new Cancelled({})
  yield* Effect.catchTag(follow(task, id), "Disconnected", () => new OutcomeUnknown())
  return true
})
