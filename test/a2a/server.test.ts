import { type IncomingMessage, request } from "node:http"
import { text as readText } from "node:stream/consumers"
import { Role, SendMessageRequest, TaskState } from "@a2a-js/sdk"
import { ClientFactory } from "@a2a-js/sdk/client"
import { Effect, Logger, Schema } from "effect"
import { Agent, AgentCard, Call, Executor, Tool } from "effect-troupe"
import { HttpRouter } from "effect/http"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import * as AgentServer from "../../src/a2a/AgentServer.ts"
import { extensionUri } from "../../src/a2a/extension.ts"
import { admitTeam } from "../../src/a2a/server/caller.ts"
import { Inbound } from "../../src/a2a/server/inbound.ts"
import { assemble } from "../../src/agent/definition.ts"
import { currentFrame } from "../../src/call/frame.ts"
import { noUsage } from "../../src/message/usage.ts"
import {
  dataOf,
  eventsOf,
  extended,
  json,
  message,
  paramsOf,
  records,
  type Reply,
  serve,
  textOf
} from "./serverPeer.ts"

const skill = (id: string, work: Effect.Effect<unknown, unknown>) =>
  Tool.make(id, { description: id, execute: () => work })

const greet = Tool.make("greet", {
  description: "Greets",
  inputSchema: Schema.Struct({ name: Schema.String }),
  execute: ({ name }) => Effect.as(Call.progress("thinking"), `Hello, ${name}`)
})

const add = Tool.make("add", {
  description: "Adds",
  inputSchema: Schema.Struct({ a: Schema.Finite, b: Schema.Finite }),
  execute: ({ a, b }) => Effect.succeed(a + b)
})

const capturingLogs = () => {
  const lines: Array<string> = []
  const logger = Logger.map(Logger.formatLogFmt, (line) => void lines.push(line))
  return { lines, around: <A, E>(effect: Effect.Effect<A, E>) => Effect.provide(effect, Logger.layer([logger])) }
}

describe("the card", () => {
  it("is at both well-known paths, declares the extension and can be cached", async () => {
    const { server, url } = await serve([greet], { path: "agents/a/" })
    expect(server.address).toBe(`a2a://127.0.0.1:${server.port}/agents/a`)
    expect(server.card).toMatchObject({ endpoint: { address: server.address }, protocol: { url, extension: true } })

    const response = await fetch(`${url}/.well-known/agent-card.json`)
    const card: unknown = await response.json()
    const params = { agentId: "worker", skills: [{ id: "greet", inputSchema: { required: ["name"] } }] }
    expect(card).toMatchObject({
      supportedInterfaces: ["1.0", "0.3"].flatMap((protocolVersion) =>
        ["JSONRPC", "HTTP+JSON"].map((protocolBinding) => ({ url, protocolBinding, protocolVersion }))
      ),
      capabilities: { extensions: [{ uri: extensionUri, params }] }
    })
    expect(await (await fetch(`${url}/.well-known/agent.json`)).json()).toEqual(card)
    expect(response.headers.get("cache-control")).toBe("max-age=60")
    const headers = { "if-none-match": response.headers.get("etag")! }
    expect((await fetch(`${url}/.well-known/agent.json`, { headers })).status).toBe(304)
  })

  it("names the host that the caller used, or the public URL", async () => {
    const { server } = await serve([greet], { host: "localhost" })
    for (const url of [`http://localhost:${server.port}/`, `http://127.0.0.1:${server.port}/`]) {
      const card: unknown = await (await fetch(`${url}.well-known/agent.json`)).json()
      expect(card).toMatchObject({ supportedInterfaces: expect.arrayContaining([expect.objectContaining({ url })]) })
    }
    const proxied = await serve([greet], { publicUrl: "https://agents.example/a" })
    expect(await (await fetch(`${proxied.url}/.well-known/agent.json`)).json()).toMatchObject({
      supportedInterfaces: expect.arrayContaining([expect.objectContaining({ url: "https://agents.example/a" })])
    })
  })
})

