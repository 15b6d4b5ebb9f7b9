/**
 * What became of each call at its gates. A call that has ended keeps its verdict, whatever has changed since: the model
 * has read it. One that has not is judged anew by each attempt at the run.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { currentFrame, type Frame, inFrame, withTree } from "../call/frame.ts"
import { CurrentCheckpoint, type GateRecorder } from "../call/journal.ts"
import { approvalId, digest } from "../call/key.ts"
import { Meter, RejoinedMeter } from "../call/meter.ts"
import { callerPrefix, type Middleware, type Step } from "../call/step.ts"
import { OutcomeUnknown, ToolError } from "../errors/ToolError.ts"
import { InputRequest } from "../message/inputRequest.ts"
import { noUsage, Usage } from "../message/usage.ts"
import { Source, voidStreamed } from "./events.ts"
import { toJson } from "../schema/json.ts"
import type { Entry, Journal } from "./records.ts"
import type { Branch, WorkCounter, ReplayOrder } from "./standstill.ts"

/** The note on a request that has been put to a person. It holds the digest of what they were asked to approve. */
export const askedNote = (requestId: string): string => `asked ${requestId}`

export const subjectDigest = (tool: string | undefined, input: unknown): string => digest([tool, input])

// Hand-written code may make another call at the same position when it runs again.
const verdictNote = ({ input, key, tool }: Frame): string => `verdict ${key} ${subjectDigest(tool, input)}`

/** A call that its gates let through: the last of its restarts to begin, and whether that one has ended. */
const isProgress = Schema.is(Schema.Struct({ restart: Schema.Natural, ended: Schema.Boolean }))

const progressOf = Effect.fnUntraced(function* (journal: Journal, call: Frame) {
  const known = yield* journal.get(verdictNote(call))
  return isProgress(known) ? known : { restart: 0, ended: false }
})

/** Notes that an attempt at the current call has ended, unless this is a replay and a later one has begun. */
export const noteEnded = Effect.fnUntraced(function* (journal: Journal) {
  const call = yield* currentFrame
  const { restart } = yield* progressOf(journal, call)
  if (call.restart >= restart) yield* journal.set(verdictNote(call), { restart: call.restart, ended: true })
})

export const noteRestarted = Effect.fnUntraced(function* (journal: Journal) {
  const call = yield* currentFrame
  const { ended, restart } = yield* progressOf(journal, call)
  if (ended) yield* journal.set(verdictNote(call), { restart: restart + 1, ended: false })
})

/** `refuse` ends the current call with an error, as a step whose new work is `keep`. */
export const gatekeeper = (
  journal: Journal,
  refuse: (error: ToolError, keep: Effect.Effect<void>) => Effect.Effect<never, ToolError>
): GateRecorder =>
  Effect.fnUntraced(function* (checkGates, skipGates) {
    const call = yield* currentFrame
    const name = verdictNote(call)
    const verdict = yield* journal.get(name)
    if (isProgress(verdict) && verdict.ended) return yield* skipGates
    if (verdict !== undefined && !isProgress(verdict)) {
      return yield* refuse(yield* Effect.orDie(Schema.decodeUnknownEffect(ToolError)(verdict)), Effect.void)
    }
    const asked = yield* journal.get(askedNote(approvalId(call.tree.runId, call.key)))
    const wasAsked = asked !== undefined && asked === subjectDigest(call.tool, call.input)
    return yield* Effect.catch(checkGates(wasAsked), (error) =>
      refuse(error, journal.set(name, toJson(Schema.encodeSync(ToolError)(error))))
    )
  })

/**
 * The middleware that records steps in a journal and reads them back.
 */

/** What the steps of one attempt at a run share. */
export interface Session {
  readonly journal: Journal
  readonly traffic: WorkCounter
  readonly turns: ReplayOrder
  /** Holds new work back until the journal has been replayed and found to fit. */
  readonly replayed: Effect.Effect<void>
  readonly mismatch: (detail: string) => Effect.Effect<never>
  /** Lists a request as pending while `wait` runs. If the run leaves meanwhile, `release` runs once it has. */
  readonly pending: <A>(request: InputRequest, release: Effect.Effect<void>, wait: Effect.Effect<A>) => Effect.Effect<A>
  readonly isLeaving: () => boolean
}

/** The hand-written or remote call that a step runs inside. */
interface Outer {
  readonly branch: Branch
  /** The notes that say of it, and of the calls around it, that they may be acting. */
  readonly claims: ReadonlyArray<string>
}

