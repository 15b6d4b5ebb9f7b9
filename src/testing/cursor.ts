/**
 * Which entry of its script answers an agent's model call.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { Run } from "../agent/active.ts"
import { graphOf } from "../agent/handoffs.ts"
import { type Frame, frameOf } from "../call/frame.ts"
import { digest } from "../call/key.ts"
import { callerPrefix } from "../call/step.ts"
import { type Message, toText } from "../message/Message.ts"

type Entries = ReadonlyArray<unknown>

/** The position past `count` entries that pass `counts`, from `start` on. */
const skip = (entries: Entries, start: number, count: number, counts: (entry: unknown) => boolean): number => {
  let position = start
  for (let passed = 0; passed < count; position++) if (counts(entries[position])) passed++
  return position
}

const isReply = (entry: unknown): boolean => !(entry instanceof Error)

/** Whether an entry may end its agent's run. What a function will say is not known, so it may. */
const isAnswer = (entry: unknown): boolean =>
  isReply(entry) &&
  !Array.isArray(entry) &&
  !(Predicate.hasProperty(entry, "toolCalls") && Array.isArray(entry.toolCalls) && entry.toolCalls.length > 0)

/** For each agent, how many entries a conversation has used. */
type Used = Map<string, number>

/**
 * For each message, a name for the history that ends with it. The name leaves out tool results, which change when a run
 * is suspended, and all before the latest summary, which a thread does not load.
 */
const namesOf = (messages: ReadonlyArray<Message>): Array<string> => {
  let name = ""
  return messages.map((message) => {
    if (message.role === "tool") return name
    const earlier = message.role === "user" && message.compaction ? "" : name
    const calls = message.role === "assistant" ? message.toolCalls.map((call) => [call.name, call.arguments]) : []
    return (name = digest([earlier, message.role, toText(message.parts), calls]))
  })
}

/** The call to the outermost model-driven agent, whose log is the conversation. */
const Turn = Context.Reference<Frame | undefined>(`${callerPrefix}TestModel/Turn`, { defaultValue: () => undefined })

const idOf = (runId: string, key: string): string => `${runId} ${key}`

export class Cursor {
  /** For each agent, how many entries have been used by the run or the conversation that came furthest. */
  readonly furthest: Used = new Map()
  /** For each run of an agent: the last entry that it used, and how many replies it had been given by then. */
  private readonly places = new Map<string, { readonly position: number; readonly replies: number }>()
  /** The entry that answered each step. A state that is resumed twice asks for the same steps twice. */
  private readonly answered = new Map<string, number>()
  /** The calls to model-driven agents that are at work, each with the id of its turn. */
  private readonly working = new Map<string, string>()
  private readonly turns = new Map<string, Used>()
  /** What had been used when a turn ended, by the name of the history that it left. */
  private readonly histories = new Map<string, Used>()
  private readonly scripts: ReadonlyMap<string, Entries>
  private readonly spansTurns: boolean

  constructor(scripts: ReadonlyMap<string, Entries>, spansTurns: boolean) {
    this.scripts = scripts
    this.spansTurns = spansTurns
  }

  /** Moves on for the model call that the fiber is making, and gives the position of its entry. */
  next(agentId: string): Effect.Effect<number> {
    return Effect.withFiberSucceed((fiber) => {
      const step = frameOf(fiber)
      const { key, parentKey, state, tree } = step
      const turn = this.spansTurns ? fiber.getRef(Turn) : undefined
      const run = `${idOf(tree.runId, parentKey)} ${agentId}`
      // A run that has been resumed may have had replies that this layer never gave.
      const last = this.places.get(run)
      const replies = typeof state.progress === "number" ? state.progress : 0
      const reached = last
        ? last.position + Math.max(1, replies - last.replies)
        : this.start(agentId, step, turn, replies)
      const position = this.answered.get(idOf(tree.runId, key)) ?? reached
      this.places.set(run, { position, replies })
      for (const used of turn ? [this.furthest, this.usedIn(turn)] : [this.furthest]) {
        used.set(agentId, Math.max(used.get(agentId) ?? 0, position + 1))
      }
      return position
    })
  }

