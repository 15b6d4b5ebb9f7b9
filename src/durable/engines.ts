/**
 * The two ways to run workflows: alone on a SQLite file, or as one of many runners on a shared database.
 */
import * as NodeCrypto from "@effect/platform-node-shared/NodeCrypto"
import * as ClusterWorkflowEngine from "effect/cluster/ClusterWorkflowEngine"
import type { MessageStorage } from "effect/cluster/MessageStorage"
import * as RunnerAddress from "effect/cluster/RunnerAddress"
import * as RunnerHealth from "effect/cluster/RunnerHealth"
import * as Runners from "effect/cluster/Runners"
import * as RunnerStorage from "effect/cluster/RunnerStorage"
import * as Sharding from "effect/cluster/Sharding"
import * as ShardingConfig from "effect/cluster/ShardingConfig"
import * as SocketRunner from "effect/cluster/SocketRunner"
import * as SqlMessageStorage from "effect/cluster/SqlMessageStorage"
import * as SqlRunnerStorage from "effect/cluster/SqlRunnerStorage"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Formatter from "effect/Formatter"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Reactivity from "effect/reactivity/Reactivity"
import * as RpcSerialization from "effect/rpc/RpcSerialization"
import { SqlClient } from "effect/sql/SqlClient"
import type { WorkflowEngine } from "effect/workflow/WorkflowEngine"
import { type DurableError, fromSqlError, unavailable } from "./DurableError.ts"
import { layerOwnership } from "./ownership.ts"
import { openAlone } from "./sqlite.ts"
import { prepareTables, tablePrefix } from "./tables.ts"

export type Engine = WorkflowEngine | Sharding.Sharding | MessageStorage

export const embedded = (
  filename: string,
  drainTimeout: Duration.Input
): Layer.Layer<Engine | SqlClient, DurableError> =>
  ClusterWorkflowEngine.layer.pipe(
    Layer.provideMerge(Sharding.layer),
    Layer.provide(Runners.layerNoop),
    Layer.provideMerge(SqlMessageStorage.layer),
    Layer.provide([RunnerStorage.layerMemory, RunnerHealth.layerNoop, NodeCrypto.layerDigest]),
    Layer.provide(
      ShardingConfig.layer({
        entityTerminationTimeout: drainTimeout,
        // Stored runs name their shard, so this number is part of the format.
        shardsPerGroup: 300,
        entityMessagePollInterval: "1 second"
      })
    ),
    Layer.provideMerge(Layer.provide(Layer.effect(SqlClient, openAlone(filename)), Reactivity.layer)),
    Layer.fresh
  )

/** An address is also the runner's name in the database, so it must mean the same to every runner. */
export const runnerAddress = (host: string, port: number): RunnerAddress.RunnerAddress => {
  if (typeof host !== "string" || /^[0.:]*$/.test(host)) {
    throw new RangeError(`host must be one at which the other runners reach this one, not ${Formatter.format(host)}`)
  }
  if (!Number.isInteger(port) || port < 1 || port > 65_535) {
    throw new RangeError(`port must be a whole number from 1 to 65535, not ${Formatter.format(port)}`)
  }
  return RunnerAddress.make(host, port)
}

export const clustered = (
  address: RunnerAddress.RunnerAddress,
  drainTimeout: Duration.Input
): Layer.Layer<Engine, DurableError, SqlClient> =>
  Layer.unwrap(
    Effect.map(
      Effect.promise(() => import("@effect/platform-node-shared/NodeClusterSocket")),
      (sockets) =>
        Layer.merge(ClusterWorkflowEngine.layer, layerOwnership(address)).pipe(
          Layer.provideMerge(SocketRunner.layer),
          Layer.provide([sockets.layerSocketServer, Layer.provide(RunnerHealth.layerPing, Runners.layerRpc)]),
          Layer.provide([sockets.layerClientProtocol, SqlRunnerStorage.layerWith({ prefix: tablePrefix })]),
          Layer.provideMerge(SqlMessageStorage.layerWith({ prefix: tablePrefix })),
          Layer.provide([
            Layer.effectDiscard(prepareTables),
            NodeCrypto.layerDigest,
            RpcSerialization.layerNdjson,
            ShardingConfig.layer({
              runnerAddress: Option.some(address),
              entityTerminationTimeout: drainTimeout,
              // Shards are released one by one within the refresh interval, which hundreds overrun on a busy machine.
              // Stored runs name their shard, so this number is part of the format.
              shardsPerGroup: 64,
              // Effect's defaults take over from a dead runner several times more slowly.
              shardLockExpiration: "10 seconds",
              shardLockRefreshInterval: "3 seconds",
              refreshAssignmentsInterval: "500 millis",
              runnerHealthCheckInterval: "2 seconds",
              entityMessagePollInterval: "500 millis"
            })
          ]),
          Layer.catchTag("SqlError", (error) => Layer.effectContext<Engine, DurableError, never>(fromSqlError(error))),
          Layer.catchTag("SocketServerError", ({ reason }) =>
            Layer.effectContext<Engine, DurableError, never>(
              unavailable(`the runner cannot listen on ${address.host}:${address.port}`, reason.cause)
            )
          ),
          Layer.fresh
        )
    )
  )
