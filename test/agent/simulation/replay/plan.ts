/**
 * Draws a scenario from a seed: a team, whether its run is suspended or durable, and where the runner is stopped.
 */
import { type Dice, makeDice } from "../plan.ts"
import { drawHabits, habitFeatures, type Habits, mayFailByHabit } from "./habits.ts"

/** What can be left out of every scenario, to find out which of them a failure needs. */
export const features = [
  "shuffling",
  "dawdling",
  "newInstructions",
  "slowSchemas",
  "redaction",
  "largeResults",
  "resolve",
  "restarts",
  "namesakes",
  "races",
  "remote",
  "eagerAnswers",
  "kills",
  "cancels",
  "final",
  "steering",
  "prices",
  ...habitFeatures
] as const
export type Feature = (typeof features)[number]

/** A wait that takes no time on the clock: turns of Effect's scheduler, or ticks of the promise queue. */
export interface Delay {
  readonly unit: "turns" | "ticks"
  readonly count: number
}

interface Member {
  readonly id: string
  /** How long its input schema takes, if that is asynchronous. */
  readonly schemaDelay: Delay | undefined
  /** Whether it runs on a server, as a remote agent or below one. */
  readonly isServed: boolean
  /** How many of its first tries fail. Only a restart makes another try. */
  readonly failures: number
}

interface Gated extends Member {
  readonly idempotent: boolean
  /** What the person will say, if it needs approval. */
  readonly approval: "granted" | "denied" | undefined
  /** Whether it has a `resolve` that multiplies its amount. */
  readonly resolves: boolean
}

/** A tool that acts, and calls no other member of the team. */
export interface ToolPlan extends Gated {
  readonly kind: "tool"
  readonly delay: Delay
  readonly result: "plain" | "secret" | "large"
  /** Whether it has retries, and fails by passing on the `Busy` error of a call to another tool with its own name. */
  readonly hasNamesake: boolean
  readonly isFinal: boolean
}

/** One thing that hand-written code does. A stamp is an unsafe call whose input is the same each time. */
export interface Move {
  readonly target: Plan | "question" | "stamp"
  /** Whether it first waits in the tool's own code, where the runtime cannot see that it will go on. */
  readonly dawdles: boolean
  /** Whether the same question is asked twice, side by side. */
  readonly isDoubled: boolean
}

/** A hand-written tool. Its stages come one after another, and the moves of a stage side by side. */
export interface ScriptPlan extends Gated {
  readonly kind: "script"
  readonly stages: ReadonlyArray<ReadonlyArray<Move>>
  readonly callsThrough: "toolbox" | "skill"
  /** Whether the moves of a stage start in another order each time that the code runs. */
  readonly shuffles: boolean
  /** Whether the agents that it runs have other instructions each time. */
  readonly rewords: boolean
  /** Whether it sends a message to the conversation of each agent that it runs. */
  readonly steers: boolean
}

export interface AgentPlan extends Member {
  readonly kind: "agent"
  readonly children: ReadonlyArray<Plan>
  /** The calls that its model makes at each step. */
  readonly turns: ReadonlyArray<ReadonlyArray<Plan>>
  /** The step at which its model fails, in a try that fails. */
  readonly failingTurn: number
  readonly onFailure: "report" | "escalate" | "restart"
  readonly maxRestarts: number
  readonly isRemote: boolean
  readonly habits: Habits
}

export type Plan = ToolPlan | ScriptPlan | AgentPlan

/** What a remote task is below, in a run that is drawn to be cancelled while that task waits. */
type Obstacle = "script" | "slowSchema"

/** What holds for a part of the team while it is drawn. */
interface Place {
  readonly dice: Dice
  readonly has: (feature: Feature, odds: number) => boolean
  readonly id: string
  readonly depth: number
  readonly isServed: boolean
  readonly hasRaces: boolean
  readonly hasServers: boolean
  readonly isPriced: boolean
  /** If it is set, nothing fails or is denied, so that the run does reach its remote task. */
  readonly obstacle: Obstacle | undefined
  /** Hand-written code gets a result whole, so only a model's call can have a result that is cut. */
  readonly caller: "model" | "supervisor" | "script"
}

