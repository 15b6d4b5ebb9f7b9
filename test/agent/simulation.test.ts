import { expect, it } from "@effect/vitest"
import { Effect, type Layer } from "effect"
import { Executor } from "effect-troupe"
import { brokenPromises } from "./simulation/promises.ts"
import { firstSeeds, howToRepeat, isSurvey, seeds } from "./simulation/seeds.ts"
import { simulate } from "./simulation/simulate.ts"

/** Gives the seeds that broke each promise, and how often each kind of ending occurred. */
const survey = Effect.fnUntraced(function* (played: ReadonlyArray<number>, planted?: Layer.Layer<never>) {
  const broken: Record<string, Array<number>> = {}
  const endings: Record<string, number> = {}
  let acts = 0
  for (const seed of played) {
    const outcome = yield* simulate(seed, planted)
    for (const promise of brokenPromises(outcome)) (broken[promise] ??= []).push(seed)
    endings[outcome.ending] = (endings[outcome.ending] ?? 0) + 1
    acts += outcome.books.acts.length
  }
  return { broken, endings, acts }
})

it.live(
  `${seeds.length} random trees keep every promise through failures, hangs and interrupts`,
  () =>
    Effect.gen(function* () {
      const { acts, broken, endings } = yield* survey(seeds)
      console.info(`${seeds.length} seeds, ${acts} tool runs`, endings)

      expect(broken, howToRepeat).toEqual({})
      if (!isSurvey) return
      expect(Object.keys(endings)).toEqual(
        expect.arrayContaining(["done", "interrupted", "TimedOut", "BudgetSpent", "ToolError", "RestartLimit"])
      )
    }),
  30_000 + seeds.length * 200
)

it.live("a seed plays the same way each time", () =>
  Effect.gen(function* () {
    // A request's id ends in a mark of its run.
    const play = (seed: number) =>
      Effect.map(simulate(seed), ({ events }) => JSON.stringify(events, null, 1).replace(/@[\w-]{8}"/g, '"'))
    for (let seed = 0; seed < 10; seed++) expect(yield* play(seed)).toBe(yield* play(seed))
  })
)

const bugs: ReadonlyArray<readonly [string, string, Executor.Middleware]> = [
  [
    "a blind retry",
    "no call that is not idempotent runs twice",
    (step, run) => (step.kind === "tool" ? Effect.retry(run, { times: 1 }) : run)
  ],
  [
    "a leaked fiber",
    "no fiber outlives the run",
    (step, run) => (step.kind === "tool" ? Effect.andThen(Effect.forkDetach(Effect.never), run) : run)
  ],
  [
    "a model call that is slow to cancel",
    "no deadline is passed",
    (step, run) => (step.kind === "model" ? Effect.onInterrupt(run, () => Effect.sleep(1000)) : run)
  ]
]

it.live.each(bugs)("the simulation catches %s", ([, promise, bug]) =>
  Effect.map(survey(firstSeeds(25), Executor.layer(bug)), ({ broken }) =>
    expect(Object.keys(broken)).toContain(promise)
  )
)
