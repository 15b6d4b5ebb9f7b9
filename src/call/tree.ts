import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Formatter from "effect/Formatter"
import type { AgentEvent } from "./AgentEvent.ts"
import { attempt, type Returned } from "./callback.ts"
import { CurrentFrame, type Frame, rootFrame, type Sink, type Tree, withTree } from "./frame.ts"
import { type Answer, type InputRequest, isAnswer } from "./inputRequest.ts"
import { toCount, toMillis } from "./limits.ts"
import { Meter } from "./meter.ts"
import { Limit } from "./permit.ts"
import { middlewares } from "./step.ts"
import { TimedOut } from "./toolReasons.ts"

/** What holds for a whole call tree. Inside another tree, each limit can only tighten. */
export interface Options {
  /** Sets an absolute deadline that every descendant shares. Default: none. */
  readonly timeout?: Duration.Input | undefined
  /** Input and output tokens for the whole tree. Once they are spent no model call starts. Default: none. */
  readonly tokenBudget?: number | undefined
  /** How many agents a path from the root may hold. Default: 8. */
  readonly maxDepth?: number | undefined
  /** How many calls may work at once in this process. Default: 32. */
  readonly concurrency?: number | undefined
  /** Reaches every descendant, in other processes too, so it is not for secrets. */
  readonly metadata?: Readonly<Record<string, string>> | undefined
  /** What `active`, `asIntent`, `authorize` and `needsApproval` see. It stays in this process. */
  readonly context?: unknown
  /** What `resolve` gets. Default: the id of the agent at work. */
  readonly stageId?: string | undefined
  /** Answers questions and approvals from any depth. Without it, approvals are denied and questions go unanswered. */
  readonly onInput?: ((request: InputRequest) => Returned<Answer | undefined>) | undefined
  /** Gets each event of the tree. The producer waits for a promise or an Effect that it returns. */
  readonly onEvent?: ((event: AgentEvent) => unknown) | undefined
}

const answerWith =
  (onInput: NonNullable<Options["onInput"]>): Tree["onInput"] =>
  (request) =>
    Effect.flatMap(Effect.orDie(attempt(() => onInput(request))), (answer = null) =>
      isAnswer(answer)
        ? Effect.succeed(answer)
        : Effect.die(new TypeError(`onInput must give text, a boolean or nothing, not ${Formatter.format(answer)}`))
    )

// A broken observer must not turn work that was done into a failure.
const observeWith =
  (onEvent: (event: AgentEvent) => unknown, outer: Sink | undefined): Sink =>
  (event, sender) =>
    attempt(() => onEvent(event)).pipe(
      Effect.catchCause((cause) => Effect.logWarning("onEvent failed", cause)),
      Effect.andThen(outer?.(event, sender) ?? Effect.void)
    )

const checkCallback = (option: string, given: unknown): void => {
  if (given === undefined || typeof given === "function") return
  const or = option === "onInput" ? ', or "suspend" for Agent.run and Agent.stream' : ""
  throw new TypeError(`${option} must be a function${or}, not ${Formatter.format(given)}`)
}

/** The caller's frame narrowed by `options`, or the root of a new tree. */
export const enter = (options: Options): Effect.Effect<Frame> =>
  Effect.clockWith((clock) =>
    Effect.withFiberSucceed((fiber) => {
      const concurrency = options.concurrency === undefined ? undefined : toCount("concurrency", options.concurrency)
      checkCallback("onInput", options.onInput)
      checkCallback("onEvent", options.onEvent)
      const outer = fiber.getRef(CurrentFrame)
      const frame = outer ?? rootFrame(concurrency)
      const { tree } = frame
      const maxDepth = toCount("maxDepth", options.maxDepth ?? tree.maxDepth)
      const timeout = options.timeout === undefined ? Infinity : toMillis("timeout", options.timeout)
      return withTree(frame, {
        deadline: Math.min(tree.deadline, clock.currentTimeMillisUnsafe() + timeout),
        maxDepth: outer ? Math.min(tree.maxDepth, maxDepth) : maxDepth,
        limits: outer && concurrency ? [new Limit(concurrency), ...tree.limits] : tree.limits,
        metadata: options.metadata ? { ...tree.metadata, ...options.metadata } : tree.metadata,
        context: options.context ?? tree.context,
        stageId: options.stageId ?? tree.stageId,
        meter: new Meter(outer?.tree.meter, toCount("tokenBudget", options.tokenBudget ?? Infinity, 0)),
        executor: middlewares.read(fiber.context),
        sink: options.onEvent ? observeWith(options.onEvent, tree.sink) : tree.sink,
        onInput: options.onInput ? answerWith(options.onInput) : tree.onInput
      })
    })
  )

/** Interrupts `effect` when `timeout` has passed, waits for its finalizers, and fails with `onTimeout`. */
export const withDeadline = <A, E, R, E2>(
  effect: Effect.Effect<A, E, R>,
  timeout: Duration.Input | undefined,
  onTimeout: (reason: TimedOut) => E2
): Effect.Effect<A, E | E2, R> => {
  const millis = timeout === undefined ? Infinity : Duration.toMillis(timeout)
  if (millis === Infinity) return effect
  const expired = Effect.failSync(() => onTimeout(new TimedOut({ limit: "deadline", millis })))
  return millis <= 0 ? expired : Effect.timeoutOrElse(effect, { duration: millis, orElse: () => expired })
}
