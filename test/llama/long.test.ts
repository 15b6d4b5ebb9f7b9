import { Effect, Schema } from "effect"
import { Agent, Tool } from "effect-troupe"
import { expect, it } from "vitest"
import { expectToGrow, isForSummary } from "../providers/windows.ts"
import { apis, startLlama } from "./server.ts"

const contextSize = 2560
const maxSteps = 1000

it.each(apis)(
  "a run of 1,000 steps on llama-server's %s stays in a small window, and its requests only grow",
  { timeout: 600_000 },
  async (api) => {
    // The model calls `weather` for ever. Each byte of a prompt is a token, which is four times our estimate.
    const call = { name: "weather", arguments: { city: "Oslo" } }
    const { exchanges, models } = await startLlama({ call }, { contextSize })
    let days = 0
    const weather = Tool.make("weather", {
      description: "Tells the weather",
      inputSchema: Schema.Struct({ city: Schema.String }),
      execute: () => Effect.sync(() => `Sun on day ${++days}`)
    })
    const compaction = { at: contextSize * 0.8, keep: 2 }
    const agent = Agent.make("guide", { model: models[api], tools: [weather], maxSteps, onLimit: "fail", compaction })
    const { reason } = await Effect.runPromise(Effect.flip(Agent.run(agent, "Watch the weather")))

    expect([reason, days]).toMatchObject([{ _tag: "MaxSteps" }, maxSteps])
    expect(exchanges.filter(({ status }) => status !== 200)).toEqual([])
    const bodies = exchanges.map(({ body }) => body)
    expect(bodies.filter((body) => !isForSummary(body))).toHaveLength(maxSteps)
    expect(expectToGrow(bodies)).toBeGreaterThan(maxSteps * 0.8)
  }
)
