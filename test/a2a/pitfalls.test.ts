import { json } from "node:stream/consumers"
import { Effect, Fiber } from "effect"
import { Agent, AgentClient, buildAgentTools, Call, Tool, toOpenAITools } from "effect-troupe"
import { describe, expect, it, vi } from "vitest"
import { gate } from "../promise/serve.ts"
import { chatToolsFault } from "../stand-ins/rules.ts"
import { dialects, listen, sdkServer, type Turn } from "./sdkServer.ts"
import { message, serve, textOf } from "./serverPeer.ts"

const run = Effect.runPromise
const chat = (agent: Agent.Agent, text = "go", thread?: string) =>
  Agent.call(agent, "chat", { message: text, ...(thread !== undefined && { thread }) })

const resultOf = async (work: (turn: Turn) => unknown) => {
  const { address } = await sdkServer(work)
  return run(Effect.flatMap(AgentClient.connect(address), (agent) => chat(agent)))
}

const skill = (work: Effect.Effect<unknown, unknown>) =>
  Tool.make("chat", { description: "Chats", execute: () => work })

/** An agent that streams only `events`, refuses to be subscribed to, and has finished by the time it is asked. */
const cutShort = async (events: ReadonlyArray<object>) => {
  const methods: Array<string> = []
  const finished = {
    id: "t",
    status: { state: "TASK_STATE_COMPLETED" },
    artifacts: [{ artifactId: "a", parts: [{ text: "the whole answer" }] }]
  }
  const { url } = await listen((request, response) => {
    void json(request).then((body) => {
      const { id, method } = body as { id: unknown; method: string }
      const reply = (fields: object) => JSON.stringify({ jsonrpc: "2.0", id, ...fields })
      methods.push(method)
      if (method === "GetTask") return response.end(reply({ result: finished }))
      if (method !== "SendStreamingMessage") return response.end(reply({ error: { code: -32004, message: "ended" } }))
      response.writeHead(200, { "content-type": "text/event-stream" })
      return response.end(events.map((result) => `data: ${reply({ result })}\n\n`).join(""))
    })
  })
  const card = { name: "Cut", supportedInterfaces: [{ url }], capabilities: { streaming: true }, skills: ["chat"] }
  return { methods, agent: await run(AgentClient.fromCard(card)) }
}

describe("a tool made from a card", () => {
  it("has a legal and unique name that leads back to its agent, whatever the agent is called", async () => {
    const names = ["Travel Desk", "Travel Desk", "Travel Desk (EU) ".repeat(9), "旅行デスク"]
    const servers = await Promise.all(
      names.map((name, n) => sdkServer(({ status }) => status("COMPLETED", `${n}`), { name }))
    )
    const cards = await Promise.all(
      servers.map(async ({ url }) => (await fetch(`${url}/.well-known/agent-card.json`)).json())
    )
    const { toolInfoMap, tools } = buildAgentTools(cards as Array<object>)
    expect(chatToolsFault(toOpenAITools(tools))).toBeUndefined()
    expect(tools.map(({ name }) => toolInfoMap.get(name)?.agentName)).toEqual(names)
    expect(await Promise.all(tools.map((tool) => tool.execute({ message: "go" })))).toEqual(["0", "1", "2", "3"])
  })

  it("keeps the context and the task while the task is interrupted", async () => {
    const { address, turns } = await sdkServer(({ status, text }) =>
      text === "book" ? status("INPUT_REQUIRED", "Where to?") : status("COMPLETED", "Booked")
    )
    const agent = await run(AgentClient.connect(address))
    const { thread } = JSON.parse(await run(chat(agent, "book")))
    expect(await run(chat(agent, "Oslo", thread))).toBe("Booked")
    expect(turns[1]?.message).toMatchObject({ taskId: turns[0]?.taskId, contextId: turns[0]?.contextId })
  })

  it("speaks to each agent in the version and binding that its card names", async () => {
    const servers = await Promise.all(
      dialects.map((dialect) => sdkServer(({ status }) => status("COMPLETED", "ok"), dialect))
    )
    const answers = servers.map(({ address }) =>
      run(Effect.flatMap(AgentClient.connect(address), (agent) => chat(agent)))
    )
    expect(await Promise.all(answers)).toEqual(["ok", "ok", "ok", "ok"])
    expect(servers.map(({ headers }) => headers[0]?.["a2a-version"] ?? "0.3")).toEqual(["1.0", "1.0", "0.3", "0.3"])
  })
})

