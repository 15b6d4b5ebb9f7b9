// What it costs to record a step, and to store and resume a run. Run it with `npx tsx bench/durable.ts`.
import assert from "node:assert/strict"
import { randomUUID } from "node:crypto"
import { setTimeout as sleep } from "node:timers/promises"
import { Effect, Layer, ManagedRuntime, Schema } from "effect"
import { Agent } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { Activity, Workflow } from "effect/workflow"
import { embedded } from "../src/durable/engines.ts"
import { compare, judge, printMachine, type Workload } from "./measure.ts"
import { agentOf, bytesIn, countQueries, counts, newFile, open, park } from "./runs.ts"

const takes = async (steps: number, run: () => Promise<{ readonly text: string }>): Promise<void> => {
  const before = counts.steps
  assert.deepEqual([(await run()).text, counts.steps - before], ["done", steps])
}

const stepCost = async (steps: number): Promise<void> => {
  const Bare = Workflow.make("Bare", {
    payload: { id: Schema.String },
    success: Schema.String,
    idempotencyKey: ({ id }) => id
  })
  const activities = Array.from({ length: steps + 1 }, (_, at) =>
    Activity.make({ name: `step ${at}`, success: Schema.String, execute: Effect.sync(() => `${counts.steps++}`) })
  )
  const handler = Bare.toLayer(() => Effect.as(Effect.all(activities), "done"))
  const engine = ManagedRuntime.make(
    handler.pipe(Layer.provideMerge(embedded(newFile(), "10 seconds")), Layer.provideMerge(countQueries))
  )
  const agent = agentOf(steps, "double")
  const runner = open(agent)
  const workloadOf = (run: () => Promise<{ text: string }>): Workload => ({
    run: () => takes(steps + 1, run),
    units: steps + 1
  })
  const baseline = workloadOf(async () => ({ text: await engine.runPromise(Bare.execute({ id: randomUUID() })) }))
  const subject = workloadOf(() => runner.runPromise(Durable.run(agent, "Count")))

  await compare({ name: "a bare activity and a durable step", clock: "wall", atMost: 3, baseline, subject })
  const queriesOf = async ({ run }: Workload): Promise<string> => {
    const before = counts.queries
    await run()
    return ((counts.queries - before) / (steps + 1)).toFixed(1)
  }
  console.log(`       queries for each: ${await queriesOf(baseline)} → ${await queriesOf(subject)}`)
  await Promise.all([engine.dispose(), runner.dispose()])
}

/** A way to keep a run that waits before its last tool. */
interface Keeper extends Workload {
  readonly kibibytes: () => Promise<number>
  readonly close?: () => Promise<void>
}

/** Only the approved call and the answer are left to do. */
const resumes = async (run: () => Promise<{ readonly text: string }>): Promise<void> => {
  const before = counts.gates
  await takes(2, run)
  assert.equal(counts.gates - before, 1)
}

const suspended = (steps: number): Keeper => {
  const agent = agentOf(steps, "gated")
  let kept = { state: "", requestId: "" }
  const prepare = async (): Promise<number> => {
    const { reason } = await Effect.runPromise(Effect.flip(Agent.run(agent, "Count", { onInput: "suspend" })))
    assert(reason._tag === "Suspended" && reason.pending[0])
    kept = { state: JSON.stringify(reason.state), requestId: reason.pending[0].id }
    return Buffer.byteLength(kept.state) / 1024
  }
  const run = (): Promise<void> =>
    resumes(() => Effect.runPromise(Agent.resume(agent, kept.state, { [kept.requestId]: true })))
  return { prepare, run, repeat: 1000 / steps, kibibytes: prepare }
}

const durable = (steps: number): Keeper => {
  const [agent, filename] = [agentOf(steps, "gated"), newFile()]
  const runner = open(agent, filename)
  let kept = { runId: "", requestId: "" }
  const prepare = async (): Promise<void> => {
    kept = await runner.runPromise(park(agent))
    // An answer that comes before the run has left memory would need no replay.
    await sleep(100)
  }
  const finish = (): Promise<{ text: string }> =>
    runner.runPromise(
      Effect.andThen(Durable.answer(kept.runId, kept.requestId, true), Durable.run(agent, "Count", kept))
    )
  const kibibytes = async (runs = 5): Promise<number> => {
    const before = await bytesIn(filename)
    for (let made = 0; made < runs; made++) await prepare()
    return ((await bytesIn(filename)) - before) / runs / 1024
  }
  return { prepare, run: () => resumes(finish), kibibytes, close: () => runner.dispose() }
}

const growth = async (name: string, keeper: (steps: number) => Keeper, clock: "cpu" | "wall"): Promise<void> => {
  const [baseline, subject] = [keeper(20), keeper(200)]
  await compare({ name: `resuming ${name}, at 20 steps and at 200`, clock, atMost: 12, baseline, subject })
  judge(`storing ${name}, at 20 steps and at 200`, [await baseline.kibibytes(), await subject.kibibytes()], "KiB", 12)
  await Promise.all([baseline.close?.(), subject.close?.()])
}

printMachine()
await stepCost(100)
await growth("a suspended run", suspended, "cpu")
await growth("a durable run", durable, "wall")
