import { createHash } from "node:crypto"

export interface Dice {
  /** A whole number from `low` to `high`, both included. */
  readonly between: (low: number, high: number) => number
  readonly pick: <A>(choices: ReadonlyArray<A>) => A
}

/** The same seed gives the same throws. */
export const diceOf = (seed: string): Dice => {
  let throws = 0
  const between = (low: number, high: number) =>
    low + (createHash("sha256").update(`${seed} ${throws++}`).digest().readUInt32BE() % (high - low + 1))
  return { between, pick: (choices) => choices[between(0, choices.length - 1)]! }
}

/**
 * `CHAOS_TRIALS` seeds, from `CHAOS_SEED` on. To repeat trial 17, set CHAOS_SEED=17 and CHAOS_TRIALS=1. A seed fixes
 * the faults and the points of progress at which they come, but not how the system schedules the processes.
 */
export const seeds = (defaultTrials: number): Array<number> => {
  const [first, trials] = [Number(process.env.CHAOS_SEED ?? 1), Number(process.env.CHAOS_TRIALS ?? defaultTrials)]
  if (!Number.isInteger(first) || !Number.isInteger(trials) || trials < 1) {
    throw new RangeError("CHAOS_SEED must be a whole number, and CHAOS_TRIALS one of 1 or more")
  }
  return Array.from({ length: trials }, (_, at) => first + at)
}