const times = <A>(length: number, draw: (index: number) => A) => Array.from({ length }, (_, index) => draw(index))

const drawDelay = ({ pick }: Dice): Delay => ({ unit: pick("turns", "ticks"), count: pick(1, 3, 9, 20, 60) })

const drawMember = ({ caller, depth, dice, has, id, isServed, obstacle }: Place): Member => {
  if (obstacle === "slowSchema" && depth > 0)
    return { id, isServed, schemaDelay: { unit: "turns", count: 200 }, failures: 0 }
  const delay = drawDelay(dice)
  return {
    id,
    isServed,
    schemaDelay: has("slowSchemas", 0.3) ? delay : undefined,
    failures: dice.chance(caller === "supervisor" ? 0.5 : 0.12) && !obstacle ? dice.pick(1, 1, 2, 9) : 0
  }
}

const drawGated = (place: Place, approvalOdds: number): Gated => {
  const { chance, pick } = place.dice
  return {
    ...drawMember(place),
    idempotent: chance(place.caller === "supervisor" ? 0.7 : 0.3),
    approval: chance(approvalOdds)
      ? pick("granted", "granted", "granted", place.obstacle ? "granted" : "denied")
      : undefined,
    resolves: place.has("resolve", 0.3)
  }
}

const drawTool = (place: Place): ToolPlan => {
  const { caller, dice, has, isServed } = place
  // The events of a remote agent are stored by its caller as they come.
  const isLarge = has("largeResults", 0.15) && caller !== "script" && !isServed
  const isSecret = has("redaction", 0.2)
  const result = isLarge ? "large" : isSecret ? "secret" : "plain"
  const gated = drawGated(place, 0.4)
  // An idempotent tool would rightly be retried.
  const hasNamesake = has("namesakes", 0.5) && gated.failures > 0 && !gated.idempotent
  return { kind: "tool", ...gated, delay: drawDelay(dice), result, hasNamesake, isFinal: false }
}

/** A remote task shows its caller one request at a time, so on a server nothing is done side by side. */
const drawWidth = ({ dice, isServed }: Place) => (isServed ? 1 : dice.int(1, 3))

const drawScript = (place: Place): ScriptPlan => {
  const { dice, has } = place
  const drawMove = (id: string): Move => {
    const target = dice.pick("question", "question", "stamp", "call", "call", "call")
    return {
      target: target === "call" ? drawPlan({ ...place, id, caller: "script" }) : target,
      dawdles: has("dawdling", 0.2),
      isDoubled: dice.chance(0.15) && target === "question" && !place.isServed
    }
  }
  return {
    kind: "script",
    ...drawGated(place, 0.1),
    stages: times(dice.int(1, 2), (stage) => times(drawWidth(place), (n) => drawMove(`${place.id}${stage * 3 + n}`))),
    callsThrough: dice.pick("toolbox", "skill"),
    shuffles: has("shuffling", 0.8),
    rewords: has("newInstructions", 0.7),
    steers: has("steering", 0.4)
  }
}

const mayFail = (plan: Plan): boolean =>
  plan.failures > 0 ||
  (plan.kind === "agent" &&
    (mayFailByHabit(plan.habits) || (plan.onFailure !== "report" && plan.turns.flat().some(mayFail))))

