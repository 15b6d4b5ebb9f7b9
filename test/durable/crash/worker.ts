/** Takes runs of the tree one after another until it is killed. With `finish` it ends those begun, and prints them all. */
import { join } from "node:path"
import { Effect, Layer, Stream } from "effect"
import { Durable } from "effect-troupe/durable"
import { logTo } from "./log.ts"
import { tree } from "./tree.ts"

const [folder = "", mode] = process.argv.slice(2)
const { lead, services } = tree(logTo(folder))
const run = (runId: string) => Durable.run(lead, "Hi", { runId, metadata: { run: runId } })

const main = Effect.gen(function* () {
  const begun = yield* Durable.list({ limit: 1000 })
  const results = yield* Effect.forEach(begun, ({ runId }) => Effect.map(run(runId), (result) => ({ runId, result })))
  for (let next = begun.length; mode !== "finish"; next++) yield* run(`run-${next}`)
  const runs = yield* Effect.forEach(results, (ended) =>
    Effect.map(Stream.runCollect(Durable.events(ended.runId)), (events) => ({ ...ended, events }))
  )
  console.log(`runs ${JSON.stringify(runs)}`)
})

const layer = Durable.layerSqlite({ filename: join(folder, "runs.db"), agents: [lead] })
await Effect.runPromise(Effect.provide(main, Layer.provide(layer, services)))
