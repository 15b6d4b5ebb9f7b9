// How the cost of a step grows in a compacted run. Run it with `node --expose-gc --import tsx bench/long.ts`.
import assert from "node:assert/strict"
import { setImmediate } from "node:timers/promises"
import { Effect, Schema } from "effect"
import { Agent, Conversation, Model, Tool } from "effect-troupe"
import { compare, judge, median, printMachine, type Workload } from "./measure.ts"

const tokensPerMessage = 50
const at = 2000

/** One run of `steps` model calls, each but the last with a call to a tool. `onLast` comes before the last reply. */
const run = async (steps: number, conversation: Conversation.Conversation, onLast = async () => {}): Promise<void> => {
  let [step, executed, summaries] = [0, 0, 0]
  const read = Tool.fromPromise("read", {
    description: "Reads a page",
    inputSchema: Schema.Struct({ page: Schema.Finite }),
    execute: async ({ page }) => (executed++, `Page ${page}. `.padEnd(300, "Some words. "))
  })
  const model = Model.make({
    name: "instant",
    generate: ({ messages, purpose }) =>
      Effect.suspend(() => {
        const usage = { inputTokens: messages.length * tokensPerMessage, outputTokens: 10 }
        assert(usage.inputTokens <= at * 1.25)
        if (purpose === "compaction") return Effect.succeed<Model.Reply>({ text: `Summary ${++summaries}.`, usage })
        if (++step === steps) return Effect.as(Effect.promise(onLast), { text: "done", usage })
        return Effect.succeed({ toolCalls: [{ id: `c${step}`, name: "read", arguments: `{"page":${step}}` }], usage })
      })
  })
  const agent = Agent.make("reader", { model, tools: [read], maxSteps: steps, compaction: { at } })
  const { text } = await Effect.runPromise(Agent.run(agent, "Read", { conversation }))
  assert.deepEqual([text, executed, summaries >= steps / 25], ["done", steps - 1, true])
}

const runsOf = (steps: number): Workload => ({
  run: () => run(steps, Conversation.make()),
  repeat: 2000 / steps,
  units: steps
})

const heap = (): number => {
  assert(gc, "Run this with --expose-gc")
  gc()
  return process.memoryUsage().heapUsed / 1024
}

interface Weight {
  readonly log: number
  readonly rest: number
}

/** So many runs are held at once, since one alone is lost in the heap's noise. */
const together = 20

/**
 * The heap of a run in its last step, in KiB: what its log holds, and the rest. The log is weighed by what is freed when
 * the conversation of the ended run is dropped.
 */
const weigh = async (steps: number): Promise<Weight> => {
  const logs: Array<Conversation.Conversation> = []
  const waiting: Array<() => void> = []
  let during = 0
  const onLast = () =>
    new Promise<void>((resolve) => {
      if (waiting.push(resolve) < together) return
      during = heap()
      for (const release of waiting.splice(0)) release()
    })
  const runAndKeep = async (): Promise<void> => {
    const conversation = Conversation.make()
    await run(steps, conversation, onLast)
    logs.push(conversation)
  }
  await Promise.all(Array.from({ length: together }, runAndKeep))
  await setImmediate()
  const withLogs = heap()
  assert.equal(logs.splice(0).length, together)
  await setImmediate()
  return { log: (withLogs - heap()) / together, rest: (during - withLogs) / together }
}

printMachine()
await compare({ name: "a step, at 100 steps and at 1,000", atMost: 1.25, baseline: runsOf(100), subject: runsOf(1000) })

const rounds: Array<Record<"short" | "long", Weight>> = []
while (rounds.length < 3) rounds.push({ short: await weigh(100), long: await weigh(1000) })
const medians = (figure: (weight: Weight, steps: number) => number): [number, number] => [
  median(rounds.map(({ short }) => figure(short, 100))),
  median(rounds.map(({ long }) => figure(long, 1000)))
]
const logPerStep = medians(({ log }, steps) => log / steps)
const rest = medians(({ rest }) => rest)
judge("the log's heap for a step, at 100 steps and at 1,000", logPerStep, "KiB", 1.25)
judge("a run's heap apart from its log, at 100 steps and at 1,000", rest, "KiB", 1.25)
