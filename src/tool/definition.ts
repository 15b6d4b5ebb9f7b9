import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type * as Schedule from "effect/Schedule"
import type { Returned } from "../call/options.ts"
import type { ToolError } from "../errors/ToolError.ts"
import type { AgentCard } from "../message/card.ts"
import type { Compiled, Untyped } from "../schema/compile.ts"
import type { ToolAssociation } from "../support/associations.ts"
import type { ToolReference } from "../support/capabilities.ts"
import type { AsIntent, ToolCondition } from "../support/modelTools.ts"

/** What a gate may look at besides the input. */
export interface GateContext {
  /** The run's `context`. */
  readonly context: Untyped
  readonly metadata: Readonly<Record<string, string>>
  /** The agent ids from the root. */
  readonly path: ReadonlyArray<string>
}

/** A check on a call's input, as a boolean, a promise or an Effect. */
export type Gate<A, R = never> = (input: A, call: GateContext) => Returned<boolean, R>

/** When a tool may run, for how long, and how often. */
export interface Policy<A, R = never> {
  /** Whether the tool is on offer, given the run's `context`. It is not authorization. Default: true. */
  readonly active?: ToolCondition | undefined
  /** Keeps the tool in the model's list when the rest are behind tool search. Default: no. */
  readonly asIntent?: AsIntent | undefined
  /** Replaces what a model sees of this tool: views of it (`Tool.view`), and ids of other tools. Default: itself. */
  readonly modelTools?: ReadonlyArray<ToolAssociation> | undefined
  /** Decides each call. Anything but `true` refuses it. */
  readonly authorize?: Gate<A, R> | undefined
  /** Whether a person must approve the call first. Default: false. */
  readonly needsApproval?: boolean | Gate<A, R> | undefined
  /** For each attempt, not counting waits for people, permits and slow readers. Default: 120 seconds. */
  readonly timeout?: Duration.Input | undefined
  /** How long an attempt may go without progress. Default: no limit. */
  readonly idleTimeout?: Duration.Input | undefined
  /**
   * How often to try again: a count, with a backoff from 200 ms, or a schedule. An attempt that may have acted is
   * repeated only if the tool is `idempotent`. Default: 0.
   */
  readonly retry?: number | Schedule.Schedule<unknown, ToolError> | undefined
  /** Whether it is harmless to run the tool twice with one input. Default: false. */
  readonly idempotent?: boolean | undefined
}

/** Marks a tool as a skill of an agent, so that calling it extends the path. */
export interface SkillOf {
  readonly card: AgentCard
  readonly name: string
  /** Whether its work is wholly made of steps. */
  readonly composite?: boolean | undefined
  /** Whether its work goes on in another process, where it can be found again. */
  readonly reattaches?: boolean | undefined
  /** Whether a restart goes on from where it failed, and so repeats nothing. */
  readonly resumable?: boolean | undefined
}

/**
 * Anything a model can call. `R` is what its Effects require. `Tool.call` takes an `I` and gives an `O`.
 *
 * `I` and `O` play no part in assignability, so `const tools = [search]; tools.push(send)` compiles. The compiler then
 * takes each element for a `search`: declare such a list as `Array<Tool>` before you pass its elements to `Tool.call`.
 */
// oxlint-disable-next-line no-unused-vars
export interface Tool<R = never, I = Untyped, O = unknown> extends Policy<Untyped, R> {
  readonly id: string
  readonly description: string
  readonly inputSchema: Compiled
  readonly outputSchema?: Compiled | undefined
  readonly resolve?: ((input: Untyped, stage: { readonly stageId: string }) => unknown) | undefined
  /** The bare work, with none of the checks: use `Tool.call`, a `Toolbox` or an `Agent` instead. */
  readonly execute: (input: Untyped) => Effect.Effect<unknown, unknown, R>
  /** @internal */
  readonly skill?: SkillOf | undefined
  /** The id of the tool whose executor this one shares. @internal */
  readonly viewOf?: string | undefined
}

/** A named group of tools. */
export interface Module<R = never> {
  readonly id: string
  readonly description: string
  readonly tools: ReadonlyArray<Tool<R>>
  /** Tools that it relies on. All must exist, and the required ones must be active whenever the module is used. */
  readonly references?: ReadonlyArray<ToolReference> | undefined
  /** Why an optional module could not be acquired. It then has no tools, and a toolbox lists it as skipped. @internal */
  readonly unavailable?: string | undefined
}
