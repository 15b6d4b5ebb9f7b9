// How the cost of a step grows with a run's length and with its tools. Run it with `npx tsx bench/loop.ts`.
import assert from "node:assert/strict"
import { Effect, Schema } from "effect"
import { Agent, Model, Tool } from "effect-troupe"
import { compare, printMachine, type Workload } from "./measure.ts"

const stepsPerSample = 1000

/** One run of `steps` model calls. Each but the last calls a tool, and they take the tools in turn. */
const runOf = (steps: number, size: number): Workload => {
  let executed = 0
  const tools = Array.from({ length: size }, (_, index) =>
    Tool.fromPromise(`double_${index}`, {
      description: "Doubles a number",
      inputSchema: Schema.Struct({ n: Schema.Finite }),
      execute: async ({ n }) => (executed++, n * 2)
    })
  )
  const usage = { inputTokens: 1, outputTokens: 1 }
  const model = Model.make({
    name: "instant",
    generate: ({ messages, tools: offered }) =>
      Effect.sync(() => {
        assert.equal(offered.length, size)
        const step = (messages.length + 1) / 2
        if (step === steps) return { text: "done", usage }
        return { toolCalls: [{ id: `c${step}`, name: `double_${executed % size}`, arguments: `{"n":${step}}` }], usage }
      })
  })
  const agent = Agent.make("counter", { model, tools, maxSteps: steps, toolSearch: false })

  const run = async (): Promise<void> => {
    const before = executed
    const result = await Effect.runPromise(Agent.run(agent, "Count"))
    assert.deepEqual([result.text, result.usage.outputTokens, executed - before], ["done", steps, steps - 1])
  }
  return { run, repeat: stepsPerSample / steps, units: steps }
}

printMachine()
await compare({ name: "a step, at 20 steps and at 200", atMost: 2, baseline: runOf(20, 1), subject: runOf(200, 1) })
await compare({ name: "a step, at 1 tool and at 1,000", atMost: 2, baseline: runOf(20, 1), subject: runOf(20, 1000) })