describe.each(records)("the official SDK's client, with tasks $kept", ({ serve }) => {
  const request = (text: string) => SendMessageRequest.fromJSON({ message: message(text) })

  it("sends text and streams progress", async () => {
    const client = await new ClientFactory().createFromUrl((await serve([greet])).url)
    expect(await client.sendMessage(request("Ada"))).toMatchObject({
      status: { state: TaskState.TASK_STATE_COMPLETED },
      artifacts: [{ parts: [{ content: { value: "Hello, Ada" } }] }],
      history: [{ role: Role.ROLE_USER }]
    })
    const payloads = []
    for await (const { payload } of client.sendMessageStream(request("Ada"))) payloads.push(payload)
    expect(payloads).toMatchObject([
      { $case: "task" },
      { value: { status: { message: { parts: [{ content: { value: "thinking" } }] } } } },
      { $case: "artifactUpdate" },
      { value: { status: { state: TaskState.TASK_STATE_COMPLETED } } }
    ])
  })

  it("cancels a task, which interrupts its handler and ends its stream", async () => {
    let [started, interrupted] = [false, false]
    const stop = Effect.delay(
      Effect.sync(() => (interrupted = true)),
      10
    )
    const { url } = await serve([
      skill(
        "hang",
        Effect.onInterrupt(
          Effect.suspend(() => ((started = true), Effect.never)),
          () => stop
        )
      )
    ])
    const client = await new ClientFactory().createFromUrl(url)
    const states = []
    for await (const { payload } of client.sendMessageStream(request("go"))) {
      if (payload?.$case === "statusUpdate") states.push(payload.value.status?.state)
      if (payload?.$case !== "task") continue
      await vi.waitUntil(() => started, 5000)
      const task = await client.cancelTask({ id: payload.value.id, tenant: "", metadata: undefined })
      expect([task.status?.state, interrupted]).toEqual([TaskState.TASK_STATE_CANCELED, true])
    }
    expect(states).toEqual([TaskState.TASK_STATE_CANCELED])
  })
})

describe.each(records)("reading a message, with tasks $kept", ({ serve }) => {
  it("picks the skill that is named, and lists them when none is", async () => {
    const { send } = await serve([greet, add])
    expect(dataOf(await send(message({ a: 1, b: 2 }, extended({ skill: "add" }))))).toBe(3)
    expect(dataOf(await send(message('{"a":2,"b":2}', { metadata: { skillId: "add" } })))).toBe(4)
    expect(textOf(await send(message('{"name":"Ada"}', { metadata: { skill: "greet" } })))).toBe("Hello, Ada")
    for (const metadata of [{}, { skillId: "other" }]) {
      const task = await send(message("hi", { metadata }))
      expect(task.status.state).toBe("TASK_STATE_REJECTED")
      expect(textOf(task)).toContain("greet, add")
    }
  })

  it("gives text to the default skill, as { message } when it has no schema", async () => {
    const card = AgentCard.make({ agentId: "a", skills: [{ name: "x" }, { name: "y" }], defaultSkill: "y" })
    const { send } = await serve(
      assemble(card, ({ name }) =>
        Tool.make(name, { description: name, execute: (input) => Effect.succeed([name, input]) })
      )
    )
    expect(dataOf(await send(message('{"a":1}')))).toEqual(["y", { message: '{"a":1}' }])
  })

  it("rejects input that is off the schema, with the reason", async () => {
    const { send } = await serve([add])
    const task = await send(message({ a: 1, b: "two" }))
    expect(task.status.state).toBe("TASK_STATE_REJECTED")
    expect(paramsOf(task).error).toMatchObject({
      _tag: "SchemaMismatch",
      issues: [{ path: expect.stringContaining("b") }]
    })
    expect(paramsOf(await send(message("one and two"))).error).toMatchObject({ _tag: "InvalidJson" })
  })

  it("answers a bad request with the specification's code, and keeps serving", async () => {
    const { rpc, send, url } = await serve([greet])
    const raw = async (body: string) =>
      ((await (await fetch(url, { method: "POST", headers: json, body })).json()) as Reply).error
    const code = async (...args: Parameters<typeof rpc>) => (await rpc(...args)).error.code
    const { id } = await send(message("Ada"))

    expect((await raw("{")).code).toBe(-32700)
    expect((await raw("[]")).code).toBe(-32600)
    expect((await raw('{"id":1,"method":"GetTask"}')).code).toBe(-32600)
    expect(await code("Nope", {})).toBe(-32601)
    expect((await rpc("SendMessage", { message: {} })).error).toMatchObject({
      code: -32602,
      message: expect.stringContaining("messageId")
    })
    expect(await code("SendMessage", { message: message("a", { parts: [] }) })).toBe(-32602)
    expect(await code("SendMessage", { message: message("a", extended({ path: 1 })) })).toBe(-32602)
    expect(await code("SendMessage", { message: message("a", { taskId: id, contextId: "other" }) })).toBe(-32602)
    expect((await rpc("GetTask", { id: "x" })).error).toMatchObject({
      code: -32001,
      data: [{ reason: "TASK_NOT_FOUND" }]
    })
    expect(await code("CancelTask", { id })).toBe(-32002)
    expect(await code("GetTaskPushNotificationConfig", { id })).toBe(-32003)
    expect(await code("SubscribeToTask", { id })).toBe(-32004)
    expect(await code("SendMessage", { message: message("a", { taskId: id }) })).toBe(-32004)
    expect(await code("GetTask", { id }, { headers: { "a2a-version": "2.0" } })).toBe(-32009)
    expect(textOf(await send(message("Bo")))).toBe("Hello, Bo")
  })
})

