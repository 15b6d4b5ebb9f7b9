// Adds the dump of a new format, taken while its runs are at work: npx tsx test/durable/inFlight/make.ts. It needs sqlite3.
import { execFileSync } from "node:child_process"
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Effect, Layer, Queue } from "effect"
import { Durable } from "effect-troupe/durable"
import { depot, runIds } from "./depot.ts"

// The deadline must have passed by any clock that reads the dump.
const now = Date.now.bind(Date)
const shift = now() - Date.UTC(2025, 5)
Date.now = () => now() - shift

const folder = mkdtempSync(join(tmpdir(), "formats-"))
const filename = join(folder, "runs.db")
const sqlite = (command: string) => execFileSync("sqlite3", [filename, command], { encoding: "utf8" })

const reached = Effect.runSync(Queue.unbounded<string>())
const { agent, model } = depot((runId, step) =>
  runId === step ? Effect.andThen(Queue.offer(reached, runId), Effect.never) : Effect.void
)

const { dump, format } = await Effect.gen(function* () {
  for (const runId of runIds) {
    yield* Durable.start(agent, "Hi", { runId, context: runId, ...(runId === "deadline" && { timeout: "1 hour" }) })
    if (runId !== "deadline") yield* Queue.take(reached)
  }
  const alarms = Effect.sync(() => sqlite("select id from cluster_messages where deliver_at is not null"))
  yield* Effect.repeat(Effect.delay(alarms, 100), { until: (found) => found !== "" })
  yield* Effect.sleep("1 second")
  return { dump: sqlite(".dump"), format: sqlite("select max(version) from troupe_format").trim() }
}).pipe(
  Effect.provide(Layer.provide(Durable.layerSqlite({ filename, agents: [agent], drainTimeout: 0 }), model)),
  Effect.runPromise
)
rmSync(folder, { recursive: true })
writeFileSync(new URL(`database-${format}.sql`, import.meta.url), dump, { flag: "wx" })
