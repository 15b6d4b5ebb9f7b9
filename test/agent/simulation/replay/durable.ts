/**
 * Plays a scenario as a durable run on a SQLite file, through one runner after another.
 */
import { copyFileSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Deferred, Effect, Fiber, Layer, Queue, Result, Stream } from "effect"
import { type Call, Executor } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { type Dice, makeDice } from "../plan.ts"
import { endingOf, patience } from "./ending.ts"
import type { Person } from "./person.ts"
import type { Scenario, Stop } from "./plan.ts"
import type { Process } from "./process.ts"
import type { Occasion, Steering } from "./steering.ts"
import { buildAgent, executorOf, rootInput } from "./team.ts"
import { callerOf, ticketOf } from "./tickets.ts"

const runId = "run"

/** What outlives each runner. */
interface World {
  readonly scenario: Scenario
  readonly process: Process
  readonly person: Person
  readonly steering: Steering
  readonly dice: Dice
  /** The answers that no runner has acknowledged, by the id of their request. */
  readonly unsent: Map<string, Call.InputRequest>
  /** The requests whose answer was refused as unknown. */
  readonly refused: Array<string>
  /** How the runners so far were stopped. */
  readonly stopped: Array<string>
  filename: string
  /** The offset of the next event to read. */
  offset: number
  waits: number
}

/** The person's side of one runner. Once the runner has crashed, nothing that it says is believed. */
const clientOf = (world: World, hasCrashed: () => boolean) => {
  const { person, process, scenario, steering, unsent } = world
  const { ledger } = process
  let isCancelling = false

  const send = Effect.fnUntraced(function* (request: Call.InputRequest) {
    const isRepeat = unsent.has(request.id)
    unsent.set(request.id, request)
    const sent = yield* Effect.result(Durable.answer(runId, request.id, person.answer(request)))
    if (hasCrashed()) return
    unsent.delete(request.id)
    if (Result.isSuccess(sent) || (isRepeat && sent.failure.reason._tag === "AlreadyAnswered")) return
    if (sent.failure.reason._tag !== "UnknownRequest") return yield* sent.failure
    person.answers.delete(request.id)
    if (!isCancelling) world.refused.push(ticketOf(request))
  })

  /** Both the reader of events and the reader of statuses may come to a request, and only the first answers it. */
  const answer = (request: Call.InputRequest) =>
    Effect.suspend(() => (person.answers.has(request.id) ? Effect.void : (person.answer(request), send(request))))

  const read = (follow: boolean) =>
    Stream.runForEach(Durable.events(runId, { offset: world.offset, follow }), (event) => {
      if (hasCrashed()) return Effect.never
      world.offset = event.offset + 1
      ledger.hear(event)
      if (event._tag !== "InputRequested" || !follow) return Effect.void
      const isEager = makeDice(`${scenario.seed} ${ticketOf(event.request)}`).chance(scenario.eagerness)
      return isEager ? answer(event.request) : Effect.void
    })

  /** Gives the pending requests once the run has made all that it can, or nothing once it has ended. */
  const nextWait = Effect.gen(function* () {
    const since = Date.now()
    while (true) {
      yield* Effect.sleep(1)
      const status = yield* Durable.status(runId)
      if (hasCrashed()) return yield* Effect.never
      if (status.status !== "running" && status.status !== "waiting") return undefined
      const pending = status.pending.filter(({ id }) => !person.answers.has(id))
      const { absent, dropped } = person.compare(pending)
      // After a kill, the event which says that a script was cut off may come after its requests have gone.
      const isFinal = dropped.length > 0 ? ledger.kills === 0 : absent.length === 0
      const isOverdue = Date.now() - since > patience
      if (isOverdue || (isFinal && pending.length > 0 && unsent.size === 0)) {
        person.checkPending(pending)
        return pending.length > 0 ? pending : yield* Effect.die("the run stands still, and nothing is pending")
      }
    }
  })

  const steer = Effect.fnUntraced(function* (occasion: Occasion) {
    const text = steering.draw(occasion)
    if (text === undefined) return
    const sent = yield* Effect.result(Durable.send(runId, text))
    if (hasCrashed()) return
    if (Result.isSuccess(sent)) return steering.accepted(text)
    if (sent.failure.reason._tag !== "RunEnded") return yield* sent.failure
    steering.sent.set(text, "refused")
  })

  const cancel = Effect.suspend(() => ((isCancelling = true), Durable.cancel(runId)))
  return { answer, cancel, nextWait, read, send, steer }
}

const afterTurns = (turns: number, act: () => void): void =>
  turns === 0 ? act() : void setImmediate(() => afterTurns(turns - 1, act))

/** SQLite is synchronous here, so between two statements of this program its files are as a crash would leave them. */
const copyDatabase = (from: string, to: string) => {
  for (const suffix of ["", "-wal"]) if (existsSync(from + suffix)) copyFileSync(from + suffix, to + suffix)
  return to
}

