// One contender on one remote workload. It starts its server in a second process, and prints its figure.
import { fork } from "node:child_process"
import { once } from "node:events"
import type { Side } from "./wire/side.ts"

const [name = "", workload] = process.argv.slice(2)
const { side }: { side: Side } = await import(`./wire/${name}.ts`)

const measure = async (): Promise<number> => {
  const [port] = await once(fork(import.meta.filename, [name, "serve"]), "message")
  const call = await side.connect(port)
  const checked = async (events: number): Promise<void> => {
    const got = await call(events, "echo")
    if (got.events !== events || got.text !== "echo") throw new Error(`A call gave ${JSON.stringify(got)}`)
  }
  /** Calls a second, over at least `millis`. */
  const rate = async (inFlight: number, events: number, millis: number): Promise<number> => {
    const start = performance.now()
    let calls = 0
    const caller = async (): Promise<void> => {
      do await checked(events)
      while (++calls && performance.now() - start < millis)
    }
    await Promise.all(Array.from({ length: inFlight }, caller))
    return (calls * 1000) / (performance.now() - start)
  }
  // Both sides take thousands of calls to reach their speed, so the warm-up is counted in calls and not in time.
  for (let calls = 0; calls < (workload === "calls" ? 8000 : 300);) calls += (await rate(16, 1, 250)) / 4
  if (workload === "calls") return rate(16, 1, 2000)
  await rate(1, 1000, 1000)
  return 1000 / (await rate(1, 1000, 500))
}

if (workload === "serve") {
  process.on("disconnect", () => process.exit())
  process.send?.(await side.serve())
} else {
  console.log(await measure())
  process.exit()
}
