import { expect, it } from "@effect/vitest"
import { Effect, Latch } from "effect"
import { Agent, Executor, Model } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { database, eventsSoFar, runId } from "./storedRuns.ts"

const agent = Agent.make("clerk", { model: Model.make({ name: "unused", generate: () => Effect.never }) })

/** Holds the run between its agent's last event and its outcome, in its first so many attempts. */
const holding = (attempts: number) => {
  const held = Latch.makeUnsafe()
  const hold = Effect.suspend(() => (attempts-- > 0 ? Effect.andThen(held.open, Effect.never) : Effect.void))
  const layer = Executor.layer((step, run) =>
    step.kind === "agent" ? Effect.flatMap(Effect.exit(run), (exit) => Effect.andThen(hold, exit)) : run
  )
  return { layer, held: held.await }
}

const ending = Effect.gen(function* () {
  const ends = (yield* eventsSoFar).filter(({ _tag }) => _tag === "AgentFinished" || _tag === "AgentFailed")
  return [(yield* Durable.status(runId)).status, ...ends.map(({ _tag }) => _tag)]
})

const cases = [
  { entry: "Done", expected: ["completed", "AgentFinished"] },
  { entry: new Error("no"), expected: ["failed", "AgentFailed"] }
]

it.live.each(cases)("ends a run as $expected.0 if the cancel comes after its last event", ({ entry, expected }) => {
  const { held, layer } = holding(1)
  return Effect.gen(function* () {
    yield* Effect.andThen(Durable.start(agent, "Go", { runId }), held)
    yield* Durable.cancel(runId)
    expect(yield* ending).toEqual(expected)
  }).pipe(database().withRunner(agent), Effect.provide([layer, TestModel.layer({ clerk: [entry] }, { strict: true })]))
})

it.live.each(cases)("ends a run as $expected.0 if its runner stopped after its last event", ({ entry, expected }) => {
  const [{ held, layer }, { execute, withRunner }] = [holding(1), database()]
  return Effect.gen(function* () {
    yield* withRunner(agent)(Effect.andThen(Durable.start(agent, "Go", { runId }), held))
    yield* execute("update troupe_runs set cancelling = 1, due = 1")
    expect(yield* withRunner(agent)(Effect.andThen(Durable.cancel(runId), ending))).toEqual(expected)
  }).pipe(Effect.provide([layer, TestModel.layer({ clerk: [entry] }, { strict: true })]))
})

it.live("still cancels a run whose layer never lets its answer through", () => {
  const { held, layer } = holding(Infinity)
  return Effect.gen(function* () {
    yield* Effect.andThen(Durable.start(agent, "Go", { runId }), held)
    yield* Durable.cancel(runId)
    expect(yield* ending).toEqual(["cancelled", "AgentFinished", "AgentFailed"])
  }).pipe(database().withRunner(agent), Effect.provide([layer, TestModel.layer({ clerk: "Done" }, { strict: true })]))
})
