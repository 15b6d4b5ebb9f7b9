/**
 * A runner that has lost the database has lost its shards too, and for some seconds after its return does not know it.
 * This keeps it from disturbing the runner that has them now.
 */
import * as EntityId from "effect/cluster/EntityId"
import type { RunnerAddress } from "effect/cluster/RunnerAddress"
import { RunnerStorage } from "effect/cluster/RunnerStorage"
import * as ShardId from "effect/cluster/ShardId"
import { Sharding } from "effect/cluster/Sharding"
import { ShardingConfig } from "effect/cluster/ShardingConfig"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import { SqlClient } from "effect/sql/SqlClient"
import { tablePrefix } from "./tables.ts"

/** Whether the database confirms that an execution is this runner's. A runner that is alone has them all. */
export const Owns = Context.Reference<(executionId: string) => Effect.Effect<boolean>>("effect-troupe/Owns", {
  defaultValue: () => () => Effect.succeed(true)
})

/**
 * To read a message claims it for ten minutes, even if the reader has lost its shard and drops it. So the owner frees
 * the old claims in its shards. The engine passes over a message that it is already at work on.
 */
const freeClaims = (sql: SqlClient, owned: ReadonlyArray<ShardId.ShardId>): Effect.Effect<void> =>
  Effect.ignore(sql`
    update ${sql(`${tablePrefix}_messages`)} set last_read = null where id in (
      select id from ${sql(`${tablePrefix}_messages`)}
      where ${sql.in("shard_id", owned.map(ShardId.toString))}
        and processed = false and last_read < now() - interval '5 seconds'
      for update skip locked
    )`)

export const layerOwnership = (
  address: RunnerAddress
): Layer.Layer<never, never, RunnerStorage | Sharding | ShardingConfig | SqlClient> =>
  Layer.effect(
    Owns,
    Effect.gen(function* () {
      const [sharding, locks, sql] = [yield* Sharding, yield* RunnerStorage, yield* SqlClient]
      const [{ shardsPerGroup }, scope] = [yield* ShardingConfig, yield* Effect.scope]
      const shards = Array.from({ length: shardsPerGroup }, (_, at) => ShardId.make("default", at + 1))
      const sweep = Effect.suspend(() => freeClaims(sql, shards.filter(sharding.hasShardId)))
      yield* sweep.pipe(Effect.delay("2 seconds"), Effect.forever, Effect.forkScoped)

      // A look that is interrupted or slow costs the runner all its locks, so callers share one and cannot stop it.
      const look = Effect.catchCause(locks.refresh(address, shards), () => Effect.succeed([]))
      const fork = Effect.runForkWith(yield* Effect.context<never>())
      let looking: Fiber.Fiber<ReadonlyArray<ShardId.ShardId>> | undefined
      return (executionId: string) =>
        Effect.suspend(() => {
          if (looking === undefined || looking.pollUnsafe()) looking = Fiber.runIn(fork(look), scope)
          const { id } = sharding.getShardId(EntityId.make(executionId), "default")
          return Effect.map(Fiber.join(looking), (held) => held.some((shard) => shard.id === id))
        })
    })
  )