describe("a remote result", () => {
  it("comes from the artifacts when the last status has no message", async () => {
    const result = await resultOf(({ artifact, status }) => {
      artifact("a", [{ text: "Lisbon" }])
      status("COMPLETED")
    })
    expect(result).toBe("Lisbon")
  })

  it("holds the data parts of earlier events", async () => {
    const result = await resultOf(({ artifact, status }) => {
      artifact("a", [{ data: { euros: 90 } }])
      status("WORKING")
      status("COMPLETED")
    })
    expect(result).toBe('{"euros":90}')
  })

  it("has each streamed chunk once", async () => {
    const result = await resultOf(({ artifact, status }) => {
      for (const [n, text] of ["Lis", "b", "on"].entries()) artifact("a", [{ text }], n > 0)
      status("COMPLETED")
    })
    expect(result).toBe("Lisbon")
  })

  it("has an answer once, though the agent gave it as progress, as an artifact and as its last status", async () => {
    const result = await resultOf(({ artifact, status }) => {
      status("WORKING", "Lisbon")
      artifact("a", [{ text: "Lisbon" }])
      status("COMPLETED", "Lisbon")
    })
    expect(result).toBe("Lisbon")
  })

  it("is fetched when the stream ends while the task is still working", async () => {
    const artifacts = [{ artifactId: "a", parts: [{ text: "the wh" }] }]
    const { agent } = await cutShort([{ task: { id: "t", status: { state: "TASK_STATE_WORKING" }, artifacts } }])
    expect(await run(chat(agent))).toBe("the whole answer")
  })

  it("is an error when the stream is empty, and the message is not sent again", async () => {
    const { agent, methods } = await cutShort([])
    expect((await run(Effect.flip(chat(agent)))).reason._tag).toBe("Disconnected")
    expect(methods).toEqual(["SendStreamingMessage"])
  })
})

describe("a served task", () => {
  it("stays cancelled when its work, told to stop, returns a result all the same", async () => {
    const started = gate()
    const returned = gate()
    const stubborn = Tool.fromPromise("chat", {
      description: "Chats",
      execute: async (_, { signal }) => {
        await new Promise((resolve) => {
          signal.addEventListener("abort", resolve)
          started.open()
        })
        returned.open()
        return "late"
      }
    })
    const { begin, get, rpc } = await serve([stubborn])
    const { id } = await begin(message("go"))
    await started.opened
    await rpc("CancelTask", { id })
    await returned.opened
    const task = await get(id)
    expect([task.status.state, task.artifacts ?? []]).toEqual(["TASK_STATE_CANCELED", []])
  })

  it("passes a cancel down to the agents below it", async () => {
    const c = await sdkServer(({ cancelled }) => cancelled)
    const relayTo = async (id: string, address: string) => {
      const tools = [skill(chat(await run(AgentClient.connect(address))))]
      return (await serve(Agent.fromTools(id, { tools }))).server.address
    }
    const a = await run(AgentClient.connect(await relayTo("a", await relayTo("b", c.address))))
    const fiber = Effect.runFork(chat(a))
    const { taskId } = await vi.waitUntil(() => c.turns[0], { interval: 5 })
    await run(Fiber.interrupt(fiber))
    await vi.waitFor(() => expect(c.cancels).toEqual([taskId]), { interval: 5 })
  })

  it("goes on being stored after its stream is gone", async () => {
    const { open, opened } = gate()
    const work = Effect.promise(() => opened).pipe(Effect.andThen(Call.progress("unheard")), Effect.as("done"))
    const { get, post, rpc } = await serve([skill(work)])
    const reader = new AbortController()
    await post("SendStreamingMessage", { message: message("go") }, { signal: reader.signal })
    reader.abort()
    const [task] = (await rpc("ListTasks", {})).result.tasks
    expect(task?.status.state).toBe("TASK_STATE_WORKING")
    open()
    await vi.waitFor(async () => expect(textOf(await get(task!.id))).toBe("done"), { interval: 5 })
  })
})