  /** Notes that the entry at `position` gave a reply, so that no retry of this step will follow. */
  settle({ key, tree }: Frame, position: number): void {
    this.answered.set(idOf(tree.runId, key), position)
  }

  /** Wraps each call to a model-driven agent. `onEnd` is given its run, unless a mock stood in for it. */
  around<A, E>(work: Effect.Effect<A, E>, onEnd: (run: Run) => void): Effect.Effect<A, E> {
    return Effect.withFiber((fiber) => {
      const call = frameOf(fiber)
      const turn = fiber.getRef(Turn) ?? call
      const [id, turnId] = [idOf(call.tree.runId, call.key), idOf(turn.tree.runId, turn.key)]
      this.working.set(id, turnId)
      const end = Effect.sync(() => {
        this.working.delete(id)
        const run = call.state.progress
        if (!(run instanceof Run)) return
        if (call.tree.journal) this.countReplayed(run)
        const used = id === turnId ? this.turns.get(id) : undefined
        const name = used && namesOf(run.log.messages).at(-1)
        if (used && name) this.histories.set(name, new Map(used))
        onEnd(run)
      })
      return Effect.ensuring(Effect.provideService(work, Turn, turn), end)
    })
  }

  /** The replies that a resumed run took from its journal have used their entries too. */
  private countReplayed({ agents }: Run): void {
    for (const { replies, spec } of agents) {
      const used = skip(this.scripts.get(spec.id) ?? [], 0, replies, isReply)
      this.furthest.set(spec.id, Math.max(this.furthest.get(spec.id) ?? 0, used))
    }
  }

  /** The position for the first model call of an agent's run that this layer sees. */
  private start(agentId: string, step: Frame, turn: Frame | undefined, replies: number): number {
    const entries = this.scripts.get(agentId) ?? []
    if (turn === undefined) return skip(entries, 0, replies, isReply)
    const turnId = idOf(turn.tree.runId, turn.key)
    const used = this.usedIn(turn).get(agentId) ?? 0
    if (idOf(step.tree.runId, step.parentKey) === turnId) return used
    // Calls that run side by side each keep the entries up to their own answer.
    const taken = [...this.working].flatMap(([call, itsTurn]) => {
      const place = itsTurn === turnId ? this.places.get(`${call} ${agentId}`) : undefined
      return place ? [skip(entries, place.position, 1, isAnswer)] : []
    })
    return skip(entries, Math.max(used, ...taken), replies, isReply)
  }

  private usedIn({ key, state: { progress }, tree }: Frame): Used {
    const id = idOf(tree.runId, key)
    const used = this.turns.get(id) ?? (progress instanceof Run ? this.readHistory(progress) : new Map())
    this.turns.set(id, used)
    return used
  }

  /** Goes on from the last turn that this layer saw end. For the messages since, it counts what each must have used. */
  private readHistory({ first, log, start }: Run): Used {
    const messages = log.between(0, log.position)
    const names = namesOf(messages.slice(0, start))
    const known = names.findLastIndex((name) => this.histories.has(name))
    const used: Used = new Map(this.histories.get(names[known] ?? ""))
    const pass = (agentId: string, counts: (entry: unknown) => boolean): unknown =>
      used.set(agentId, skip(this.scripts.get(agentId) ?? [], used.get(agentId) ?? 0, 1, counts))
    let speaker = first.id
    messages.forEach((message, at) => {
      if (message.role !== "tool") {
        if (at > known && (message.role === "assistant" || message.compaction)) pass(speaker, isReply)
      } else if (!message.isError) {
        speaker = graphOf(first)?.targets.get(message.name) ?? speaker
        if (at > known && message.name.endsWith("_ask")) pass(message.name.slice(0, -"_ask".length), isAnswer)
      }
    })
    return used
  }
}
