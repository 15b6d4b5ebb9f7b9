import type { ServerResponse } from "node:http"
import { text } from "node:stream/consumers"
import { Effect } from "effect"
import { Agent, AgentClient, type AgentEvent, Call } from "effect-troupe"
import { describe, expect, it } from "vitest"
import { extensionUri } from "../../src/a2a/extension.ts"
import { noUsage } from "../../src/message/usage.ts"
import { dialects, listen, sdkServer } from "./sdkServer.ts"

const run = Effect.runPromise
const hi = { message: "hi" }

describe.each(dialects)("a call in A2A $version over $binding", (dialect) => {
  it("sends attachments as parts, and metadata unchanged but for credentials", async () => {
    const server = await sdkServer(({ status }) => status("COMPLETED", "ok"), dialect)
    const agent = await run(AgentClient.connect(server.address))
    const attachments = [
      { type: "file", base64: "AP8=", mediaType: "image/png" },
      { type: "data", data: { seat: 4 } }
    ] as const
    const metadata = { note: "東京\r\nx: y", 都市: "Αθήνα", skillId: "other", authorization: "secret" }
    const result = await run(Agent.callParts(agent, "chat", hi, { attachments }).pipe(Call.within({ metadata })))
    expect(result).toEqual([{ type: "text", text: "ok" }])
    expect(server.turns[0]?.message.parts.map(({ content }) => content)).toEqual([
      { $case: "text", value: "hi" },
      { $case: "raw", value: Uint8Array.of(0, 255) },
      { $case: "data", value: { seat: 4 } }
    ])
    expect(server.turns[0]?.message.metadata).toEqual({ note: "東京\r\nx: y", 都市: "Αθήνα", skillId: "chat" })
  })

  it("resubscribes after a cut, and joins the chunks from both sides of it", async () => {
    const requests: Array<ServerResponse> = []
    const resumed = { open: () => {} }
    const server = await sdkServer(async ({ artifact, status }) => {
      artifact("plan", [{ text: "Lis" }])
      status("WORKING", "halfway")
      await new Promise<void>((resolve) => (resumed.open = resolve))
      artifact("plan", [{ text: "bon" }], true)
      status("WORKING", "heard on the second stream")
      status("COMPLETED")
    }, dialect)
    const agent = await run(AgentClient.connect(server.address))
    server.server.on("request", (_, response) => requests.push(response))
    const said: Array<string> = []
    const onEvent = (event: AgentEvent) => {
      if (event._tag === "Progress" && said.push(event.text) === 1) requests[0]?.destroy()
    }
    const result = run(Agent.call(agent, "chat", hi).pipe(Call.within({ onEvent })))
    await expect.poll(() => requests[1]?.headersSent).toBe(true)
    resumed.open()
    expect(await result).toBe("Lisbon")
    expect([said, server.turns.length]).toEqual([["halfway", "heard on the second stream"], 1])
  })
})

/** An agent that answers each request by hand, and notes what it was sent. */
const peer = async (offer: object, answer: (response: ServerResponse, index: number) => unknown, streaming = true) => {
  const seen: Array<{ line: string; body: string }> = []
  const { url } = await listen((request, response) => {
    void text(request).then((body) =>
      answer(response, seen.push({ line: `${request.method} ${request.url}`, body }) - 1)
    )
  })
  const capabilities = { streaming, extensions: [{ uri: extensionUri }] }
  const card = { name: "Raw", supportedInterfaces: [{ url: `${url}/api/`, ...offer }], capabilities }
  return { seen, call: Agent.call(await run(AgentClient.fromCard(card)), "ask", hi) }
}
const rest = { protocolBinding: "HTTP+JSON" }
const message = (said: string) => ({ messageId: said, role: "ROLE_AGENT", parts: [{ text: said }] })
const task = (state: string) => ({ id: "a/b?", status: { state: `TASK_STATE_${state}`, message: message("ok") } })
const stream = (response: ServerResponse, ...events: ReadonlyArray<object>) =>
  response
    .writeHead(200, { "content-type": "text/event-stream" })
    .end(events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(""))

describe("a tenant", () => {
  const replies = [{ task: task("WORKING") }, task("COMPLETED")]

  it("starts each path over HTTP+JSON, where it and the task's id stay one segment each", async () => {
    const answer = (response: ServerResponse, index: number) => response.end(JSON.stringify(replies[index]))
    const { call, seen } = await peer({ ...rest, tenant: "eu/1" }, answer, false)
    expect(await run(call)).toBe("ok")
    expect(seen.map(({ line }) => line)).toEqual([
      "POST /api/eu%2F1/message:send",
      "GET /api/eu%2F1/tasks/a%2Fb%3F?historyLength=0"
    ])
  })

  it("is in the params of each request over JSON-RPC", async () => {
    const answer = (response: ServerResponse, index: number) => response.end(JSON.stringify({ result: replies[index] }))
    const { call, seen } = await peer({ tenant: "eu" }, answer, false)
    await run(call)
    expect(seen.map(({ body }) => JSON.parse(body).params.tenant)).toEqual(["eu", "eu"])
  })
})

