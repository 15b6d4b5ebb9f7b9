/**
 * Plays one seed's scenario under the test clock, and then goes on with its conversation.
 */
import { Cause, Clock, Effect, Exit, Fiber, Layer, Random, References, Scheduler, Stream } from "effect"
import { Agent, type AgentEvent, type Call, Conversation, RunError } from "effect-troupe"
import { Faults, TestModel } from "effect-troupe/testing"
import { TestClock } from "effect/testing"
import { drawScenario, makeDice } from "./plan.ts"
import { makeScheduler } from "./scheduler.ts"
import { Books, buildTeam } from "./team.ts"

const endingOf = (exit: Exit.Exit<unknown, unknown> | undefined) => {
  if (exit === undefined) return "hung"
  if (Exit.isSuccess(exit)) return String(exit.value)
  if (Cause.hasInterruptsOnly(exit.cause)) return "interrupted"
  const error = Cause.squash(exit.cause)
  return error instanceof RunError ? error.reason._tag : `crashed: ${Cause.pretty(exit.cause)}`
}

const play = Effect.fnUntraced(function* (seed: number, planted: Layer.Layer<never>) {
  const scenario = drawScenario(seed)
  const { concurrency, interrupt, reader, readMillis, timeout, tokenBudget } = scenario
  const [books, dice, conversation] = [new Books(), makeDice(`person ${seed}`), Conversation.make()]
  const events: Array<AgentEvent> = []

  let turns = 0
  const { fibers, handOver, scheduler } = makeScheduler(scenario.slice, () => {
    if (interrupt && "turns" in interrupt && ++turns === interrupt.turns) fiber.interruptUnsafe()
  })
  const agent = buildTeam(scenario.root, seed, books, handOver)

  const person = Effect.fnUntraced(function* (request: Call.InputRequest) {
    yield* Effect.sleep(dice.int(0, 3000))
    const agrees = dice.chance(0.7)
    if (agrees && request.kind === "approval") books.approved.add(JSON.stringify(request.input))
    return agrees
  })
  const read = (event: AgentEvent) => (events.push(event), Effect.sleep(readMillis))
  const options = { concurrency, conversation, timeout, tokenBudget, onInput: scenario.hasPerson ? person : undefined }
  const lastStop = () => events.flatMap((e) => (e._tag === "AgentFinished" ? [e.result.stopReason] : [])).at(-1)
  const run =
    reader === "stream"
      ? Effect.map(Stream.runForEach(Agent.stream(agent, "job", options), read), lastStop)
      : Effect.map(
          Agent.run(agent, "job", { ...options, onEvent: reader === "callback" ? read : undefined }),
          ({ stopReason }) => stopReason
        )

  const clock = yield* Clock.Clock
  const fiber: Fiber.Fiber<unknown, unknown> = yield* run.pipe(
    Effect.provide(Layer.merge(planted, Faults.layer(scenario.faults))),
    Random.withSeed(seed),
    Effect.provideService(Scheduler.Scheduler, scheduler),
    Effect.forkChild({ startImmediately: true })
  )
  let end = { at: Infinity, seen: 0, alive: 0 }
  fiber.addObserver(() => {
    const alive = [...fibers].filter((other) => other.pollUnsafe() === undefined).length
    end = { at: clock.currentTimeMillisUnsafe(), seen: fibers.size, alive }
  })

  let interruptedAt = Infinity
  if (interrupt && "millis" in interrupt) {
    yield* TestClock.adjust((interruptedAt = interrupt.millis))
    fiber.interruptUnsafe()
  }
  yield* TestClock.adjust("1 day")

  const stored = JSON.stringify(conversation.messages)
  const { messages, usage } = conversation
  const goOn = (from: () => Conversation.Conversation) =>
    Effect.suspend(() => Agent.run(Agent.make("next"), "Go on", { conversation: from() })).pipe(
      Effect.provide(TestModel.layer({ next: "done" })),
      Effect.exit
    )
  return {
    scenario,
    books,
    events,
    messages,
    usage,
    ending: endingOf(fiber.pollUnsafe()),
    endedAt: end.at,
    interruptedAt,
    /** Those alive at the end, and those that only started after it. */
    survivors: end.alive + fibers.size - end.seen,
    sequels: [yield* goOn(() => conversation), yield* goOn(() => Conversation.make(JSON.parse(stored)))]
  }
})

export const simulate = (seed: number, planted: Layer.Layer<never> = Layer.empty) =>
  play(seed, planted).pipe(
    Effect.provide(TestClock.layer(), { local: true }),
    // Each tool that dies as planned would be logged.
    Effect.provideService(References.MinimumLogLevel, "None")
  )

export type Outcome = Effect.Success<ReturnType<typeof simulate>>
