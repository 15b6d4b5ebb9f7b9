/**
 * The durable layer that `troupe serve --db` runs its tasks on.
 */
import { open, stat } from "node:fs/promises"
import { createServer } from "node:http"
import { dirname } from "node:path"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { Agent } from "../agent/definition.ts"
import * as Durable from "../durable/Durable.ts"
import type { DurableError } from "../durable/DurableError.ts"
import { bind, isLoopback, portOf, toBound, unbind } from "../http/port.ts"
import { warn } from "../schema/json.ts"
import { readDatabase } from "./database.ts"
import { CommandError, describeFileError } from "./failure.ts"

export interface RunnerFlags {
  readonly db: string | undefined
  readonly runnerHost: string | undefined
  readonly runnerPort: number | undefined
}

/** `host` is the one that callers reach the agent at, and `drainTimeout` is in milliseconds. */
export type RunnerFor = (
  agent: Agent,
  server: { readonly host: string; readonly drainTimeout: number }
) => Layer.Layer<Durable.Durable, DurableError | CommandError>

const sqliteHeader = "SQLite format 3\0"

/** Why a path cannot be meant as a database. The layer would make a mistyped folder, and a lock file beside any file. */
const faultOf = async (filename: string): Promise<string | undefined> => {
  const found = await stat(filename).catch(() => undefined)
  if (found === undefined) {
    const folder = await stat(dirname(filename)).catch(() => undefined)
    return folder?.isDirectory() ? undefined : `there is no folder ${dirname(filename)}`
  }
  if (!found.isFile()) return found.isDirectory() ? "it is a folder" : "it is not an ordinary file"
  const file = await open(filename, "r+")
  const { buffer } = await file.read({ buffer: Buffer.alloc(sqliteHeader.length) }).finally(() => file.close())
  return found.size === 0 || buffer.toString("latin1") === sqliteHeader ? undefined : "it is not a SQLite database"
}

/** The address is also the runner's name in the database, so its port must be known before the runner starts. */
const freePort = (host: string): Effect.Effect<number, CommandError> =>
  Effect.mapError(
    Effect.acquireUseRelease(
      bind(host, 0, createServer),
      (server) => Effect.succeed(portOf(server)),
      (server) => unbind(server)
    ),
    ({ message }) =>
      new CommandError({ message: `The runner cannot listen on ${host}: ${message}; check --runner-host` })
  )

/** Checks the flags, and gives nothing without `--db`. It opens and creates nothing. */
export const readRunner = Effect.fnUntraced(function* ({
  db,
  runnerHost,
  runnerPort
}: RunnerFlags): Effect.fn.Return<RunnerFor | undefined, CommandError> {
  const database = db === undefined ? undefined : yield* readDatabase(db)
  if (database?._tag !== "Postgres" && (runnerHost ?? runnerPort) !== undefined) {
    const message = "--runner-host and --runner-port are for replicas; give --db a PostgreSQL URL, or leave them out"
    return yield* new CommandError({ message })
  }
  if (database === undefined) return undefined
  if (database._tag === "Sqlite") {
    const { filename } = database
    const fault = yield* Effect.promise(() => faultOf(filename).catch(describeFileError))
    if (fault === undefined)
      return (agent, { drainTimeout }) => Durable.layerSqlite({ filename, agents: [agent], drainTimeout })
    const advice = "give a SQLite file, or a new name in a folder that exists"
    return yield* new CommandError({ message: `Cannot use ${filename} as --db: ${fault}; ${advice}` })
  }

  const host = toBound(runnerHost)
  if (/^[0.:]*$/.test(host)) {
    const message = `--runner-host must be an address at which the other replicas reach this one, not ${host}`
    return yield* new CommandError({ message })
  }
  return (agent, { drainTimeout, host: served }) =>
    Layer.unwrap(
      Effect.map(runnerPort ? Effect.succeed(runnerPort) : freePort(host), (port) => {
        if (runnerHost === undefined && !isLoopback(served)) {
          warn("only replicas on this machine can reach this one; for others, give --runner-host a private address")
        }
        return Layer.provide(Durable.layerCluster({ agents: [agent], host, port, drainTimeout }), database.client)
      })
    )
})
