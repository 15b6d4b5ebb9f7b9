/**
 * Plays one seed twice: unbroken, with a person who answers at once, and then suspended or durable.
 */
import { Cause, Effect, Layer, References, Result, Scheduler } from "effect"
import { Agent } from "effect-troupe"
import { playDurable } from "./durable.ts"
import { checkEnding, checkNoTasksLeft, checkSameEvents, checkSameResult, endingOf, patience } from "./ending.ts"
import { Ledger } from "./ledger.ts"
import { Person } from "./person.ts"
import { drawScenario, type Feature, type Scenario } from "./plan.ts"
import { Steering } from "./steering.ts"
import { playSuspended } from "./suspended.ts"
import { buildAgent, executorOf, rootInput, startProcess } from "./team.ts"

const playUnbroken = Effect.fnUntraced(function* (scenario: Scenario) {
  const ledger = new Ledger()
  const person = new Person(ledger)
  const process = yield* startProcess(scenario, ledger)
  const run = Agent.run(buildAgent(process, scenario.root), rootInput, {
    costBudget: scenario.costBudget,
    onInput: (request) => person.answer(request),
    onEvent: (event) => ledger.hear(event)
  })
  const ending = endingOf(Result.merge(yield* Effect.result(Effect.provide(run, executorOf(process)))))
  checkEnding(process, ending)
  return { ledger, person, ending }
}, Effect.scoped)

/** Gives a label for each thing of note that happened, so that a survey can show what its seeds have covered. */
const play = Effect.fnUntraced(function* (scenario: Scenario, ledger: Ledger, planted: Layer.Layer<never>) {
  const { hasRaces, hasServers, isDurable } = scenario
  const unbroken = yield* playUnbroken(scenario)
  for (const [promise, detail] of unbroken.ledger.broken) ledger.check(promise, false, () => `${detail}, even unbroken`)
  const person = new Person(ledger, hasRaces ? undefined : unbroken.person)
  const process = yield* startProcess(scenario, ledger)
  const steering = new Steering(scenario, ledger)
  const { ending, stopped, waits } = yield* Effect.provide(
    isDurable
      ? playDurable(scenario, process, person, steering)
      : Effect.map(playSuspended(scenario, process, person, steering), (played) => ({ ...played, stopped: [] })),
    planted
  )

  checkEnding(process, ending)
  steering.check(ending)
  const isCancelled = ending.reason === "Cancelled"
  const isComparable = person.canPredict && !isCancelled && steering.sent.size === 0
  if (isComparable) checkSameResult(ledger, ending, unbroken)
  // A kill loses the remote events that were on their way.
  if (isComparable && !(hasServers && ledger.kills > 0)) checkSameEvents(ledger, unbroken.ledger)
  // A kill may come between the start of a task and the record of its id. That task is left to expire.
  if (!stopped.includes("cut at work")) yield* checkNoTasksLeft(ledger)

  return [
    ending.reason,
    ...stopped,
    ...ledger.reached,
    ...(waits > 0 ? [isDurable ? "durable wait" : "suspended"] : []),
    ...(isComparable ? ["compared"] : []),
    ...(ledger.kills > 0 ? ["killed"] : []),
    ...(ledger.isCutOff ? ["cut off"] : []),
    ...([...ledger.calls.values()].some(({ isServed }) => isServed) ? ["remote"] : [])
  ]
}, Effect.scoped)

export interface Options {
  readonly without?: ReadonlyArray<Feature>
  /** A fault for the second run, to show that a check can fail. */
  readonly planted?: Layer.Layer<never>
}

export const simulate = (seed: number, { planted = Layer.empty, without = [] }: Options = {}) =>
  Effect.suspend(() => {
    const scenario = drawScenario(seed, without)
    const ledger = new Ledger()
    return play(scenario, ledger, planted).pipe(
      Effect.provideService(Scheduler.MaxOpsBeforeYield, scenario.slice),
      // The engine warns each time that a runner starts with a run under way.
      Effect.provideService(References.MinimumLogLevel, "Error"),
      Effect.timeout(3 * patience),
      Effect.catchCause((cause) => Effect.sync(() => (ledger.check("ends", false, () => Cause.pretty(cause)), []))),
      Effect.map((labels) => ({ labels, broken: ledger.broken }))
    )
  })
