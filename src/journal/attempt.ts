/**
 * One attempt at a run over its journal. Suspended and durable runs both go through here, and through the one loop.
 */
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import { callerFrame, inFrame, withTree } from "../call/frame.ts"
import { CurrentCheckpoint, CurrentGateRecorder } from "../call/journal.ts"
import { middlewares } from "../call/step.ts"
import type { InputRequest } from "../message/inputRequest.ts"
import { onceOnly, Source } from "./events.ts"
import { Inside, makeRecorder } from "./recorder.ts"
import type { Journal } from "./records.ts"
import { WorkCounter, ReplayOrder } from "./standstill.ts"

/** Why an attempt stopped short of the run's end. */
export type StopCause =
  | { readonly _tag: "Waiting"; readonly pending: ReadonlyArray<InputRequest> }
  | { readonly _tag: "Mismatch"; readonly detail: string }

export type Attempt<A> = { readonly _tag: "Ended"; readonly value: A } | StopCause

const Recording = middlewares.newKey()

/** A run inside a tool has a journal of its own, and to the journal around it is only part of that tool's step. */
const apart = Context.make(Inside, undefined).pipe(
  Context.add(Source, undefined),
  Context.add(CurrentCheckpoint, undefined)
)

/**
 * Runs `body` in the caller's tree, under the journal's run id, until it ends or every branch waits for a person.
 * To leave interrupts the branches, but cancels no remote task and emits nothing.
 */
export const replay = Effect.fnUntraced(function* <A, E, R>(
  journal: Journal,
  runId: string,
  body: Effect.Effect<A, E, R>
): Effect.fn.Return<Attempt<A>, E, R> {
  const traffic = new WorkCounter()
  const turns = new ReplayOrder(traffic)
  const replayed = Latch.makeUnsafe(journal.isEmpty && !journal.isEnding)
  const asked = Latch.makeUnsafe(false)
  const halt = Deferred.makeUnsafe<StopCause>()
  const requests = new Map<InputRequest, Effect.Effect<void>>()
  let releases: ReadonlyArray<Effect.Effect<void>> = []
  let isLeaving = false
  const leave = (why: StopCause): void => {
    isLeaving = true
    replayed.closeUnsafe()
    Deferred.doneUnsafe(halt, Effect.succeed(why))
  }

  const recorder = makeRecorder({
    journal,
    traffic,
    turns,
    replayed: replayed.await,
    isLeaving: () => isLeaving,
    mismatch: (detail) => Effect.suspend(() => (leave({ _tag: "Mismatch", detail }), Effect.never)),
    pending: (request, release, wait) =>
      Effect.acquireUseRelease(
        Effect.sync(() => (requests.set(request, release), asked.openUnsafe())),
        () => wait,
        () => Effect.sync(() => requests.delete(request))
      )
  })

  const watch = Effect.gen(function* () {
    yield* turns.giveAll()
    if (isLeaving) return
    if (journal.isEnding) return leave({ _tag: "Waiting", pending: [] })
    yield* replayed.open
    do {
      yield* asked.await
      yield* traffic.standstill()
      asked.closeUnsafe()
    } while (requests.size === 0)
    // An answer to one of a call's questions has claimed it again, though it still waits for another.
    releases = [...requests.values()]
    leave({ _tag: "Waiting", pending: [...requests.keys()] })
  })

  const caller = yield* callerFrame
  const { sink } = caller.tree
  const source = yield* Source
  const once = onceOnly(
    journal,
    sink && source ? (...sent) => Effect.provideService(sink(...sent), Source, source) : sink
  )
  const frame = withTree(caller, {
    runId,
    onInput: undefined,
    sink: (event, sender) => (isLeaving ? Effect.void : traffic.working(undefined, () => once(event, sender)))
  })
  // Every attempt numbers its calls from the same place, wherever it is started.
  const root = { ...frame, key: "", children: { count: 0 } }
  const own = apart.pipe(Context.add(Recording, recorder.steps), Context.add(CurrentGateRecorder, recorder.gates))
  const recording = Effect.provideContext(inFrame(root, body), own)
  const running = yield* Effect.forkChild(recording, { startImmediately: true })
  const watching = yield* Effect.forkChild(watch)

  const ended = Effect.map(Fiber.join(running), (value): Attempt<A> => ({ _tag: "Ended", value }))
  return yield* Effect.raceFirst(ended, Deferred.await(halt)).pipe(
    Effect.onInterrupt(() => Effect.sync(() => (isLeaving ||= journal.outlivesInterrupts))),
    Effect.ensuring(Fiber.interruptAll([watching, running])),
    Effect.tap(() => Effect.all(releases, { discard: true }))
  )
})
