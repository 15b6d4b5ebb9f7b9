// What threads cost. Run `npm run bench -- threads`, or some of its parts, as in:
// `scripts/with-postgres.sh node --expose-gc --import tsx bench/threads.ts turns delay`.
import assert from "node:assert/strict"
import { loadavg } from "node:os"
import { printMachine } from "./measure.ts"
import { deleteCost, turnCost } from "./threads/storage.ts"
import { postgres, sqlite } from "./threads/stores.ts"
import { delayAcrossRunners, delayOnSqlite, openStreams } from "./threads/streams.ts"

const parts: Record<string, ReadonlyArray<() => Promise<void>>> = {
  turns: [() => turnCost(sqlite), () => turnCost(postgres)],
  delay: [delayOnSqlite, delayAcrossRunners],
  streams: [() => openStreams(sqlite), () => openStreams(postgres)],
  delete: [deleteCost]
}

printMachine()
for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(parts)) {
  const measures =
    parts[name] ?? assert.fail(`There is no part "${name}"; choose from ${Object.keys(parts).join(", ")}`)
  for (const measure of measures) await measure()
  console.log(`       load average after "${name}": ${loadavg()[0]?.toFixed(1)}`)
}