export const Inside = Context.Reference<Outer | undefined>(`${callerPrefix}Inside`, { defaultValue: () => undefined })

const isCall = ({ kind }: Step<unknown, unknown>): boolean => kind === "tool" || kind === "agent"

const isUsage = Schema.is(Usage)
const toRequest = Schema.decodeUnknownSync(InputRequest)

/** An approval holds for one call. A question may be worded anew. */
const subjectOf = (request: InputRequest): string | null =>
  request.kind === "approval" ? subjectDigest(request.tool, request.input) : null

const inputOf = (step: Step<unknown, unknown>): unknown =>
  isCall(step) ? step.input : step.kind === "input" ? subjectOf(toRequest(step.input)) : null

/** New instructions, models and tools fit an old journal. Another call at the same position does not. */
const signature = (step: Step<unknown, unknown>): string =>
  digest([step.kind, step.agentId, step.kind === "model" ? "" : step.name, inputOf(step)])

const refusal = (key: string, { tool }: ToolError): Step<never, ToolError> => ({
  key: `${key}:refusal`,
  kind: "decision",
  agentId: "",
  name: tool,
  input: null,
  idempotent: true,
  success: Schema.Never,
  error: ToolError
})

/** The two halves of a replay: one stands around each step, and one around each call's gates. */
export interface Recorder {
  readonly steps: Middleware
  readonly gates: GateRecorder
}