describe.each(records)("the call tree, with tasks $kept", ({ serve }) => {
  it("takes none of HTTP's own headers for metadata", async () => {
    const { url } = await serve([
      skill(
        "look",
        Effect.map(Call.current, (call) => call?.metadata)
      )
    ])
    // `fetch` refuses to send Keep-Alive.
    const headers = { "content-type": "application/json", "keep-alive": "timeout=5", via: "1.1 proxy", "x-tenant": "t" }
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "SendMessage", params: { message: message({}) } })
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      request(url, { method: "POST", headers }, resolve).on("error", reject).end(body)
    })
    expect(dataOf(JSON.parse(await readText(response)).result.task)).toEqual({ "x-tenant": "t" })
  })

  it("runs under the server's executor layers", async () => {
    const steps: Array<string> = []
    const layer = Executor.layer((step, run) => (steps.push(step.name), run))
    await (await serve([greet], {}, (effect) => Effect.provide(effect, layer))).send(message("Ada"))
    expect(steps).toEqual(["greet"])
  })

  it("streams the subtree's events, naming the sender and the usage when they change", async () => {
    const inner = Agent.fromTools("inner", { tools: [greet] })
    const spend = Effect.map(currentFrame, ({ tree }) => tree.meter.record({ ...noUsage, inputTokens: 7 }))
    const work = [Call.progress("a"), spend, Agent.call(inner, "greet", { name: "x" }), Call.progress("b")]
    const { stream } = await serve([skill("work", Effect.all([...work, Call.progress("c")], { discard: true }))])
    const updates = (await stream(message({}, extended({ key: "5" })))).slice(1).map((e) => paramsOf(e.statusUpdate))

    expect(updates).toMatchObject([
      { event: { text: "a", key: "5" } },
      { event: { _tag: "ToolStarted", key: "5/0" }, usage: { inputTokens: 7 } },
      { event: { text: "thinking" }, sender: { agentId: "inner" } },
      { event: { _tag: "ToolFinished" } },
      { event: { text: "b" }, sender: { agentId: "worker" } },
      { event: { text: "c" } },
      { usage: { inputTokens: 7 } }
    ])
    expect(updates.filter(({ sender }) => sender).length).toBe(2)
    expect(updates.filter(({ usage }) => usage).length).toBe(2)
  })

  it("keeps a defect's text and stack in the server's log", async () => {
    const { around, lines } = capturingLogs()
    const task = await (await serve([skill("bad", Effect.die(new Error("boom")))], {}, around)).send(message({}))
    const detail = expect.stringContaining("internal error")
    expect([task.status.state, textOf(task)]).toEqual(["TASK_STATE_FAILED", detail])
    expect(paramsOf(task).error).toEqual({ _tag: "Failed", detail })
    expect(JSON.stringify(task)).not.toMatch(/boom|server\.test\.ts/)
    expect(lines.join()).toContain("server.test.ts")
  })

  it("gives each task its own copy of the team, and ignores a later release's fields", async () => {
    const team = [{ agentId: "a", endpoint: { address: "a2a://127.0.0.1:1" }, mood: "calm" }]
    const rename = Effect.map(Inbound, (inbound) =>
      inbound?.team.map((member) => Object.assign(member, { name: `${member.name}!` }).name)
    )
    const { send } = await serve([skill("rename", rename)])
    for (let call = 0; call < 3; call++) {
      expect(dataOf(await send(message({}, extended({ team, mood: "calm" }))))).toEqual(["a!"])
    }
  })

  it("shows the handler the team members that are accepted, and logs the rest", async () => {
    const { around, lines } = capturingLogs()
    const team = ["a", "b"].map((agentId) => AgentCard.make({ agentId, endpoint: { address: "a2a://127.0.0.1:1" } }))
    const members = skill(
      "team",
      Effect.map(Inbound, (inbound) => inbound?.team.map(({ agentId }) => agentId))
    )
    expect(dataOf(await (await serve([members])).send(message({}, extended({ team }))))).toEqual(["a", "b"])
    const picky = await serve([members], { acceptTeam: ({ agentId }) => agentId === "b" }, around)
    expect(dataOf(await picky.send(message({}, extended({ team }))))).toEqual(["b"])
    const stranger = { headers: {}, remoteAddress: "192.0.2.1" }
    expect(await Effect.runPromise(around(admitTeam(team, stranger, undefined)))).toEqual([])
    expect(lines).toEqual([
      expect.stringContaining("acceptTeam refused"),
      expect.stringContaining("not on this machine")
    ])
  })
})

