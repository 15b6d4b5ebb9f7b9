import { Effect } from "effect"
import { Agent } from "effect-troupe"
import { expect, it } from "vitest"
import { look, scoutOn } from "./aiSdk/kit.ts"
import { expectToGrow, isForSummary, window, windowed } from "./windows.ts"

const steps = 1000

it.each(windowed)(
  "a run of 1,000 steps on %s stays in a small window, and its requests only grow",
  async (_, serve) => {
    let step = 0
    const asked: Array<string> = []
    const { bodies, model, rejections } = await serve(() => {
      if (++step === steps) return { text: "All seen." }
      const places = step % 7 === 0 ? [`sea ${step}`, `hill ${step} ${"far ".repeat(step % 60)}`] : [`field ${step}`]
      asked.push(...places)
      return { reasoning: `Step ${step}.`, ...(step % 3 === 0 && { text: "Looking." }), calls: places.map(look) }
    })
    const { options, ran } = scoutOn(model)
    const agent = Agent.make("scout", { ...options, maxSteps: steps, compaction: { at: window * 0.8 } })
    const { messages, text } = await Effect.runPromise(Agent.run(agent, "Look everywhere"))

    expect([text, rejections(), ran]).toEqual(["All seen.", [], asked])
    const summaries = messages.filter((message) => message.role === "user" && message.compaction).length
    expect(messages).toHaveLength(1 + steps + asked.length + summaries)
    expect(expectToGrow(bodies())).toBe(steps - 1 - summaries)
    expect(bodies().filter(isForSummary).length).toBeLessThan(steps / 5)
  }
)