export const makeRecorder = ({
  isLeaving,
  journal,
  mismatch,
  pending,
  replayed,
  traffic,
  turns
}: Session): Recorder => {
  const read = <A, E>(step: Step<A, E>, entry: Entry): Effect.Effect<A, E> => {
    const refuse = (why: string): Effect.Effect<never> => mismatch(`the step ${step.key} of "${step.agentId}" ${why}`)
    if (entry.of !== signature(step)) return refuse(`was not the ${step.kind} "${step.name}" that it is now`)
    const unreadable = (): Effect.Effect<never> => refuse("has a stored result that cannot be read")
    if (!entry.ok)
      return Effect.flatMap(Effect.catch(Schema.decodeEffect(step.error)(entry.value), unreadable), Effect.fail)
    return Effect.flatMap(Effect.catch(Schema.decodeEffect(step.success)(entry.value), unreadable), (value) => {
      const fault = step.mismatch?.(value)
      if (fault !== undefined) return refuse(fault)
      step.recalled?.(value)
      return Effect.succeed(value)
    })
  }

  /** Runs a call, unless it may have acted already and can neither be repeated nor found again. */
  const guarded = Effect.fnUntraced(function* <A, E>(
    step: Step<A, E>,
    name: string,
    run: Effect.Effect<A, E>,
    here: Outer
  ) {
    if (step.idempotent && !step.reattaches) return yield* Effect.provideService(run, Inside, here)
    const claim = `claim ${name}`
    const claimed = yield* journal.get(claim)
    if (claimed === true && !step.reattaches) {
      const { tool = step.name } = yield* currentFrame
      // Only calls come here, and a call's error is a `ToolError`.
      return yield* Effect.fail(new ToolError({ tool, reason: new OutcomeUnknown() }) as E)
    }
    yield* journal.set(claim, true)
    const inside = Effect.provideService(run, Inside, { ...here, claims: [...here.claims, claim] })
    if (!step.reattaches) return yield* inside
    const isRerun = claimed !== undefined
    return yield* Effect.provideService(inside, CurrentCheckpoint, {
      isRerun,
      saved: isRerun ? yield* journal.get(`saved ${name}`) : undefined,
      save: (value) => journal.set(`saved ${name}`, value),
      isEnding: journal.isEnding,
      isLeaving
    })
  })

  const recorded = Effect.fnUntraced(function* <A, E>(step: Step<A, E>, run: Effect.Effect<A, E>, here: Outer) {
    const frame = yield* currentFrame
    const of = signature(step)
    // Hand-written code may do something else when it runs again, so a step inside it is known by what it is too.
    const name = here.branch.parent
      ? `${step.key} ${digest([of, step.kind === "model" ? step.input : null])}`
      : step.key
    let live: Result.Result<A, E> | undefined

    const work = Effect.gen(function* () {
      const cancels = journal.isEnding && step.reattaches && (yield* journal.get(`saved ${name}`)) !== undefined
      yield* traffic.waiting(here.branch, cancels ? Effect.void : replayed)
      // A durable run keeps no total: each attempt counts all anew.
      const notesUsage = step.reattaches && !journal.outlivesInterrupts
      const known = notesUsage ? yield* journal.get(`spent ${name}`) : undefined
      const meter = isUsage(known) ? new RejoinedMeter(frame.tree.meter, known) : new Meter(frame.tree.meter)
      const call = (): Effect.Effect<A, E> => {
        const metered = inFrame(withTree(frame, { meter }), guarded(step, name, run, here))
        return notesUsage ? Effect.onInterrupt(metered, () => journal.set(`spent ${name}`, meter.usage)) : metered
      }
      const isModel = step.kind === "model"
      const own = isModel ? Effect.andThen(voidStreamed(journal, frame, step.key), run) : isCall(step) ? call() : run
      const outcome = (live = yield* Effect.result(Effect.provideService(own, Source, { name, isModel })))
      if (isCall(step)) yield* noteEnded(journal)
      const ok = Result.isSuccess(outcome)
      const value = ok
        ? Schema.encodeSync(step.success)(outcome.success)
        : Schema.encodeSync(step.error)(outcome.failure)
      return {
        of,
        ok,
        value: toJson(value),
        order: turns.next(),
        ...(meter.usage !== noUsage && { usage: meter.usage }),
        ...(isCall(step) && frame.children.count > 0 && { children: frame.children.count })
      }
    })
    const entry = yield* journal.once(name, work)
    if (live !== undefined) return yield* Effect.fromResult(live)
    yield* turns.await(here.branch, entry)
    if (entry.children) frame.children.count = entry.children
    if (entry.usage) frame.tree.meter.addReplayed(entry.usage)
    return yield* read(step, entry)
  })

  /** The calls around a question are known to be waiting and not acting, so they may run again to get its answer. */
  const ask = Effect.fnUntraced(function* <A, E>(step: Step<A, E>, { branch, claims }: Outer) {
    const request = toRequest(step.input)
    const claim = (acting: boolean): Effect.Effect<void> =>
      Effect.forEach(claims, (name) => journal.set(name, acting), { discard: true })
    const [note, what] = [askedNote(request.id), subjectOf(request)]
    const before = yield* journal.get(note)
    if (before !== undefined && before !== what)
      return yield* mismatch(`the request ${request.id} was to approve another call`)
    let answer = yield* journal.answerTo(request)
    if (answer === undefined) {
      yield* traffic.waiting(branch, replayed)
      yield* journal.set(note, what)
      yield* claim(false)
      const given = Effect.flatMap(journal.awaitAnswer(request), (wait) =>
        pending(request, claim(false), traffic.waiting(branch, wait))
      )
      answer = yield* Effect.onInterrupt(given, () => (isLeaving() ? Effect.void : journal.withdraw(request)))
      // An answer that comes as the run leaves is for the next attempt.
      if (isLeaving()) return yield* Effect.never
      yield* claim(true)
    }
    return yield* Effect.orDie(Schema.decodeEffect(step.success)(answer))
  })

  const working = <A, E>(work: (here: Outer) => Effect.Effect<A, E>): Effect.Effect<A, E> =>
    Inside.use((outer) => traffic.working(outer?.branch, (branch) => work({ branch, claims: outer?.claims ?? [] })))

  const steps: Middleware = (step, run) => {
    if (step.composite) {
      return Effect.flatMap(Effect.result(run), (outcome) =>
        Effect.andThen(
          working(() => noteEnded(journal)),
          Effect.fromResult(outcome)
        )
      )
    }
    return working((here) => {
      // A run inside a tool may have an `onInput` of its own, whose answer is a step like any other.
      if (step.kind === "input") {
        return Effect.flatMap(currentFrame, ({ tree }) => (tree.onInput ? recorded(step, run, here) : ask(step, here)))
      }
      const decision = step.kind === "decision" ? step.name : undefined
      if (decision === "active" || decision === "authorize") return run
      if (decision !== "restart") return recorded(step, run, here)
      const noted = Effect.tap(run, (again) => (again === true ? noteRestarted(journal) : Effect.void))
      return recorded(step, noted, here)
    })
  }

  // A refusal is a step too, so that a replay gives it in its turn.
  const gates = gatekeeper(journal, (error, keep) =>
    Effect.flatMap(currentFrame, ({ key }) =>
      working((here) => recorded(refusal(key, error), Effect.andThen(keep, Effect.fail(error)), here))
    )
  )

  return { steps, gates }
}
