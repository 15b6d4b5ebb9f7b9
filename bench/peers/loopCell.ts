// One contender on one workload of the agent loop, in a process of its own. It prints its figure.
import assert from "node:assert/strict"
import { setTimeout as sleep } from "node:timers/promises"
import type { Contender, Scene } from "./loops/scene.ts"
import { steadily } from "./timing.ts"

globalThis.fetch = () => Promise.reject(new Error("A contender tried to use the network"))

const [name, workload = ""] = process.argv.slice(2)
const { contender }: { contender: Contender } = await import(`./loops/${name}.ts`)

const sceneOf = (steps: number, parallel: number, tools: number, execute: Scene["execute"]): Scene => {
  const toolNames = Array.from({ length: tools }, (_, index) => `tool_${index}`)
  let [asked, called] = [0, 0]
  return {
    toolNames,
    maxSteps: Math.min(steps, 1000),
    execute,
    reply: (offered) => {
      if (offered !== tools) throw new Error(`${offered} of ${tools} tools were offered`)
      return Array.from({ length: ++asked % steps === 0 ? 0 : parallel }, () => ({
        id: `call_${++called}`,
        name: `tool_${called % tools}`,
        json: '{"a":1,"b":"x"}'
      }))
    }
  }
}

/** Microseconds for one run. */
const timeOf = (steps: number, parallel: number, tools: number): Promise<number> => {
  let ran = 0
  const run = contender(sceneOf(steps, parallel, tools, async ({ a, b }) => ((ran += a), b)))
  return steadily(async () => {
    ran = 0
    const text = await run()
    if (text !== "done" || ran !== (steps - 1) * parallel)
      throw new Error(`${ran} tools ran, and it said ${String(text)}`)
  })
}

/** Kilobytes for one run whose tool has not returned. The first batch pays for what all runs share. */
const parkedHeap = async (): Promise<number> => {
  const held: Array<unknown> = []
  let parked = 0
  const run = contender(sceneOf(Infinity, 1, 1, () => new Promise((resolve) => (parked++, held.push(resolve)))))
  const heapAt = async (count: number): Promise<number> => {
    for (let started = parked; started < count; started++) held.push(run())
    while (parked < count) await sleep(5)
    assert(gc, "Run this with --expose-gc")
    gc()
    return process.memoryUsage().heapUsed
  }
  const batch = name === "mastra" || name === "langchain" ? 200 : 2000
  const before = await heapAt(batch)
  return ((await heapAt(2 * batch)) - before) / batch / 1000
}

const workloads: Record<string, () => Promise<number>> = {
  steps: async () => (await timeOf(10, 1, 1)) / 10,
  parallel: async () => (await timeOf(2, 100, 1)) / 100,
  growth: async () => (await timeOf(200, 1, 1)) / 200 / ((await timeOf(20, 1, 1)) / 20),
  tools: async () => (await timeOf(10, 1, 1000)) / 10,
  parked: parkedHeap
}
console.log(await workloads[workload]?.())
process.exit()
