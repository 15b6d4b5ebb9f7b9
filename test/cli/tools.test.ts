import { describe, expect, it } from "vitest"
import { complaint, shell } from "./shell.ts"

const { desk, file, troupe } = shell()

const schema = { properties: { text: { type: "string" } } }

describe.concurrent("troupe tools", () => {
  it.each([
    [[], { type: "function", function: { name: "desk_echo", parameters: schema } }],
    [["--format", "responses", "--strict"], { name: "desk_echo", parameters: schema, strict: true }],
    [["--format", "anthropic", "--json"], { name: "desk_echo", input_schema: schema }]
  ])("writes the provider's own shape for %j", async (flags, tool) => {
    const { stdout } = await troupe("tools", (await desk()).address, ...flags)

    expect(JSON.parse(stdout)[0]).toMatchObject(tool)
  })

  it("joins addresses and files, lists every skill of a large card, and counts a repeat once", async () => {
    const skills = Array.from({ length: 1000 }, (_, index) => ({ id: `s${index}` }))
    const path = await file("card.json", JSON.stringify({ name: "Big", url: "http://127.0.0.1:1", skills }))
    const { address } = await desk()
    const { stdout } = await troupe("tools", address, path, address, "--format", "anthropic")

    expect(JSON.parse(stdout)).toHaveLength(1003)
  })

  it("refuses two agents with one id", async () => {
    const [first, second] = [await desk(), await desk()]

    expect(complaint(await troupe("tools", first.address, second.address))).toContain('both the agent "desk"')
  })
})
