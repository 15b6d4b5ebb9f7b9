/**
 * Where a call from Promise code starts a call tree, or joins the one that its handler is in.
 */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { AgentEvent } from "../call/AgentEvent.ts"
import { enter, forward, type Frame, inFrame, type Options, type Sink, withDeadline, withTree } from "../call/frame.ts"
import { attempt, toCount } from "../call/options.ts"
import { ToolError } from "../errors/ToolError.ts"
import type { AgentCard } from "../message/card.ts"
import type { Usage } from "../message/usage.ts"
import { type Handling, withoutCredentials } from "./context.ts"

/** What holds for a call and all that it starts, in any process. Inside a handler, each limit can only tighten. */
export interface TreeOptions extends Pick<Options, "tokenBudget" | "maxDepth" | "onInput" | "onEvent"> {
  /** When all work must have ended. Unlike `timeout`, it does not wait for people, and agents can read it. Default: none. */
  readonly deadline?: Date | undefined
  /** Gets what the whole tree has spent, once, when the call ends in any way. Default: none. */
  readonly onUsage?: ((usage: Usage) => unknown) | undefined
}

/** Throws at a value that cannot be a limit. */
export const checkTree = ({ deadline, maxDepth = 1, tokenBudget = 0 }: TreeOptions): void => {
  toCount("maxDepth", maxDepth)
  toCount("tokenBudget", tokenBudget, 0)
  if (deadline !== undefined && !(deadline instanceof Date && Number.isFinite(deadline.getTime()))) {
    throw new TypeError("deadline must be a valid Date, such as new Date(Date.now() + 30_000)")
  }
}

/** Passes an event on to the caller of a handler, in order with what the handler has sent. */
export const passUp = (
  handling: Handling | undefined,
  event: AgentEvent,
  sender: AgentCard | undefined
): Effect.Effect<void> => {
  handling?.bridge.post(forward(handling.bridge.frame, event, sender))
  return handling?.bridge.flush() ?? Effect.void
}

interface Root extends TreeOptions {
  readonly name: string
  readonly metadata: Readonly<Record<string, string>>
  /** Takes the place of the outer tree's sink. */
  readonly sink: Sink | undefined
}

export const inTree = Effect.fnUntraced(function* <A>(
  { deadline, maxDepth, metadata, name, onEvent, onInput, onUsage, sink, tokenBudget }: Root,
  call: (caller: Frame) => Effect.Effect<A, ToolError>
): Effect.fn.Return<A, ToolError> {
  const timeout = deadline && Math.max(0, deadline.getTime() - (yield* Clock.currentTimeMillis))
  const entered = yield* enter({ timeout, tokenBudget, maxDepth, onInput })
  const frame = withTree(entered, { metadata: { ...withoutCredentials(entered.tree.metadata), ...metadata }, sink })
  const caller = onEvent ? yield* inFrame(frame, enter({ onEvent })) : frame
  const bounded = withDeadline(call(caller), timeout, (reason) => new ToolError({ tool: name, reason }))
  if (onUsage === undefined) return yield* bounded
  const report = attempt(() => onUsage(frame.tree.meter.usage))
  return yield* Effect.ensuring(
    bounded,
    Effect.catchCause(report, (cause) => Effect.logWarning("onUsage failed", cause))
  )
})