const drawAgent = (outer: Place): AgentPlan => {
  const { dice, has, hasRaces } = outer
  const isRemote = dice.chance(0.6) && outer.hasServers && !outer.isServed && outer.depth > 0
  const place = { ...outer, isServed: outer.isServed || isRemote }
  const onFailure = has("restarts", 0.3) ? "restart" : dice.pick("report", "report", "escalate")
  const caller = onFailure === "restart" ? "supervisor" : "model"
  const children = times(dice.int(1, 3), (n) => drawPlan({ ...place, id: `${place.id}${n}`, caller }))
  const drawFinal = (): Plan => {
    const tool = drawTool({ ...place, id: `${place.id}f`, caller })
    // A final result is never cut.
    return { ...tool, isFinal: true, result: tool.result === "large" ? "plain" : tool.result }
  }
  const finals = has("final", 0.2) ? [drawFinal()] : []
  const drawTurn = (first: ReadonlyArray<Plan>) => {
    const calls = times(drawWidth(place), (n) => first[n] ?? dice.pick(...children))
    // A failure that cancels its siblings is a race: how far they get differs from run to run.
    const failing = hasRaces || onFailure === "report" ? undefined : calls.find(mayFail)
    return failing ? [failing] : calls
  }
  const length = place.depth === 0 ? dice.int(2, 3) : dice.int(1, 2)
  const turns = times(length, (turn) => drawTurn(turn === length - 1 ? finals : []))
  const failingTurn = dice.int(0, turns.length)
  const maxRestarts = dice.int(1, 3)
  // Agents that work side by side race for a budget above them.
  const isAlone = turns.flat().every((call) => [call, ...plansBelow(call)].every(({ kind }) => kind !== "agent"))
  const habits = drawHabits({
    dice,
    // Most teams have no agent but the root, so the others make up for it.
    has: (feature, odds) => has(feature, place.depth === 0 ? odds : 2 * odds),
    // A partner would have restarts of its own.
    mayHandOff: turns.map((calls) => onFailure === "report" || (onFailure === "escalate" && !calls.some(mayFail))),
    mayStop: place.obstacle ? "never" : place.depth === 0 ? "later" : "at once",
    budget: !place.isPriced ? "none" : hasRaces ? "any" : isAlone ? "exact" : "none"
  })
  const policy = { onFailure, maxRestarts, habits } as const
  return {
    kind: "agent",
    ...drawMember(place),
    children: [...children, ...finals],
    turns,
    failingTurn,
    isRemote,
    ...policy
  }
}

const drawPlan = (outer: Place): Plan => {
  const place = { ...outer, depth: outer.depth + 1 }
  const { chance } = place.dice
  if (place.depth > 3) return drawTool(place)
  // Few teams that are small enough would otherwise have an agent that a script runs.
  if (place.caller === "script" && chance(0.3)) return drawAgent(place)
  if (chance([0.3, 0.6, 0.75][outer.depth]!)) return drawTool(place)
  return chance(0.5) ? drawScript(place) : drawAgent(place)
}

/** What a plan calls or asks, in order, with repeats. */
const targetsOf = (plan: Plan): ReadonlyArray<Move["target"]> => {
  if (plan.kind === "tool") return []
  return plan.kind === "agent" ? plan.turns.flat() : plan.stages.flat().map(({ target }) => target)
}

/** Every call and question below a plan, restarts aside. */
const allBelow = (plan: Plan): ReadonlyArray<Move["target"]> =>
  targetsOf(plan).flatMap((target) => (typeof target === "string" ? [target] : [target, ...allBelow(target)]))

const needsPerson = (target: Move["target"]) =>
  typeof target === "string" ? target === "question" : target.kind !== "agent" && target.approval !== undefined

const plansBelow = (plan: Plan) => allBelow(plan).filter((target) => typeof target !== "string")

const waitsOnServer = (plan: Plan) =>
  plansBelow(plan).some((below) => below.isServed && targetsOf(below).some(needsPerson))

/** Draws until a team has something to wait for, on a server if it has any, and is small: each wait replays the run. */
const drawRoot = (place: Place, mostCalls: number): AgentPlan => {
  const { hasServers, obstacle } = place
  const isObstacle = ({ isServed, kind }: Plan) => !isServed && kind === (obstacle === "script" ? "script" : "agent")
  const waits = (root: AgentPlan) => {
    if (obstacle === undefined) return hasServers ? waitsOnServer(root) : allBelow(root).some(needsPerson)
    return plansBelow(root).some((plan) => isObstacle(plan) && waitsOnServer(plan))
  }
  while (true) {
    const root = drawAgent(place)
    if (allBelow(root).length <= mostCalls && waits(root)) return root
  }
}

