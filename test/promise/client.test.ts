import { once } from "node:events"
import { type AgentCard, createAgentClient, defineSkill } from "effect-troupe"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { sdkServer } from "../a2a/sdkServer.ts"
import { collect, gate, serve } from "./serve.ts"

describe("a client's team", () => {
  const members = defineSkill("members", ({ teamContext }) =>
    teamContext.members.map(({ agentId }: AgentCard) => agentId).join()
  )

  it("reaches the handler", async () => {
    const { address, card } = await serve("desk", [members])
    const client = createAgentClient({ address, team: [card, { name: "Other Vendor", url: address }] })
    onTestFinished(() => client.close())

    expect(await collect(await client.call("members"))).toMatchObject([{ text: "desk,other-vendor" }])
  })

  it("is refused if it holds something that is no card", () => {
    expect(() => createAgentClient({ address: "a2a://localhost:1", team: [[]] })).toThrow(
      "team[0] is not an agent card"
    )
  })

  it("cannot be set by a call's input, which is warned of", async () => {
    const { card, client } = await serve("desk", [members])
    const warned = once(process, "warning")

    expect(await collect(await client.call("members", { teamContext: { members: [card] } }))).toMatchObject([
      { text: "" }
    ])
    expect((await warned)[0].message).toContain("createAgentClient as `team`")
  })
})

describe("checkHealth", () => {
  it("is false while the server drains, though it still serves its card", async () => {
    const [started, finish] = [gate(), gate()]
    const { client, server } = await serve("desk", [defineSkill("work", () => (started.open(), finish.opened))])
    const call = collect(await client.call("work"))
    await started.opened
    expect(await client.checkHealth()).toBe(true)
    const drained = server.shutdown()

    expect([await client.checkHealth(), (await client.getAgentCard()).agentId]).toEqual([false, "desk"])
    finish.open()
    await Promise.all([call, drained])
  })

  it("is true for an agent of another library, which has no readiness probe", async () => {
    expect(await createAgentClient({ address: (await sdkServer(() => {})).address }).checkHealth()).toBe(true)
  })
})

describe("unread progress", () => {
  const text = "x".repeat(2 ** 18)

  it("fails a handler that sends 64 MiB of it faster than it can go out", async () => {
    let sent = 0
    const flood = defineSkill("flood", (_, { stream }) => {
      const data = { text: "x".repeat(2 ** 19) }
      for (; sent < 1000; sent++) stream.send({ type: "progress", text: "", data })
    })
    const { client } = await serve("desk", [flood])

    expect((await collect(await client.call("flood"))).at(-1)).toMatchObject({
      type: "error",
      text: expect.stringContaining("waiting for a reader")
    })
    expect(sent).toBeLessThan(140)
  })

  it("holds a call up once a mebibyte waits for its reader, and none is lost", async () => {
    const many = defineSkill("many", (_, { stream }) => {
      for (let sent = 0; sent < 40; sent++) stream.send({ type: "progress", text })
    })
    const { client } = await serve("desk", [many])
    let [arrived, read, mostAhead] = [0, 0, 0]
    const onEvent = ({ _tag }: { readonly _tag: string }) => _tag === "Progress" && arrived++
    const messages = await client.call("many", {}, { onEvent })
    await vi.waitUntil(() => arrived >= 5, { timeout: 10_000 })
    for await (const _ of messages) {
      await new Promise((resolve) => setTimeout(resolve, 5))
      mostAhead = Math.max(mostAhead, arrived - ++read)
    }

    expect(read).toBe(41)
    expect(mostAhead).toBeLessThanOrEqual(5)
  })
})
