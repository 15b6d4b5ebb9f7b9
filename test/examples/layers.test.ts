import { expect, it } from "vitest"
import { launch } from "../launch.ts"

it("calls a local module, a remote agent and an MCP server through one toolbox, then exits", async () => {
  const { ended } = await launch("examples/layers.ts")

  expect(await ended).toEqual({
    code: 0,
    stdout: "price: 30 euros\ncourier_quote: the kettle arrives in 2 days\nstock_count: 12 in stock\n",
    stderr: ""
  })
})
