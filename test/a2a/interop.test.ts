import { AgentCard, Part, SendMessageRequest, type StreamResponse, Task, TaskState } from "@a2a-js/sdk"
import {
  ClientFactory,
  DefaultAgentCardResolver,
  JsonRpcTransportFactory,
  RestTransportFactory
} from "@a2a-js/sdk/client"
import { parseLegacyAgentCard } from "@a2a-js/sdk/compat/v0_3/client"
import { Effect, Fiber, Schema } from "effect"
import { Agent, AgentClient, type AgentEvent, Call, Tool } from "effect-troupe"
import { describe, expect, it, vi } from "vitest"
import { Inbound } from "../../src/a2a/server/inbound.ts"
import { Content } from "../../src/tool/result.ts"
import { collect, gate } from "../promise/serve.ts"
import { dialects, sdkServer, type Turn } from "./sdkServer.ts"
import { message, records, serve } from "./serverPeer.ts"

const run = Effect.runPromise

const wireParts = [
  { text: "東京" },
  { data: { seat_number: 4, kind: "window" } },
  { raw: "AP8=", mediaType: "image/png" },
  { url: "https://files.test/map.pdf", mediaType: "application/pdf" }
]
const parts = [
  { type: "text", text: "東京" },
  { type: "data", data: { seat_number: 4, kind: "window" } },
  { type: "file", base64: "AP8=", mediaType: "image/png" },
  { type: "file", url: "https://files.test/map.pdf", mediaType: "application/pdf" }
] as const

