/**
 * What the members of a team share in one process.
 */
import { Context, Effect } from "effect"
import type { Agent } from "effect-troupe"
import type { Dice } from "../plan.ts"
import type { Ledger } from "./ledger.ts"

export interface Process {
  readonly ledger: Ledger
  readonly dice: Dice
  /** The clients of the remote agents, by id. */
  readonly remotes: ReadonlyMap<string, Agent.Agent>
  /** Whether its models have prices. */
  readonly isPriced: boolean
  /** Whether the process has crashed. Its code then stands still, and writes nothing more in the ledger. */
  readonly hasCrashed?: () => boolean
  /** The call whose amount a deploy has changed. */
  readonly repriced?: string
}

export const note = <A>({ hasCrashed }: Process, write: () => A): Effect.Effect<A> =>
  Effect.suspend(() => (hasCrashed?.() ? Effect.never : Effect.succeed(write())))

/** The ticket of the call to the agent that is at work. Its hooks and its summariser have no other way to know it. */
export const AgentTicket = Context.Reference("simulation/AgentTicket", { defaultValue: () => "" })
