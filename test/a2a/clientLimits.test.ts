import type { ServerResponse } from "node:http"
import { json } from "node:stream/consumers"
import { Effect } from "effect"
import { Agent, AgentClient, buildAgentTools, createAgentClient } from "effect-troupe"
import { describe, expect, it } from "vitest"
import { listen } from "./sdkServer.ts"

const run = Effect.runPromise
const sse = (result: object) => `data: ${JSON.stringify({ result })}\n\n`
const status = (state: string) => sse({ statusUpdate: { taskId: "t", status: { state: `TASK_STATE_${state}` } } })
const artifact = (part: object, { append = true, artifactId = "a" } = {}) =>
  sse({ artifactUpdate: { taskId: "t", artifact: { artifactId, parts: [part] }, append } })
const working = (response: ServerResponse) =>
  response.writeHead(200, { "content-type": "text/event-stream" }).write(status("WORKING"))

const peer = async (answer: (response: ServerResponse) => unknown, options: AgentClient.Options, skill = {}) => {
  const methods: Array<string> = []
  const { url } = await listen((request, response) => {
    void json(request).then((body) =>
      methods.push((body as { method: string }).method) === 1 ? answer(response) : response.end("{}")
    )
  })
  const skills = [{ id: "ask", ...skill }]
  const card = { name: "Raw", supportedInterfaces: [{ url }], capabilities: { streaming: true }, skills }
  const agent = await run(AgentClient.fromCard(card, options))
  const call = (input: object = { message: "hi" }) => Agent.call(agent, "ask", input)
  return { methods, call }
}
const streaming = (events: string) => (response: ServerResponse) => (working(response), response.write(events))

describe("past a limit", () => {
  const hundred = { text: "x".repeat(100) }
  const deep = `{"result":{"task":${"[".repeat(100_000)}${"]".repeat(100_000)}}}`
  const many = Array.from({ length: 2000 }, (_, id) => artifact({ text: "" }, { artifactId: `${id}` })).join("")

  it.each([
    ["an event of many bytes in few characters", { eventBytes: 1000 }, artifact({ text: "東".repeat(400) })],
    ["an event that never ends", { eventBytes: 1000 }, `data: ${"x".repeat(2000)}`],
    ["chunks that add up", { resultBytes: 1000 }, artifact(hundred).repeat(11)],
    ["files that add up", { resultBytes: 1000 }, artifact({ raw: "A".repeat(400) }).repeat(3)],
    ["empty artifacts that add up", { resultBytes: 1000 }, many],
    ["nesting that would overflow the stack", { jsonDepth: undefined }, `data: ${deep}\n\n`],
    ["nesting past the caller's own limit", { jsonDepth: 8 }, artifact({ data: [[[[[[1]]]]]] })]
  ])("%s fails the call, names the limit and cancels the task", async (_, limits, events) => {
    const { call, methods } = await peer(streaming(events), { limits })
    const { reason } = await run(Effect.flip(call()))
    expect(reason).toMatchObject({
      _tag: "Protocol",
      detail: expect.stringContaining(`limits.${Object.keys(limits)[0]}`)
    })
    expect(methods).toEqual(["SendStreamingMessage", "CancelTask"])
  })

  it("an artifact that is replaced counts once", async () => {
    const events = artifact(hundred, { append: false }).repeat(50) + status("COMPLETED")
    const { call } = await peer(streaming(events), { limits: { resultBytes: 200 } })
    expect(await run(call())).toBe(hundred.text)
  })

  it("a reply or a card is refused by its declared length, before its body comes", async () => {
    const announce = (response: ServerResponse) => response.writeHead(200, { "content-length": 2 ** 30 }).flushHeaders()
    const { call } = await peer(announce, {})
    expect((await run(Effect.flip(call()))).message).toContain("larger than 64 MiB (limits.eventBytes)")
    const { address } = await listen((_, response) => announce(response))
    await expect(createAgentClient({ address, limits: { cardBytes: 500 } }).getAgentCard()).rejects.toThrow(
      "larger than 500 bytes (limits.cardBytes)"
    )
  })

  it("a bare message is a result too", async () => {
    const message = { messageId: "m", role: "ROLE_AGENT", parts: [hundred] }
    const answer = (response: ServerResponse) => response.end(JSON.stringify({ result: { message } }))
    const { call } = await peer(answer, { limits: { resultBytes: 99 } })
    expect((await run(Effect.flip(call()))).message).toContain("limits.resultBytes")
  })
})

describe("a silent agent", () => {
  const options = { timeout: Infinity, limits: { idleTimeout: 300 } }

  it.each([
    ["before it answers", () => {}, ["SendStreamingMessage"]],
    ["in the middle of a task", working, ["SendStreamingMessage", "CancelTask"]]
  ])("is given up %s, even with no timeout", async (_, answer, sent) => {
    const { call, methods } = await peer(answer, options)
    expect((await run(Effect.flip(call()))).reason).toMatchObject({ _tag: "TimedOut", limit: "idleTimeout" })
    expect(methods).toEqual(sent)
  })

  it("is kept while it sends comments", async () => {
    const { call } = await peer((response) => {
      working(response)
      const beat = setInterval(() => response.write(":\n\n"), 20)
      setTimeout(() => (clearInterval(beat), response.end(artifact({ text: "ok" }) + status("COMPLETED"))), 700)
    }, options)
    expect(await run(call())).toBe("ok")
  })
})

it("a pattern in a remote schema cannot hang the caller, and nothing is sent", async () => {
  const inputSchema = { type: "object", properties: { id: { type: "string", pattern: "^(a+)+$" } } }
  const { call, methods } = await peer(working, {}, { inputSchema })
  const { message } = await run(Effect.flip(call({ id: `${"a".repeat(64)}!` })))
  expect([message, methods]).toEqual([expect.stringContaining("took too long to check"), []])
})

it("a value that cannot be a limit is refused at once, by name", () => {
  expect(() => buildAgentTools([], { limits: { eventBytes: 0 } })).toThrow("limits.eventBytes must be")
  expect(() => createAgentClient({ address: "a2a://localhost:1", limits: { idleTimeout: -1 } })).toThrow("idleTimeout")
})
