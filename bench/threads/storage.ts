// What a turn costs as its thread grows, and what it costs to delete a thread.
import assert from "node:assert/strict"
import { randomUUID } from "node:crypto"
import { monitorEventLoopDelay } from "node:perf_hooks"
import { setTimeout as sleep } from "node:timers/promises"
import { Effect } from "effect"
import { Agent, Model, Tool } from "effect-troupe"
import { Thread } from "effect-troupe/durable"
import { compare, judge, median, type Workload } from "../measure.ts"
import { type Database, type Runner, sqlite } from "./stores.ts"

const words = "word ".repeat(40)
const done = { calls: 0, summaries: 0 }

/** A turn is a message, a call, its result and an answer. Each counts as 50 tokens, so every fifth turn compacts. */
const agent = Agent.make("clerk", {
  compaction: { at: 1200, keep: 4 },
  tools: [Tool.make("look", { description: "Looks", execute: () => Effect.sync(() => (done.calls++, words)) })],
  model: Model.make({
    name: "instant",
    generate: ({ messages, purpose }) =>
      Effect.sync(() => {
        const usage = { inputTokens: messages.length * 50, outputTokens: 50 }
        if (purpose === "compaction") done.summaries++
        if (purpose === "compaction" || messages.at(-1)?.role === "tool") return { text: words, usage }
        return { toolCalls: [{ id: randomUUID(), name: "look", arguments: "{}" }], usage }
      })
  })
})

/** Each turn has a new handle, as each request to a server does. */
const takeTurns = async (runner: Runner, id: string, turns: number): Promise<void> => {
  const before = done.calls
  for (let turn = 0; turn < turns; turn++) {
    const { text } = await runner.runPromise(Thread.make(agent, { owner: "ann", id }).run(words))
    assert.equal(text, words)
  }
  assert.equal(done.calls - before, turns)
}

/** The threads are in two databases, so that a cost which grows with the database shows too. */
export const turnCost = async (create: () => Promise<Database>): Promise<void> => {
  const [small, large] = [await create(), await create()]
  const [young, old] = [await small.start(agent), await large.start(agent)]
  await takeTurns(old, "long", 999)

  const tenTurns = async (runner: Runner, id: string): Promise<void> => {
    const before = done.summaries
    await takeTurns(runner, id, 10)
    assert(done.summaries > before, "Ten turns went by with no compaction")
  }
  let id = ""
  const baseline: Workload = {
    prepare: () => takeTurns(young, (id = randomUUID()), 9),
    run: () => tenTurns(young, id),
    units: 10
  }
  const subject: Workload = { run: () => tenTurns(old, "long"), units: 10 }
  const name = `on ${small.name}, from turn 10 and from turn 1,000`
  await compare({ name: `a turn ${name}`, clock: "wall", atMost: 1.25, baseline, subject })

  const kibibytes = async ({ bytes }: Database, { prepare, run }: Workload): Promise<number> => {
    let growth = 0
    for (let sample = 0; sample < 5; sample++) {
      await prepare?.()
      const before = await bytes()
      await run()
      growth += (await bytes()) - before
    }
    return growth / 50 / 1024
  }
  judge(`storing a turn ${name}`, [await kibibytes(small, baseline), await kibibytes(large, subject)], "KiB", 1.25)
  await Promise.all([young.dispose(), old.dispose()])
}

/** Deletes threads of one turn from a file that other threads fill. */
export const deleteCost = async (): Promise<void> => {
  const { bytes, start } = await sqlite()
  const runner = await start(agent)
  const threadOf = (id: string): Thread.Thread => Thread.make(agent, { owner: "ann", id })
  for (const megabytes of [1, 100]) {
    while ((await bytes()) < megabytes * 1e6) await runner.runPromise(threadOf(randomUUID()).run(words.repeat(1000)))
    const [times, stalls] = [new Array<number>(), monitorEventLoopDelay()]
    stalls.enable()
    for (let sample = 0; sample < 5; sample++) {
      await takeTurns(runner, "short", 1)
      const began = performance.now()
      await runner.runPromise(threadOf("short").delete)
      times.push(performance.now() - began)
      assert.deepEqual((await runner.runPromise(threadOf("short").state)).messages, [])
      await sleep(20)
    }
    stalls.disable()
    const [size, time, stall] = [(await bytes()) / 1e6, median(times), stalls.max / 1e6].map(Math.round)
    console.log(`       deleting a thread from a SQLite file of ${size} MB: ${time} ms; longest stall ${stall} ms`)
  }
  await runner.dispose()
}