describe.each(dialects)("A2A $version over $binding", (dialect) => {
  describe.each([{ streaming: true }, { streaming: false }])(
    "our client, the SDK's server (streaming: $streaming)",
    (mode) => {
      const start = async (work: (turn: Turn) => unknown) => {
        const server = await sdkServer(work, { ...dialect, ...mode })
        const agent = await run(AgentClient.connect(server.address))
        expect(agent.card.protocol).toMatchObject({ ...dialect, ...mode })
        return { server, agent, chat: (text: string) => Agent.call(agent, "chat", { message: text }) }
      }

      it("takes a bare message", async () => {
        const { chat } = await start(() => {})
        expect(await run(chat("hello"))).toBe("hello to you")
      })

      it("gets progress, and then text, data and files", async () => {
        const events: Array<AgentEvent> = []
        const { chat } = await start(async ({ artifact, status }) => {
          status("WORKING", "searching")
          await vi.waitUntil(() => events.some(({ _tag }) => _tag === "Progress"), { interval: 5 })
          artifact("trip", wireParts.slice(0, 2))
          artifact("trip", wireParts.slice(2), true)
          status("COMPLETED")
        })
        await run(chat("go").pipe(Call.within({ onEvent: (event) => events.push(event) })))
        expect(events.filter(({ _tag }) => _tag === "Progress")).toMatchObject([{ text: "searching" }])
        expect(events.find(({ _tag }) => _tag === "ToolFinished")).toMatchObject({ parts })
      })

      it("sends typed input as data", async () => {
        const { agent: found, server } = await start(({ status }) => status("COMPLETED", "booked"))
        const skills = [{ name: "chat", inputSchema: { type: "object" } }]
        const agent = await run(AgentClient.fromCard({ ...found.card, skills }))
        expect(await run(Agent.call(agent, "chat", { to_city: "Oslo" }))).toBe("booked")
        expect(server.turns[0]?.message).toMatchObject({
          parts: [{ content: { $case: "data", value: { to_city: "Oslo" } } }],
          metadata: { skillId: "chat" }
        })
      })

      it("answers a question in the same task", async () => {
        const { chat, server } = await start(({ status, text }) =>
          text === "book" ? status("INPUT_REQUIRED", "Where to?") : status("COMPLETED", `Booked ${text}`)
        )
        expect(await run(chat("book").pipe(Call.within({ onInput: () => "Oslo" })))).toBe("Booked Oslo")
        expect(server.turns[1]?.taskId).toBe(server.turns[0]?.taskId)
      })

      it("cancels the task when interrupted", async () => {
        const { chat, server } = await start(({ cancelled }) => cancelled)
        const fiber = Effect.runFork(chat("go"))
        const turn = await vi.waitUntil(() => server.turns[0], { interval: 5 })
        await run(Fiber.interrupt(fiber))
        expect(server.cancels).toEqual([turn.taskId])
      })

      it.each([
        ["FAILED", "Failed"],
        ["CANCELED", "Cancelled"]
      ])("fails a %s task as %s", async (state, _tag) => {
        const { chat } = await start(({ status }) => status(state, "no seats"))
        expect((await run(Effect.flip(chat("go")))).reason).toMatchObject({ _tag, detail: "no seats" })
      })
    }
  )

  describe.each(records)("the SDK's client, our server with tasks $kept", ({ serve }) => {
    const start = async (work: (text: string) => Effect.Effect<unknown, unknown>) => {
      const inputSchema = Schema.Struct({ text: Schema.String })
      const { url } = await serve([
        Tool.make("work", { description: "Works", inputSchema, execute: ({ text }) => work(text) })
      ])
      const legacyCompat = { enabled: dialect.version === "0.3" }
      // A client of 0.3 sends no version, and reads only the fields that it knows.
      const card = legacyCompat.enabled
        ? parseLegacyAgentCard(await (await fetch(`${url}/.well-known/agent-card.json`)).json())
        : AgentCard.fromJSON(await new DefaultAgentCardResolver().resolve(url))
      const Factory = dialect.binding === "JSONRPC" ? JsonRpcTransportFactory : RestTransportFactory
      const client = await new ClientFactory({ transports: [new Factory({ legacyCompat })] }).createFromAgentCard(card)
      expect([client.protocolVersion, client.transport.protocolName]).toEqual([dialect.version, dialect.binding])
      const send = async (sent: object, configuration?: object) =>
        (await client.sendMessage(SendMessageRequest.fromJSON({ message: sent, configuration }))) as Task
      return { client, send }
    }
    const about = (id: string) => ({ id, tenant: "", metadata: undefined })
    const resultOf = (task: Task) => task.artifacts.flatMap(({ parts }) => parts.map((part) => Part.toJSON(part)))
    const kindsOf = (events: ReadonlyArray<StreamResponse>) => events.map(({ payload }) => payload?.$case)

    it("sends text, and gets the finished task again", async () => {
      const { client, send } = await start((text) => Effect.succeed(`Hello, ${text}`))
      const task = await send(message("Ada"))
      expect([task.status?.state, resultOf(task)]).toEqual([TaskState.TASK_STATE_COMPLETED, [{ text: "Hello, Ada" }]])
      expect(Task.toJSON(await client.getTask(about(task.id)))).toEqual(Task.toJSON(task))
    })

    it("streams progress, the result and the end", async () => {
      const { client } = await start(() => Effect.as(Call.progress("thinking"), "done"))
      const events = await collect(client.sendMessageStream(SendMessageRequest.fromJSON({ message: message("go") })))
      expect(events.map(({ payload }) => payload)).toMatchObject([
        { $case: "task" },
        { value: { status: { message: { parts: [{ content: { value: "thinking" } }] } } } },
        { value: { artifact: { parts: [{ content: { value: "done" } }] } } },
        { value: { status: { state: TaskState.TASK_STATE_COMPLETED } } }
      ])
    })

    it("carries text, data and files both ways", async () => {
      const received: Array<unknown> = []
      const { send } = await start(() =>
        Effect.map(Inbound, (inbound) => {
          received.push(...(inbound?.message.parts ?? []))
          return new Content(parts)
        })
      )
      const sent = [{ data: { text: "go" } }, ...wireParts.slice(2)]
      expect(resultOf(await send(message("", { parts: sent })))).toEqual(wireParts)
      expect(received).toEqual(sent)
    })

    it("gives a result that is not an object", async () => {
      const { send } = await start(() => Effect.succeed([1, 2]))
      // Over HTTP+JSON the SDK drops a part's metadata, and with it the mark that says to unwrap.
      const staysWrapped = dialect.version === "0.3" && dialect.binding === "HTTP+JSON"
      expect(resultOf(await send(message("go")))).toMatchObject([{ data: staysWrapped ? { value: [1, 2] } : [1, 2] }])
    })

    it("asks a question, and takes the answer in the same task", async () => {
      const { send } = await start(() => Effect.map(Call.ask("Where to?"), (city) => `Booked ${city}`))
      const { contextId, id, status } = await send(message("book"))
      expect(status).toMatchObject({
        state: TaskState.TASK_STATE_INPUT_REQUIRED,
        message: { parts: [{ content: { value: "Where to?" } }] }
      })
      const task = await send(message("Oslo", { taskId: id, contextId }))
      expect([task.id, resultOf(task)]).toEqual([id, [{ text: "Booked Oslo" }]])
    })

    it("returns at once when asked to, and lets the caller subscribe", async () => {
      const { open, opened } = gate()
      const { client, send } = await start(() =>
        Effect.as(
          Effect.promise(() => opened),
          "done"
        )
      )
      const { id } = await send(message("go"), { returnImmediately: true })
      const events = client.resubscribeTask(about(id))
      expect((await events.next()).value).toMatchObject({ payload: { $case: "task", value: { id } } })
      open()
      expect(kindsOf(await collect(events))).toEqual(["artifactUpdate", "statusUpdate"])
    })

    it("cancels a task, which interrupts its handler", async () => {
      const started = gate()
      const stopped = vi.fn<() => void>()
      const { client, send } = await start(() =>
        Effect.andThen(Effect.sync(started.open), Effect.never).pipe(Effect.onInterrupt(() => Effect.sync(stopped)))
      )
      const { id } = await send(message("go"), { returnImmediately: true })
      await started.opened
      expect((await client.cancelTask(about(id))).status?.state).toBe(TaskState.TASK_STATE_CANCELED)
      expect(stopped).toHaveBeenCalledOnce()
    })

    it("gives the errors that the SDK knows by name", async () => {
      const { client, send } = await start(() => Effect.succeed("done"))
      const { id } = await send(message("go"))
      await expect(client.getTask(about("none"))).rejects.toMatchObject({
        name: expect.stringContaining("TaskNotFound")
      })
      await expect(client.cancelTask(about(id))).rejects.toMatchObject({
        name: expect.stringContaining("TaskNotCancelable")
      })
    })
  })
})

