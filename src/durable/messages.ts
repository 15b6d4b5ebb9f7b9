/**
 * Where the engine keeps a run's finished steps: in effect/cluster's messages, under an address that Effect derives.
 */
import * as EntityAddress from "effect/cluster/EntityAddress"
import * as EntityId from "effect/cluster/EntityId"
import * as EntityType from "effect/cluster/EntityType"
import { MessageStorage } from "effect/cluster/MessageStorage"
import { Sharding } from "effect/cluster/Sharding"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { Damaged, type DurableError, durableError, unavailable } from "./DurableError.ts"
import type { Row } from "./records.ts"
import type { Store } from "./store.ts"
import { Run } from "./workflow.ts"

type Stored<A> = Effect.Effect<A, DurableError, Sharding | MessageStorage>

const [workflow, clock] = [`Workflow/${Run._tag}`, "Workflow/-/DurableClock"]

const addressOf = Effect.fnUntraced(function* ({ execution, runId }: Row, type: string) {
  const entityId = EntityId.make(yield* Run.executionId({ runId, execution }))
  const shardId = (yield* Sharding).getShardId(entityId, "default")
  return EntityAddress.make({ entityType: EntityType.make(type), entityId, shardId })
})

export const clearMessages = (row: Row): Stored<void> =>
  Effect.gen(function* () {
    const messages = yield* MessageStorage
    for (const type of [workflow, clock]) yield* messages.clearAddress(yield* addressOf(row, type))
  }).pipe(Effect.mapError(({ cause }) => unavailable(`the run "${row.runId}" could not be pruned`, cause)))

/** Whether the message that began a run has the key and the shard that the installed Effect would give it. */
const isFound = (row: Row): Stored<boolean> =>
  Effect.gen(function* () {
    const [messages, address] = [yield* MessageStorage, yield* addressOf(row, workflow)]
    const key = yield* messages.requestIdForPrimaryKey({ address, tag: "run", id: "" })
    const [request] = yield* messages.requestsForAddress({ address, tag: "run" })
    return Option.isSome(key) && request?.address.shardId.id === address.shardId.id
  }).pipe(Effect.mapError(({ cause }) => unavailable("the database cannot be used", cause)))

/**
 * Effect's cluster modules are unstable, so a later version may derive other addresses. It would then take each open
 * run for a new one and repeat its steps. One run that is found shows that this is not so.
 */
export const checkAddresses = Effect.fnUntraced(function* (store: Store) {
  const begun = yield* store.begun()
  if (Option.isSome(yield* Effect.findFirst(begun, isFound))) return
  // Another runner may have finished and pruned them meanwhile.
  const lost = (yield* store.begun()).find((row) => begun.some(({ execution }) => execution === row.execution))
  if (lost === undefined) return
  const detail =
    "the installed version of effect does not find its finished steps; go back to the version that wrote them until the open runs have ended, or restore the engine's tables"
  return yield* durableError(new Damaged({ runId: lost.runId, detail }))
})