describe("the call tree, in memory", () => {
  it("reaches the handler with its place, limits, metadata and trace, and without credentials", async () => {
    const look = Effect.all({ call: Call.current, trace: Effect.map(Effect.currentSpan, (span) => span.traceId) })
    const { send } = await serve([skill("look", look)])
    const trace = "ab".repeat(16)
    const params = { runId: "r", key: "3/1", path: ["lead"], tokensLeft: 9, timeLeftMs: 6e4, metadata: { User: "名" } }
    const headers = {
      user: "copy",
      "x-tenant": "t",
      authorization: "Bearer s",
      cookie: "s",
      "x-api-key": "s",
      "x-client-secret": "s",
      "x-session-id": "i",
      traceparent: `00-${trace}-${"cd".repeat(8)}-01`
    }
    const seen = dataOf(await send(message({}, extended(params)), { headers }))
    const call = { runId: "r", key: "3/1", path: ["lead", "worker"], tokensLeft: 9, deadline: expect.any(Number) }
    expect(seen).toMatchObject({ call, trace })
    expect(seen).toHaveProperty("call.metadata", { User: "名", "x-tenant": "t", "x-session-id": "i" })
    expect(paramsOf(await send(message({}, extended({ path: ["worker"] })))).error).toMatchObject({ _tag: "Cycle" })
  })

  it("sends progress without data that is not JSON, and says so in the log", async () => {
    const { around, lines } = capturingLogs()
    const { stream } = await serve([skill("big", Call.progress("half", 1n))], {}, around)
    const [, progress, last] = await stream(message({}))
    expect(paramsOf(progress?.statusUpdate).event).toMatchObject({ text: "half" })
    expect(last?.statusUpdate?.status.state).toBe("TASK_STATE_COMPLETED")
    expect(lines.join()).toContain("not JSON")
  })
})

