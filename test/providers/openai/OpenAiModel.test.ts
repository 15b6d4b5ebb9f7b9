import { describe, expect, it } from "vitest"
import { apis, call, setUp } from "./kit.ts"

describe.each(apis)("over %s", (api) => {
  it("runs a tool and answers", async () => {
    const { inputs, run } = await setUp([{ ...call({ city: "Oslo" }), reasoning: "Hm" }, { text: "Sunny." }], { api })
    expect((await run()).text).toBe("Sunny.")
    expect(inputs).toEqual([{ city: "Oslo" }])
  })
})