/** Gives the run's last status, or nothing if the runner was stopped first. */
const playRunner = Effect.fnUntraced(function* (world: World, stop: Stop | undefined) {
  const { dice, filename, person, scenario } = world
  const { ledger } = world.process
  const due = Deferred.makeUnsafe<void>()
  const occasions = yield* Queue.unbounded<Occasion>()
  ledger.runners++
  let [hasCrashed, isOver, moments] = [false, false, 0]
  const process = { ...world.process, hasCrashed: () => hasCrashed }
  const agent = buildAgent(process, scenario.root)
  const client = clientOf(world, process.hasCrashed)

  // Each attempt goes through the root's call, which middleware sees anew.
  const attempts = { begun: 0, ended: 0 }
  const watchAttempts = Executor.layer((step, run) => {
    if (step.key !== "0") return run
    attempts.begun++
    return Effect.ensuring(
      run,
      Effect.sync(() => attempts.ended++)
    )
  })
  /** Waits until no attempt has been under way for a while. An answer during one attempt starts another just after it. */
  const asleep = Effect.gen(function* () {
    let ended: number
    do {
      ended = attempts.ended
      yield* Effect.sleep(50)
    } while (attempts.begun > ended)
  })

  const trigger = (when: string) => {
    if (isOver || stop === undefined) return
    isOver = true
    world.stopped.push(`${stop.how} ${when}`)
    if (stop.how === "crash") {
      hasCrashed = true
      world.filename = copyDatabase(filename, `${filename}+`)
      ledger.killed()
    }
    Deferred.doneUnsafe(due, Effect.void)
  }
  ledger.onMoment = () => {
    if (scenario.isSteered) Queue.offerUnsafe(occasions, "at work")
    if (stop && "moment" in stop.when && ++moments === stop.when.moment) {
      afterTurns(stop.when.turns, () => trigger("at work"))
    }
  }

  const answerAll = Effect.gen(function* () {
    for (let waits = 1; ; waits++) {
      const pending = yield* client.nextWait
      if (pending === undefined) return void (isOver = true)
      world.waits++
      yield* client.steer("while waiting")
      const isRemote = pending.some((request) => ledger.calls.get(callerOf(ticketOf(request)))?.isServed)
      if (stop && "wait" in stop.when && (stop.when.wait === "remote" ? isRemote : stop.when.wait === waits)) {
        // Requests are listed a moment before the attempt ends, and most stops should meet a run that is asleep.
        if (stop.when.wait === "remote" || dice.chance(0.7)) yield* asleep
        yield* client.steer("before a stop")
        return trigger("while waiting")
      }
      yield* Effect.forEach(person.choose(dice, pending), client.answer)
    }
  })

  const live = Effect.gen(function* () {
    const { concurrency, costBudget } = scenario
    yield* Durable.start(agent, rootInput, { runId, concurrency, costBudget })
    if (ledger.runners > 1) yield* client.steer("after a stop")
    yield* Effect.forEach([...world.unsent.values()], client.send)
    const reader = yield* Effect.forkChild(client.read(true))
    const steerAtWork = Effect.forever(Effect.flatMap(Queue.take(occasions), client.steer))
    const readAll = Effect.andThen(Fiber.join(reader), Effect.never)
    yield* Effect.raceAllFirst([answerAll, Deferred.await(due), readAll, steerAtWork])
    const isStopped = Deferred.isDoneUnsafe(due)
    if (isStopped && stop?.how === "cancel") yield* client.cancel
    yield* Fiber.interrupt(reader)
    if (isStopped && stop?.how !== "cancel") return undefined
    yield* client.read(false)
    return yield* Durable.status(runId)
  })

  const drainTimeout = stop?.how === "drain" ? patience : 0
  const runner = Layer.provide(Durable.layerSqlite({ filename, agents: [agent], drainTimeout }), [
    watchAttempts,
    executorOf(process)
  ])
  const status = yield* Effect.provide(live, runner)
  if (status === undefined && stop?.how === "cut") ledger.killed()
  return status
})

export const playDurable = Effect.fnUntraced(function* (
  scenario: Scenario,
  process: Process,
  person: Person,
  steering: Steering
) {
  const { ledger } = process
  const folder = yield* Effect.acquireRelease(
    Effect.sync(() => mkdtempSync(join(tmpdir(), "troupe-"))),
    (folder) => Effect.sync(() => rmSync(folder, { recursive: true, force: true }))
  )
  const world: World = {
    scenario,
    process,
    person,
    steering,
    dice: makeDice(`person ${scenario.seed}`),
    unsent: new Map(),
    refused: [],
    stopped: [],
    filename: join(folder, "runs.db"),
    offset: 0,
    waits: 0
  }
  for (let runner = 0; ; runner++) {
    const status = yield* playRunner(world, scenario.stops[runner])
    // The files are searched as bytes, which also finds what was stored and then deleted.
    for (const file of readdirSync(folder)) ledger.checkText("the database", readFileSync(join(folder, file)))
    if (status === undefined) continue
    ledger.check("pending", status.pending.length === 0, () => "a run that has ended has pending requests")
    // A request is rightly gone only if its call has ended: by a race, or by a kill that cut its script off.
    ledger.check("answerable", world.refused.length === 0 || !person.canPredict, () => `${world.refused[0]} is unknown`)
    return { ending: endingOf(status.result ?? status.error!), waits: world.waits, stopped: world.stopped }
  }
})