/** How one runner's time on a durable run ends, unless the run ends first. */
export interface Stop {
  /**
   * - `drain` closes the layer and lets the steps at work finish.
   * - `cut` closes it with `drainTimeout: 0`.
   * - `crash` copies the database's files at that instant, and the next runner opens the copy.
   * - `cancel` cancels the run.
   */
  readonly how: "drain" | "cut" | "crash" | "cancel"
  /** At work, some turns after the team has done so many things; or while the run waits, for the nth time or for a remote task. */
  readonly when: { readonly moment: number; readonly turns: number } | { readonly wait: number | "remote" }
}

const drawStops = ({ dice: { chance, int, pick }, has, hasServers }: Place): ReadonlyArray<Stop> => {
  const when = () => (chance(0.6) ? { moment: int(1, 30), turns: pick(0, int(1, 12)) } : { wait: int(1, 2) })
  // The runner that was copied lives on for a moment, and a server would still hear from it.
  const restarts = times(int(hasServers ? 0 : 1, 3), (): Stop => ({
    how: hasServers ? pick("drain", "cut", "cut") : pick("drain", "cut", "crash", "crash"),
    when: when()
  }))
  const cancel: Stop = { how: "cancel", when: chance(0.5) ? { wait: pick(1, 1, 2) } : when() }
  const kills = has("kills", 1)
  return [
    ...restarts.filter(({ how }) => kills || how === "drain"),
    ...(has("cancels", hasServers ? 0.7 : 0.5) ? [cancel] : [])
  ]
}

/** By chance alone, a cancel would seldom meet a remote task below an obstacle. So 1 seed in 50 is drawn for that. */
const obstacleOf = (seed: number, without: ReadonlyArray<Feature>): Obstacle | undefined => {
  if (seed % 50 !== 40 || without.includes("remote") || without.includes("cancels")) return undefined
  return seed % 100 === 40 || without.includes("slowSchemas") ? "script" : "slowSchema"
}

const cancelOfTask: Stop = { how: "cancel", when: { wait: "remote" } }

export const drawScenario = (seed: number, without: ReadonlyArray<Feature>) => {
  const dice = makeDice(`replay ${seed}`)
  // The die is cast either way, so that leaving a feature out changes as little else as it can.
  const has = (feature: Feature, odds: number) => dice.chance(odds) && !without.includes(feature)
  const obstacle = obstacleOf(seed, without)
  // A database and sockets are slow, so only 1 other seed in 25 is durable. Half of those, and 1 in 100, have servers.
  const isDurable = seed % 25 === 0 || obstacle !== undefined
  const hasServers = has("remote", seed % 50 === 0 || obstacle !== undefined || seed % 100 === 1 ? 1 : 0)
  const hasRaces = has("races", 0.25)
  const isPriced = has("prices", 0.7)
  const place: Place = {
    dice,
    has,
    id: "m",
    depth: 0,
    isServed: false,
    hasRaces,
    hasServers,
    isPriced,
    obstacle,
    caller: "model"
  }
  return {
    seed,
    root: drawRoot(place, dice.chance(0.04) ? 30 : 9),
    hasRaces,
    hasServers,
    isDurable,
    isPriced,
    /** The run's own budget, which is never reached. */
    costBudget: has("costBudget", 0.5) && isPriced ? 100 : undefined,
    /** Whether messages are sent to the run. Where they join it is a race, so it is not compared with an unbroken one. */
    isSteered: has("steering", isDurable ? 0.4 : 0.2),
    stops: obstacle === undefined ? drawStops(place) : [cancelOfTask],
    /** The odds that the person answers a durable run's request as soon as its event is read. */
    eagerness: has("eagerAnswers", 0.8) && obstacle === undefined ? 0.6 : 0,
    keepsConversation: dice.chance(0.5),
    concurrency: dice.pick(1, 2, 32, 32),
    /** How many operations a fiber gets before another may run. */
    slice: dice.pick(2048, dice.int(100, 300)),
    /** Whether a deploy that changes an amount is tried on a suspended run's approvals. */
    triesDeploy: has("resolve", 0.3)
  }
}
export type Scenario = ReturnType<typeof drawScenario>
