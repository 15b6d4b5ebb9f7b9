import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type * as Schedule from "effect/Schedule"
import type { Returned } from "../call/options.ts"
import type { RunContext } from "../call/register.ts"
import type { ToolError } from "../errors/ToolError.ts"
import type { AgentCard } from "../message/card.ts"
import type { Compiled, Untyped } from "../schema/compile.ts"
import type { ToolAssociation } from "../support/associations.ts"
import type { ToolReference } from "../support/capabilities.ts"
import type { AsIntent, ToolCondition } from "../support/modelTools.ts"

/** What `authorize` and `needsApproval` get besides the input. */
export interface GateContext {
  /** The run's `context`. */
  readonly context: RunContext<Untyped>
  readonly metadata: Readonly<Record<string, string>>
  /** The ids of the agents that led to this call, outermost first. */
  readonly path: ReadonlyArray<string>
}

/** An `authorize` or `needsApproval` function. It gives a boolean, directly or as a promise or an Effect. */
export type Gate<A, R = never> = (input: A, call: GateContext) => Returned<boolean, R>

/** When a tool may run, for how long, and how often. */
export interface Policy<A, R = never> {
  /** Whether the tool is offered to the model, given the run's `context`. It is not authorization. Default: true. */
  readonly active?: ToolCondition<RunContext<Untyped>> | undefined
  /** Keeps the tool in the model's list when the rest are behind tool search. Default: no. */
  readonly asIntent?: AsIntent<RunContext<Untyped>> | undefined
  /** Replaces what a model sees of this tool: views of it (`Tool.view`), and ids of other tools. Default: itself. */
  readonly modelTools?: ReadonlyArray<ToolAssociation> | undefined
  /** Decides each call. Anything but `true` refuses it. */
  readonly authorize?: Gate<A, R> | undefined
  /** Whether a person must approve the call first. Default: false. */
  readonly needsApproval?: boolean | Gate<A, R> | undefined
  /** For each attempt, not counting waits for a person, a concurrency slot or a slow event reader. Default: 120 seconds. */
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
  /** Whether its result is the answer of the run whose model called it. Default: false. */
  readonly final?: boolean | undefined
}

/** Marks a tool as a skill of an agent, so that a call to it adds the agent's id to the call's `path`. */
export interface SkillOf {
  readonly card: AgentCard
  readonly name: string
  /** Whether it only makes further steps, as a model-driven agent does. A journal records those, and not this call. */
  readonly composite?: boolean | undefined
  /** Whether it runs as a remote task, so that a replay reconnects to that task and does not start another. */
  readonly reattaches?: boolean | undefined
  /** Whether a supervisor's restart continues from the point of failure, and so repeats no finished work. */
  readonly resumable?: boolean | undefined
}

/**
 * Anything a model can call. `R` is what its Effects require. `Tool.call` takes an `I` and gives an `O`. `S` is
 * its signature, `{ name, input, answer }`, which types the mocks of an agent that has it as a skill.
 *
 * `I`, `O` and `S` play no part in assignability, so `const tools = [search]; tools.push(send)` compiles. The compiler then
 * takes each element for a `search`: declare such a list as `Array<Tool>` before you pass its elements to `Tool.call`.
 */
// oxlint-disable-next-line no-unused-vars
export interface Tool<R = never, I = Untyped, O = unknown, S = unknown> extends Policy<Untyped, R> {
  readonly id: string
  readonly description: string
  readonly inputSchema: Compiled
  readonly outputSchema?: Compiled | undefined
  readonly resolve?: ((input: Untyped, stage: { readonly stageId: string }) => unknown) | undefined
  /** The bare work, with none of the checks: use `Tool.call`, a `Toolbox` or an `Agent` instead. */
  readonly execute: (input: Untyped) => Effect.Effect<unknown, unknown, R>
  /** @internal */
  readonly skill?: SkillOf | undefined
  /** For a view (`Tool.view`): the id of the tool whose `execute` it runs. @internal */
  readonly viewOf?: string | undefined
  /** For the tool of a handoff: the id of its target. @internal */
  readonly handsTo?: string | undefined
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