it.each([
  [{ type: "bearer" }, { httpAuthSecurityScheme: { scheme: "Bearer" } }],
  [{ type: "apiKey", header: "x-key" }, { apiKeySecurityScheme: { location: "header", name: "x-key" } }]
] as const)(
  "declares the security scheme %j so that the SDK's card parsers of both versions read it",
  async (securityScheme, read) => {
    const { url } = await serve([], { authenticate: () => "ada", securityScheme })
    const raw: unknown = await (await fetch(`${url}/.well-known/agent-card.json`)).json()
    for (const card of [
      parseLegacyAgentCard(raw),
      AgentCard.fromJSON(raw),
      await new DefaultAgentCardResolver().resolve(url)
    ]) {
      expect(AgentCard.toJSON(card)).toMatchObject({
        securitySchemes: { [securityScheme.type]: read },
        securityRequirements: [{ schemes: { [securityScheme.type]: {} } }]
      })
    }
  }
)

it.each([{ kind: "video" }, { kind: "file", file: {} }, { kind: "text", text: 1 }])(
  "refuses the malformed 0.3 part %j as invalid parameters",
  async (part) => {
    const { rpc } = await serve([Tool.make("work", { description: "Works", execute: () => Effect.succeed("done") })])
    const sent = { kind: "message", messageId: "m", role: "user", parts: [part] }
    expect(await rpc("message/send", { message: sent })).toMatchObject({ error: { code: -32602 } })
  }
)
