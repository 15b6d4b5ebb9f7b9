// Many runs parked at once in one process, and then cancelled. Run it with `node --expose-gc --import tsx bench/parked.ts`.
import assert from "node:assert/strict"
import { setTimeout as sleep } from "node:timers/promises"
import { Effect, Fiber, Schema } from "effect"
import { Agent, Model, Tool } from "effect-troupe"
import { judge, median, printMachine } from "./measure.ts"

const counts = { parked: 0, aborted: 0 }
const wait = Tool.fromPromise("wait", {
  description: "Waits until it is cancelled",
  inputSchema: Schema.Struct({ a: Schema.Finite, b: Schema.String }),
  execute: (_, { signal }) =>
    new Promise((resolve) => {
      counts.parked++
      signal.addEventListener("abort", () => resolve(counts.aborted++))
    })
})
const model = Model.make({
  name: "instant",
  generate: () => Effect.succeed({ toolCalls: [{ id: "call", name: "wait", arguments: '{"a":1,"b":"x"}' }] })
})
const agent = Agent.make("waiter", { model, tools: [wait] })

const heap = (): number => {
  assert(gc, "Run this with --expose-gc")
  gc()
  return process.memoryUsage().heapUsed / 1e6
}

const timed = async (work: () => Promise<unknown>): Promise<number> => {
  const start = performance.now()
  await work()
  return performance.now() - start
}

const round = async (runs: number): Promise<Record<"park" | "cancel" | "heap", number>> => {
  Object.assign(counts, { parked: 0, aborted: 0 })
  const before = heap()
  const fibers: Array<Fiber.Fiber<unknown, unknown>> = []
  const park = await timed(async () => {
    while (fibers.length < runs) fibers.push(Effect.runFork(Agent.run(agent, "Wait")))
    while (counts.parked < runs) await sleep(1)
  })
  const held = heap() - before
  const cancel = await timed(() => Effect.runPromise(Fiber.interruptAll(fibers)))
  assert.deepEqual(counts, { parked: runs, aborted: runs })
  return { park, cancel, heap: held }
}

printMachine()
await round(5000)
const rounds: Array<Array<Awaited<ReturnType<typeof round>>>> = []
while (rounds.length < 3) rounds.push([await round(5000), await round(50_000)])
for (const [measure, unit] of [
  ["park", "ms"],
  ["cancel", "ms"],
  ["heap", "MB"]
] as const) {
  const [few = NaN, many = NaN] = [0, 1].map((size) => median(rounds.map((pair) => pair[size]?.[measure] ?? NaN)))
  judge(`${measure}, 5,000 runs and 50,000`, [few, many], unit, 12)
}
