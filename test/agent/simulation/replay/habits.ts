/**
 * Draws what an agent uses beyond its tools: hooks, guards, handoffs, compaction, a wrapped model and a cost budget.
 */
import type { Dice } from "../plan.ts"

export const habitFeatures = [
  "instructions",
  "beforeStep",
  "checkInput",
  "checkOutput",
  "handoffs",
  "compaction",
  "wrap",
  "costBudget"
] as const

/** What `beforeStep` does to one step. */
export interface StepHabit {
  readonly notes: boolean
  /** Whether it lists the tools that may be called, and whether that list lacks the first of the step's calls. */
  readonly tools: "all" | "allButOne" | undefined
  readonly switchesModel: boolean
}

export interface Habits {
  readonly asksInstructions: boolean
  /** One for each turn with calls, and a last one for all the answers. */
  readonly steps: ReadonlyArray<StepHabit> | undefined
  readonly checkInput: "passes" | "refuses" | "throws" | undefined
  /** How many of its answers `checkOutput` refuses, if it has one. */
  readonly refusals: number | undefined
  readonly maxRepairs: number | undefined
  /** The turns in which it hands to its partner, or the partner hands back. */
  readonly handoffs: ReadonlyArray<number>
  readonly compaction: { readonly at: number | undefined; readonly keep: number } | undefined
  /** The turn from which its model refuses a history that has no summary. */
  readonly overflowsFrom: number
  /** Whether a wrapper asks its model for a draft first, and rejects that. */
  readonly drafts: boolean
  readonly costBudget: number | undefined
  readonly onLimit: "fail" | "answer"
}

interface Freedom {
  readonly dice: Dice
  readonly has: (feature: (typeof habitFeatures)[number], odds: number) => boolean
  /** For each turn with calls, whether a handoff in it would be sure to succeed. */
  readonly mayHandOff: ReadonlyArray<boolean>
  /** Whether it may leave some of its planned calls unmade, or all of them. */
  readonly mayStop: "never" | "later" | "at once"
  /** Whether it may have a budget, and whether the step at which that runs out may differ from run to run. */
  readonly budget: "none" | "exact" | "any"
}

export const drawHabits = ({ budget, dice: { chance, int, pick }, has, mayHandOff, mayStop }: Freedom): Habits => {
  const stops = mayStop !== "never"
  const drawStep = (): StepHabit => ({
    notes: chance(0.5),
    tools: pick(undefined, undefined, undefined, "all", stops ? "allButOne" : "all"),
    switchesModel: chance(0.3)
  })
  const handsOff = has("handoffs", 0.25)
  const compaction = has("compaction", 0.25) ? { at: pick(undefined, int(300, 800)), keep: int(0, 2) } : undefined
  const drafts = has("wrap", 0.15)
  // A summary or a draft that a kill cuts off is paid for twice.
  const mayRunOut = stops && (budget === "any" || (budget === "exact" && !compaction && !drafts))
  const verdict = mayStop === "at once" && chance(0.25) ? pick("refuses", "refuses", "throws") : "passes"
  return {
    asksInstructions: has("instructions", 0.3),
    steps: has("beforeStep", 0.3) ? [...mayHandOff.map(drawStep), drawStep()] : undefined,
    checkInput: has("checkInput", 0.35) ? verdict : undefined,
    refusals: has("checkOutput", 0.3) ? pick(0, 1, 1, 2) : undefined,
    maxRepairs: stops ? pick(undefined, 0, 1, 2) : undefined,
    handoffs: mayHandOff.flatMap((may, turn) => (chance(0.8) && may && handsOff ? [turn] : [])),
    compaction,
    overflowsFrom: compaction && (compaction.at === undefined || chance(0.2)) ? int(1, mayHandOff.length) : Infinity,
    drafts,
    costBudget: has("costBudget", 0.3) && mayRunOut ? int(2, 12) / 1000 : undefined,
    onLimit: pick("fail", "answer")
  }
}

export const mayFailByHabit = ({ checkInput = "passes", costBudget, maxRepairs, refusals }: Habits) =>
  checkInput !== "passes" || costBudget !== undefined || (Boolean(refusals) && maxRepairs !== undefined)
