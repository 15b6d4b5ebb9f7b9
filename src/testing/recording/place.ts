/**
 * Places, which tell equal requests apart. A step's place is a digest of the calls that led to it, so it is the same in
 * every equal run, in whatever order parallel steps reach their model.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Key from "../../call/key.ts"
import { callerPrefix, type Step } from "../../call/step.ts"
import type { Masks } from "./mask.ts"
import { sortedJson } from "./request.ts"

/** The place of the call that a fiber works in. */
export const Place = Context.Reference<string>(`${callerPrefix}Recording/Place`, { defaultValue: () => "" })

/** Gives the runs in `effect` places of their own, which do not depend on when it starts. */
export const placed = <A, E, R>(
  label: ReadonlyArray<unknown>,
  effect: Effect.Effect<A, E, R>
): Effect.Effect<A, E, R> => Effect.updateService(effect, Place, (outer) => Key.digest([outer, ...label]))

export class Places {
  /** For each call of hand-written code, the runs and keys that it has been made under, with their numbers. */
  private readonly calls = new Map<string, Map<string, number>>()
  private readonly masks: Masks

  constructor(masks: Masks) {
    this.masks = masks
  }

  /**
   * A model's steps and calls have fixed keys. A root call, or one of hand-written code, is known by what it calls and
   * by how many equal calls began before it. A resumed run's call keeps its number.
   */
  of(outer: string, runId: string, { agentId, input, key, name }: Step<unknown, unknown>): string {
    if (Key.positionOf(key) === undefined) return Key.digest([outer, key.slice(Key.parentOf(key).length)])
    const call = Key.digest([outer, agentId, name, this.masks.inRequest(sortedJson(input)).json])
    const made = this.calls.get(call) ?? new Map<string, number>()
    const number = made.get(`${runId} ${key}`) ?? made.size
    this.calls.set(call, made.set(`${runId} ${key}`, number))
    return Key.digest([call, number])
  }
}
