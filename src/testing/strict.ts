/**
 * The referee of a strict test. It keeps the first mistake, and makes all that runs under it die with that one.
 */
import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import type { Scope } from "effect/Scope"
import { CurrentFrame, frameOf } from "../call/frame.ts"
import * as Key from "../call/key.ts"
import { type Returned, runCallback } from "../call/options.ts"
import { CurrentReferee, type Referee, type Suspect, untilMistake } from "../call/referee.ts"
import { makeStack, type Step } from "../call/step.ts"
import type { ToolError } from "../errors/ToolError.ts"
import { mistakeAt, mistakeIn, type Site } from "./mistakes.ts"

/** A `MockAgent.layer` that is open. It checks its own mocks when it closes, if a strict test has been in its scope. */
export interface OpenMocks {
  readonly ids: ReadonlySet<string>
  readonly tests: Set<Strict>
}

export const openMocks = makeStack<OpenMocks>("Mocks")

/** A call that a script has made. */
export interface ScriptedCall {
  readonly agentId: string
  readonly name: string
  readonly site: Site
  readonly isOffered: boolean
  /** Whether the script says that it is wrong on purpose. */
  readonly invalid: boolean
}

const misfits = new Set(["NotFound", "InvalidJson", "NotAnObject", "SchemaMismatch"])

/** The strict tests that are running in this process. A served mock finds its caller's here, across the socket. */
const running = new Set<Strict>()

export class Strict implements Referee {
  private first: object | undefined
  private readonly found = Deferred.makeUnsafe<never>()
  readonly mistake: Effect.Effect<never> = Deferred.await(this.found)
  readonly check: Effect.Effect<void> = Effect.suspend(() => (this.first ? Effect.die(this.first) : Effect.void))
  /** By run id and key. */
  private readonly calls = new Map<string, ScriptedCall & { hasRun?: true }>()
  private readonly runIds = new Set<string>()
  /** The names of the tools that models have called, and of those whose work was started. */
  private readonly called = new Set<string>()
  private readonly started = new Set<string>()

  get hasFailed(): boolean {
    return this.first !== undefined
  }

  raise(mistake: object): Effect.Effect<never> {
    return Effect.suspend(() => {
      const died = Effect.die((this.first ??= mistake))
      Deferred.doneUnsafe(this.found, died)
      return died
    })
  }

  failed(where: string, cause: Cause.Cause<unknown>, suspect: Suspect, site?: Site): Effect.Effect<void> {
    return Effect.flatMap(CurrentFrame, (frame) => {
      const call = frame && this.calls.get(`${frame.tree.runId} ${frame.key}`)
      const mistake = this.first ?? mistakeIn(where, cause, suspect, site ?? call?.site)
      return mistake ? this.raise(mistake) : Effect.void
    })
  }

  scripted(runId: string, key: string, call: ScriptedCall): void {
    this.calls.set(`${runId} ${key}`, call)
  }

  refused(runId: string, key: string, { reason }: ToolError): Effect.Effect<void> {
    const call = this.calls.get(`${runId} ${key}`)
    if (call === undefined || call.invalid || call.hasRun) return Effect.void
    if (!misfits.has(reason._tag) && (reason._tag !== "Inactive" || call.isOffered)) return Effect.void
    const advice = "If that is on purpose, give TestModel.call { invalid: true }"
    const message = `the script of "${call.agentId}" calls "${call.name}", but ${reason.message}. ${advice}`
    return this.raise(mistakeAt(call.site, message))
  }

  /** Notes the name of a tool that a model has called. */
  noteCall(name: string): void {
    this.called.add(name)
  }

  /** Whether a tool was called but never started, because a gate refused it or a journal had its result. */
  wasSpared(name: string): boolean {
    return this.called.has(name) && !this.started.has(name)
  }

  hasRun(runId: string): boolean {
    return this.runIds.has(runId)
  }

  /** No step starts after a mistake, and the root of each tree is interrupted by it. */
  around<A, E>({ agentId, key, kind, name }: Step<A, E>, run: Effect.Effect<A, E>): Effect.Effect<A, E> {
    return Effect.withFiber((fiber) => {
      const { runId } = frameOf(fiber).tree
      this.runIds.add(runId)
      for (const { tests } of openMocks.read(fiber.context)) tests.add(this)
      if (kind === "tool" || kind === "agent") this.started.add(kind === "tool" ? name : `${agentId}_${name}`)
      const call = this.calls.get(`${runId} ${key}`)
      if (call?.invalid) {
        const message = `the script of "${call.agentId}" calls "${call.name}" with { invalid: true }, but the call is valid`
        return this.raise(mistakeAt(call.site, message))
      }
      if (call) call.hasRun = true
      return Key.parentOf(key) === "" ? untilMistake(this, run) : Effect.andThen(this.check, run)
    })
  }

  /** A mistake that the program has caught, or never saw, is raised again. `leftOver` counts only in a test that passed. */
  close(exit: Exit.Exit<unknown, unknown>, leftOver: () => Error | undefined): Effect.Effect<void> {
    if (Exit.isFailure(exit)) {
      const isReported = exit.cause.reasons.some((reason) => Cause.isDieReason(reason) && reason.defect === this.first)
      return isReported ? Effect.void : this.check
    }
    const mistake = this.first ?? leftOver()
    return mistake ? Effect.die(mistake) : Effect.void
  }
}

/** Starts a strict test, which ends with the scope. `leftOver` gives the error for what it has not used by then. */
export const openStrict = (leftOver: () => Error | undefined): Effect.Effect<Strict, never, Scope> =>
  Effect.acquireRelease(
    Effect.withFiberSucceed((fiber) => {
      const strict = new Strict()
      running.add(strict)
      for (const { tests } of openMocks.read(fiber.context)) tests.add(strict)
      return strict
    }),
    (strict, exit) => {
      running.delete(strict)
      return strict.close(exit, leftOver)
    }
  )

/** The strict test that a fiber works for, if any: the one in its scope, or the one whose run has called its server. */
export const strictOf = (fiber: Fiber.Fiber<unknown, unknown>): Strict | undefined => {
  const referee = fiber.getRef(CurrentReferee)
  if (referee instanceof Strict) return referee
  const runId = fiber.getRef(CurrentFrame)?.tree.runId
  return runId === undefined ? undefined : [...running].find((strict) => strict.hasRun(runId))
}

/**
 * Runs an entry of a script or a mock. A `TypeError` that it throws is a mistake, but one that it returns, or that its
 * Effect fails with, is planned.
 */
export const runEntry = <A>(
  strict: Strict | undefined,
  where: string,
  site: Site,
  entry: () => Returned<A>
): Effect.Effect<A, unknown> => {
  if (strict === undefined) return runCallback(entry)
  let suspect: Suspect = "bugs"
  const outcome = runCallback(() => {
    const given = entry()
    if (Effect.isEffect(given)) suspect = "nothing"
    return given
  })
  return Effect.tapCause(outcome, (cause) => strict.failed(where, cause, suspect, site))
}
