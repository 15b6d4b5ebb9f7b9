/**
 * Random teams whose runs are suspended, resumed, killed and cancelled. `simulation/replay/promises.ts` lists what
 * must hold of them.
 */
import { expect, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Call, Executor } from "effect-troupe"
import { features } from "./simulation/replay/plan.ts"
import { type PromiseName, promises } from "./simulation/replay/promises.ts"
import { type Options, simulate } from "./simulation/replay/simulate.ts"
import { howToRepeat, isSurvey, seeds } from "./simulation/seeds.ts"

const without = Schema.decodeUnknownSync(Schema.Array(Schema.Literals(features)))(
  process.env.SIMULATION_WITHOUT?.split(",") ?? []
)

/** Gives the first few breaches of each promise, and how often each kind of run occurred. */
const survey = Effect.fnUntraced(function* (options: Options) {
  const broken: Record<string, Array<string>> = {}
  const seen: Record<string, number> = {}
  for (const seed of seeds) {
    const outcome = yield* simulate(seed, options)
    for (const label of outcome.labels) seen[label] = (seen[label] ?? 0) + 1
    // Vitest holds back the console until the test ends, and a long survey takes many minutes.
    if (outcome.broken.size > 0) process.stderr.write(`seed ${seed} breaks ${[...outcome.broken.keys()].join(", ")}\n`)
    for (const [name, detail] of outcome.broken) {
      const breaches = (broken[promises[name]] ??= [])
      if (breaches.length < 5) breaches.push(`seed ${seed}: ${detail}`)
    }
  }
  return { broken, seen }
})

const places = ["at the root", "in a sub-agent", "in a nested run"]
const ofHooks = ["instructions", "note", "tools", "model", "checkInput", "refusal", "maxRepairs"]
const ofHistory = ["final", "handoff", "handoff back", "compaction at", "compaction by overflow"]
const uses = [...ofHooks, ...ofHistory, "wrap", "price", "costBudget"]
const kindsOfRun = ["done", "RestartLimit", "Cancelled", "suspended", "killed", "remote", "compared"]

/** What any survey must have reached, and what a long one must have reached as well. */
const common = [
  ...kindsOfRun,
  ...uses.map((use) => `${use} at the root`),
  "refused input in a sub-agent",
  "Conversation.send at work",
  "Conversation.send while waiting"
]
const everywhere = [...uses, "refused input"].flatMap((use) => places.map((place) => `${use} ${place}`))
const rare = [
  "Conversation.send in a nested run",
  ...["at work", "while waiting", "before a stop", "after a stop"].map((occasion) => `Durable.send ${occasion}`)
]

it.live(
  `${seeds.length} random teams keep every promise through suspensions, kills and cancels`,
  () =>
    Effect.gen(function* () {
      const { broken, seen } = yield* survey({ without })
      console.info(
        `${seeds.length} seeds`,
        Object.fromEntries(Object.entries(seen).sort(([a], [b]) => a.localeCompare(b)))
      )

      expect(broken, howToRepeat).toEqual({})
      if (!isSurvey || without.length > 0) return
      const expected = seeds.length >= 5000 ? [...common, ...everywhere, ...rare] : common
      expect(expected.filter((label) => !(label in seen))).toEqual([])
    }),
  120_000 + seeds.length * 1000
)

/** Changes the text of a step's result. */
const rewriting =
  (kind: Executor.Step["kind"], from: RegExp, to: string): Executor.Middleware =>
  (step, run) => {
    if (step.kind !== kind) return run
    const asText = Schema.fromJsonString(step.success)
    return Effect.map(run, (result) => Schema.decodeSync(asText)(Schema.encodeSync(asText)(result).replace(from, to)))
  }

const twice =
  (kind: Executor.Step["kind"]): Executor.Middleware =>
  (step, run) =>
    step.kind === kind ? Effect.andThen(run, run) : run

const bugs: ReadonlyArray<readonly [string, PromiseName, Executor.Middleware]> = [
  ["a call that is made twice", "unsafeOnce", twice("tool")],
  ["a model that is asked twice", "finishedOnce", twice("model")],
  ["a reply that is streamed twice", "eventsOnce", twice("model")],
  ["an answer to another question", "ownAnswer", rewriting("input", /job/, "another")],
  ["a denial that is taken for approval", "approved", rewriting("input", /^false$/, "true")],
  ["another call's result", "ownResult", rewriting("tool", /done job/, "done another")],
  ["a result that differs", "sameResult", rewriting("tool", /;/, "; and more")],
  [
    "an event too many",
    "sameEvents",
    (step, run) => (step.kind === "tool" ? Effect.andThen(Call.progress("more"), run) : run)
  ]
]

it.live.each(bugs)("the simulation catches %s", ([, promise, bug]) =>
  Effect.gen(function* () {
    let caught: Array<PromiseName> = []
    // The seeds between 1 and 25 need no database and no server.
    for (let seed = 2; seed < 25 && !caught.includes(promise); seed++) {
      caught = [...(yield* simulate(seed, { planted: Executor.layer(bug), without: features })).broken.keys()]
    }
    expect(caught).toContain(promise)
  })
)
