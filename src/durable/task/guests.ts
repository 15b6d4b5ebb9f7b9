/**
 * The agents that servers lend to a runner whose layer does not have them. Their runs have the server's services, so
 * they must be off this runner before that server's scope has closed.
 */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type { Scope } from "effect/Scope"
import type { Agent } from "../../agent/definition.ts"

export class Guest {
  readonly agent: Agent
  readonly services: Context.Context<never>
  /** Once this is set, the steps at work finish and no other starts. */
  isLeaving = false
  private attempts = 0
  private readonly isIdle = Latch.makeUnsafe(true)
  private readonly isOverdue = Latch.makeUnsafe(false)

  constructor(agent: Agent, services: Context.Context<never>) {
    this.agent = agent
    this.services = services
  }

  /** Makes an attempt, which is cut off if it outlasts the server's drain. */
  attempt<A, E, R>(work: Effect.Effect<A, E, R>): Effect.Effect<A | "Stopped", E, R> {
    const count = (change: number): Effect.Effect<boolean> =>
      Effect.suspend(() => ((this.attempts += change) === 0 ? this.isIdle.open : this.isIdle.close))
    const cutOff = Effect.as(this.isOverdue.await, "Stopped" as const)
    return Effect.acquireUseRelease(
      count(1),
      () => Effect.raceFirst(cutOff, work),
      () => count(-1)
    )
  }

  leave(drainTimeout: number): Effect.Effect<void> {
    this.isLeaving = true
    const drained = Effect.interruptible(Effect.timeoutOption(this.isIdle.await, drainTimeout))
    return drained.pipe(Effect.andThen(this.isOverdue.open), Effect.andThen(this.isIdle.await))
  }
}

export class Guests {
  /** Several servers may lend one agent. The first of them is used. */
  private readonly lent = new Map<string, Array<Guest>>()
  private readonly agents: Map<string, Agent>
  private readonly drainTimeout: number

  /** `agents` are the runner's, which guests join and leave. */
  constructor(agents: Map<string, Agent>, drainTimeout: number) {
    this.agents = agents
    this.drainTimeout = drainTimeout
  }

  get(agentId: string): Guest | undefined {
    return this.lent.get(agentId)?.[0]
  }

  /** Lends an agent until the scope closes, unless the layer has its own of that id. */
  lend(agent: Agent, services: Context.Context<never>): Effect.Effect<void, never, Scope> {
    const { id } = agent
    const guest = new Guest(agent, services)
    const change = (edit: (guests: Array<Guest>) => Array<Guest>): void => {
      const guests = edit(this.lent.get(id) ?? [])
      this.lent.set(id, guests)
      if (guests[0] === undefined) this.agents.delete(id)
      else this.agents.set(id, guests[0].agent)
    }
    return Effect.suspend(() => {
      if (this.agents.has(id) && !this.lent.has(id)) return Effect.void
      change((guests) => [...guests, guest])
      return Effect.addFinalizer(() => {
        change((guests) => guests.filter((other) => other !== guest))
        return guest.leave(this.drainTimeout)
      })
    })
  }
}