describe.each(records)("requests for input, with tasks $kept", ({ serve }) => {
  it("take a plain yes as approval, and other text as a denial", async () => {
    const { send } = await serve([{ ...greet, needsApproval: true }])
    const reply = async (text: string) => send(message(text, { taskId: (await send(message("Ada"))).id }))
    expect(textOf(await reply("Yes"))).toBe("Hello, Ada")
    expect(paramsOf(await reply("yes, but not now")).error).toEqual({ _tag: "Denied", detail: "yes, but not now" })
  })

  it("can be watched by several streams", async () => {
    const { post, send } = await serve([skill("ask", Call.ask("who?"))])
    const { id } = await send(message({}))
    const watchers = [await post("SubscribeToTask", { id }), await post("SubscribeToTask", { id })]
    await send(message("me", { taskId: id }))
    for (const watcher of watchers) {
      const states = (await eventsOf(watcher)).flatMap((e) => (e.task ?? e.statusUpdate)?.status.state ?? [])
      expect(states).toEqual(["TASK_STATE_INPUT_REQUIRED", "TASK_STATE_WORKING", "TASK_STATE_COMPLETED"])
    }
  })
})

describe("requests for input, in memory", () => {
  it("come one at a time, and events in between reach the next stream", async () => {
    const work = Effect.all([Call.ask("one?"), Call.ask("two?"), Call.progress("meanwhile")], { concurrency: 3 })
    const { stream } = await serve([skill("ask", work)])
    const first = await stream(message({}, extended({})))
    const taskId = first[0]!.task!.id
    const { request } = paramsOf(first.at(-1)?.statusUpdate)
    expect([first.length, request?.question]).toEqual([2, "one?"])

    const stale = await stream(message("", { taskId, ...extended({ requestId: "other", answer: "no" }) }))
    expect(stale.map(({ task }) => paramsOf(task).request)).toEqual([request])
    const second = await stream(message("", { taskId, ...extended({ requestId: request?.id, answer: "1" }) }))
    expect(second.slice(1).map((e) => e.statusUpdate?.status.message?.parts[0]?.text)).toEqual(["meanwhile", "two?"])
    const third = await stream(message("2", { taskId }))
    expect(third[1]?.artifactUpdate?.artifact.parts).toEqual([{ data: ["1", "2", null] }])
  })
})

it.each(records)(
  "lists a task's artifacts only when asked to, and then even if it has none ($kept)",
  async ({ serve }) => {
    const { rpc, send } = await serve([skill("fail", Effect.fail("no"))])
    await send(message({}))
    expect((await rpc("ListTasks", {})).result.tasks[0]).not.toHaveProperty("artifacts")
    expect((await rpc("ListTasks", { includeArtifacts: true })).result.tasks[0]).toHaveProperty("artifacts", [])
  }
)

it.each(records)("lists tasks by context, a page at a time ($kept)", async ({ serve }) => {
  const { rpc, send } = await serve([greet])
  const ids = []
  for (const contextId of ["c", "c", "other", "c"]) ids.push((await send(message("Ada", { contextId }))).id)
  const first = (await rpc("ListTasks", { contextId: "c", pageSize: 2 })).result
  const second = (await rpc("ListTasks", { contextId: "c", pageSize: 2, pageToken: first.nextPageToken })).result
  expect([first.totalSize, first.tasks.length, second.nextPageToken]).toEqual([3, 2, ""])
  expect(new Set([...first.tasks, ...second.tasks].map(({ id }) => id))).toEqual(new Set(ids.toSpliced(2, 1)))
})

it("serves the same agent from an HttpRouter", async () => {
  const routes = AgentServer.routes(Agent.fromTools("worker", { tools: [greet] }), { path: "/a2a" })
  const { dispose, handler } = HttpRouter.toWebHandler(routes, { disableLogger: true })
  onTestFinished(dispose)
  const card = await handler(new Request("http://app/a2a/.well-known/agent.json", { headers: { host: "app" } }))
  expect(await card.json()).toMatchObject({
    supportedInterfaces: expect.arrayContaining([expect.objectContaining({ url: "http://app/a2a" })])
  })
  const body = JSON.stringify({
    jsonrpc: "2.0",
    id: 1,
    method: "SendStreamingMessage",
    params: { message: message("Ada") }
  })
  const response = await handler(new Request("http://app/a2a", { method: "POST", headers: json, body }))
  expect(response.headers.get("content-type")).toBe("text/event-stream")
  expect((await eventsOf(response))[2]?.artifactUpdate?.artifact.parts).toEqual([{ text: "Hello, Ada" }])
})