describe("an HTTP+JSON agent", () => {
  it.each([
    ["1.0", { error: { code: 400, status: "INVALID_ARGUMENT", message: "no such city" } }],
    ["0.3", { code: -32602, message: "no such city" }]
  ])("has its errors in %s reported in its own words, in a stream or out of one", async (protocolVersion, error) => {
    const { call } = await peer({ ...rest, protocolVersion }, (response, index) =>
      index === 0 ? response.writeHead(400).end(JSON.stringify(error)) : stream(response, error)
    )
    const reasons = [await run(Effect.flip(call)), await run(Effect.flip(call))].map(({ reason }) => reason)
    expect(reasons).toMatchObject(Array(2).fill({ _tag: "Protocol", detail: "no such city" }))
  })

  it("is polled when it cannot stream a task again", async () => {
    const { call, seen } = await peer(rest, (response, index) => {
      if (index === 0) return stream(response, { task: task("WORKING") })
      if (seen[index]?.line.includes(":subscribe")) return response.writeHead(405).end()
      return response.end(JSON.stringify(task(index < 12 ? "WORKING" : "COMPLETED")))
    })
    expect(await run(call)).toBe("ok")
  })
})

it("asks for the extension beside those that the caller's headers name", async () => {
  const asked: Array<unknown> = []
  const { url } = await listen((request, response) => {
    asked.push(request.headers["a2a-extensions"])
    response.end(JSON.stringify({ result: { task: task("COMPLETED") } }))
  })
  const card = { name: "Raw", supportedInterfaces: [{ url }], capabilities: { extensions: [{ uri: extensionUri }] } }
  const agent = await run(AgentClient.fromCard(card, { headers: { "A2A-Extensions": "urn:other" } }))
  await run(Agent.call(agent, "ask", hi))
  expect(asked).toEqual([`urn:other, ${extensionUri}`])
})

describe("a newer peer", () => {
  const update = (state: string, params: object, said?: string) => ({
    statusUpdate: {
      taskId: "t",
      status: { state: `TASK_STATE_${state}`, message: said && message(said) },
      metadata: { [extensionUri]: params }
    }
  })

  it("has its unknown events skipped, and the others passed on", async () => {
    const place = { key: "0", path: ["raw"], at: 1 }
    const { call } = await peer(rest, (response) =>
      stream(
        response,
        update("WORKING", { event: { ...place, _tag: "Dreamt" } }),
        { moodUpdate: {} },
        update("WORKING", { event: { ...place, _tag: "Progress", text: "awake" } }),
        update("COMPLETED", {}, "ok")
      )
    )
    const tags: Array<string> = []
    expect(await run(call.pipe(Call.within({ onEvent: ({ _tag }) => tags.push(_tag) })))).toBe("ok")
    expect(tags).toEqual(["ToolStarted", "Progress", "ToolFinished"])
  })

  it("has unknown fields and parts left out of its events and its usage, and the rest kept", async () => {
    const later = { mood: "calm" }
    const parts = [{ type: "hologram" }, { type: "text", text: "seen", ...later }]
    const event = {
      _tag: "ToolFinished",
      key: "0/0",
      parentKey: "0",
      path: ["raw"],
      at: 1,
      name: "look",
      parts,
      ...later
    }
    const usage = { ...noUsage, inputTokens: 7, ...later }
    const { call } = await peer(rest, (response) =>
      stream(response, update("WORKING", { event, usage, ...later }), update("COMPLETED", {}, "ok"))
    )
    const events: Array<AgentEvent.AgentEvent> = []
    const within = Call.within({ tokenBudget: 10, onEvent: (heard) => events.push(heard) })
    expect(await run(within(Effect.andThen(call, Call.current)))).toMatchObject({ tokensLeft: 3 })
    expect(events[1]).toEqual({ ...event, mood: undefined, parts: [{ type: "text", text: "seen" }] })
  })

  it("has a request of an unknown kind put to a person, and never left to a model", async () => {
    const request = { kind: "payment", id: "0/0", path: ["raw"], question: "Pay?" }
    const { call, seen } = await peer(rest, (response, index) =>
      stream(response, index === 1 ? update("COMPLETED", {}, "paid") : update("INPUT_REQUIRED", { request }, "Pay?"))
    )
    expect(await run(call.pipe(Call.within({ onInput: ({ question }) => `${question} Yes` })))).toBe("paid")
    expect(JSON.parse(seen[1]!.body).message.parts).toEqual([{ text: "Pay? Yes" }])
    expect((await run(Effect.flip(call))).reason).toMatchObject({ _tag: "Unanswered", question: "Pay?" })
  })

  it.each([
    ["FAILED", "over the quota", "over the quota"],
    ["CANCELED", undefined, "quota"]
  ])("has an unknown reason for a %s task read as Failed, with its text", async (state, said, detail) => {
    const error = { _tag: "OverQuota", detail: "quota" }
    const { call } = await peer(rest, (response) => stream(response, update(state, { error }, said)))
    expect((await run(Effect.flip(call))).reason).toMatchObject({ _tag: "Failed", code: "OverQuota", detail })
  })
})
