import { Effect } from "effect"
import { Agent, AgentClient, Message, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { describe, expect, it } from "vitest"
import { modes, sdkServer, type Turn } from "./sdkServer.ts"

const run = Effect.runPromise
const hi = { message: "hi" }

type Parts = ReadonlyArray<object>

const finishing = (artifacts: ReadonlyArray<Parts>, closing: Parts) => (turn: Turn) => {
  artifacts.forEach((parts, at) => turn.artifact(`a${at}`, parts))
  turn.status("COMPLETED", closing)
}

it.each(modes)(
  "gives a model the artifact and the answer in the last status ($version, $binding, streaming $streaming)",
  async (mode) => {
    const { address } = await sdkServer(finishing([[{ data: { rows: 3 } }]], [{ text: "Sales rose." }]), mode)
    const lead = Agent.make("lead", { tools: [await run(AgentClient.connect(address))] })
    const model = TestModel.layer({ lead: [TestModel.call("travel-desk_chat", hi), "Done"] })
    const requests = await run(Effect.provide(Effect.andThen(Agent.run(lead, "Go"), TestModel.requests), model))

    expect(Message.toText(requests[1]?.messages.at(-1)?.parts ?? [])).toBe('{"rows":3}\nSales rose.')
  }
)

describe("a task's last status", () => {
  const text = (text: string) => ({ text })
  const plan = "Take the night train to Porto."

  it.each<[string, ReadonlyArray<Parts>, Parts, string]>([
    ["is kept after a text artifact", [[text("Notes")]], [text("Porto")], "Notes\nPorto"],
    ["is kept if it only picks from the artifact", [[text("Faro\nPorto")]], [text("Porto")], "Faro\nPorto\nPorto"],
    ["is kept with its data", [[text("Notes")]], [{ data: { to: "Porto" } }], 'Notes\n{"to":"Porto"}'],
    ["keeps only its new parts", [[text("Porto")]], [text("Porto"), text("Enjoy")], "Porto\nEnjoy"],
    ["is left out if only its spacing differs", [[text("To Porto")]], [text(" To\nPorto\n")], "To Porto"],
    ["is left out if it joins the artifacts", [[text("Por")], [text("to")]], [text("Porto")], "Por\nto"],
    ["is left out if it splits the artifact", [[text("Porto")]], [text("Por"), text("to")], "Porto"],
    ["is left out if it quotes the artifact", [[text(`Plan. ${plan}`)]], [text(plan)], `Plan. ${plan}`],
    ["is left out if it is the same data", [[{ data: { a: 1, b: 2 } }]], [{ data: { b: 2, a: 1 } }], '{"a":1,"b":2}'],
    ["is left out if it is that data as text", [[{ data: { a: 1 } }]], [text('{ "a": 1 }')], '{"a":1}'],
    ["takes the place of an artifact that it quotes whole", [[text(plan)]], [text(`Sure. ${plan}`)], `Sure. ${plan}`]
  ])("%s", async (_, artifacts, closing, expected) => {
    const { address } = await sdkServer(finishing(artifacts, closing))
    const agent = await run(AgentClient.connect(address))

    expect(await run(Agent.call(agent, "chat", hi))).toBe(expected)
  })

  it("gives a file once, and the words that came with it", async () => {
    const file = { raw: "AP8=", mediaType: "image/png" }
    const { address } = await sdkServer(finishing([[file]], [file, text("A rabbit")]))
    const agent = await run(AgentClient.connect(address))

    expect(await run(Agent.callParts(agent, "chat", hi))).toEqual([
      { type: "file", base64: "AP8=", mediaType: "image/png" },
      { type: "text", text: "A rabbit" }
    ])
  })

  it("counts against the limit on a result", async () => {
    const { address } = await sdkServer(finishing([[text("Notes")]], [text("x".repeat(200))]))
    const agent = await run(AgentClient.connect(address, { limits: { resultBytes: 100 } }))

    expect((await run(Effect.flip(Agent.call(agent, "chat", hi)))).message).toContain("limits.resultBytes")
  })

  it.each<[Parts, Parts]>([
    [[text('{"euros":90}')], [text("Done")]],
    [[{ data: { euros: 90 } }], [text("Done"), { data: { took: 3 } }]],
    [[{ raw: "AP8=", mediaType: "image/png" }], [{ data: { euros: 90 } }]]
  ])("leaves a typed skill's output readable, with the artifact %j", async (artifact, closing) => {
    const { address } = await sdkServer(finishing([artifact], closing))
    const skills = [{ name: "chat", outputSchema: { type: "object", required: ["euros"] } }]
    const { tools } = await run(AgentClient.fromCard({ agentId: "desk", skills, endpoint: { address } }))

    expect(await run(Effect.forEach(tools, (tool) => Tool.call(tool, hi)))).toEqual([{ euros: 90 }])
  })
})
