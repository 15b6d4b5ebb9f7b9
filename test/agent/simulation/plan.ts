/**
 * Draws a scenario from a seed: a tree of agents and tools, the options of its run, and what goes wrong.
 */
import { createHash } from "node:crypto"

export const makeDice = (seed: string) => {
  let state = createHash("sha1").update(seed).digest().readUInt32BE() || 1
  const next = () => {
    state ^= state << 13
    state ^= state >>> 17
    state ^= state << 5
    return (state >>> 0) / 2 ** 32
  }
  const int = (least: number, most: number) => least + Math.floor(next() * (most - least + 1))
  return {
    int,
    chance: (odds: number) => next() < odds,
    pick: <const A>(...choices: ReadonlyArray<A>) => choices[int(0, choices.length - 1)]!
  }
}
export type Dice = ReturnType<typeof makeDice>

const drawTool = ({ chance, int, pick }: Dice, id: string) => ({
  kind: "tool" as const,
  id,
  millis: pick(0, int(1, 500)),
  /** What it does once it has acted. */
  after: pick("answer", "answer", "answer", "answer", "answer", "ask", "fail", "die"),
  idempotent: chance(0.4),
  retry: pick(0, 0, 2),
  timeout: pick(undefined, int(100, 2000)),
  needsApproval: chance(0.15)
})
export type ToolPlan = ReturnType<typeof drawTool>

export interface AgentPlan {
  readonly kind: "agent"
  readonly id: string
  readonly children: ReadonlyArray<AgentPlan | ToolPlan>
  /** The children that its model calls at each step, by index. One past the last is a tool that does not exist. */
  readonly turns: ReadonlyArray<ReadonlyArray<number>>
  readonly onFailure: "report" | "escalate" | "restart"
  readonly onLimit: "fail" | "answer"
  readonly maxSteps: number
  readonly tokenBudget: number | undefined
  /** Set if a hand-written tool runs it, with this deadline of its own. */
  readonly wrappedFor: number | undefined
}

const drawAgent = (dice: Dice, id: string, depth: number): AgentPlan => {
  const { chance, int, pick } = dice
  const children = Array.from({ length: int(1, 5) }, (_, n) =>
    depth < 4 && chance(0.35) ? drawAgent(dice, `${id}${n}`, depth + 1) : drawTool(dice, `t${id}${n}`)
  )
  const turn = () => Array.from({ length: int(1, 5) }, () => int(0, children.length - (chance(0.9) ? 1 : 0)))
  return {
    kind: "agent",
    id,
    children,
    turns: Array.from({ length: pick(1, 1, 2) }, turn),
    onFailure: pick("report", "report", "escalate", "restart", "restart"),
    onLimit: pick("fail", "answer"),
    maxSteps: chance(0.1) ? 1 : 20,
    tokenBudget: chance(0.1) ? int(0, 300) : undefined,
    wrappedFor: depth > 1 && chance(0.2) ? int(100, 10_000) : undefined
  }
}

export const drawScenario = (seed: number) => {
  const dice = makeDice(`scenario ${seed}`)
  const { chance, int, pick } = dice
  return {
    root: drawAgent(dice, "a", 1),
    concurrency: pick(1, 2, 3, 32),
    timeout: chance(0.3) ? int(1, 5000) : undefined,
    tokenBudget: chance(0.2) ? int(0, 1000) : undefined,
    hasPerson: chance(0.8),
    reader: pick("none", "callback", "stream"),
    readMillis: pick(0, int(1, 100)),
    faults: { seed, fail: pick(0, 0.05, 0.3), hang: pick(0, 0.03), delay: pick(0, 200) },
    /** By the clock, or between two turns of the scheduler, which is how it lands inside the runtime's own code. */
    interrupt: pick(undefined, undefined, undefined, { millis: int(0, 3000) }, { turns: int(1, 200) }),
    /** How many operations a fiber gets before another may run. */
    slice: pick(2048, int(8, 100))
  }
}
export type Scenario = ReturnType<typeof drawScenario>
