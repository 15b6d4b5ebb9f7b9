import { setTimeout as sleep } from "node:timers/promises"
import { Effect, Fiber, Redacted } from "effect"
import { Agent, AgentClient, type AgentEvent, Call } from "effect-troupe"
import { describe, expect, it, vi } from "vitest"
import { sdkServer, type Turn } from "./sdkServer.ts"

const run = Effect.runPromise
const chat = (agent: Agent.Agent, message: string, thread?: string) =>
  Agent.call(agent, "chat", { message, ...(thread !== undefined && { thread }) })

const booking = ({ status, text }: Turn) =>
  text === "book" ? status("INPUT_REQUIRED", "Where to?") : status("COMPLETED", `Booked ${text}`)

describe.each([{ streaming: true }, { streaming: false }])(
  "an agent on the official SDK ($streaming streams)",
  (mode) => {
    const start = async (work: (turn: Turn) => unknown, options?: AgentClient.Options) => {
      const server = await sdkServer(work, mode)
      return { server, agent: await run(AgentClient.connect(server.address, options)) }
    }

    it("gives each artifact once, with its chunks joined, and not a closing status that repeats one", async () => {
      const { agent, server } = await start(({ artifact, status }) => {
        artifact("plan", [{ text: "draft" }])
        artifact("plan", [{ text: "Lis" }])
        artifact("plan", [{ text: "bon" }], true)
        artifact("price", [{ data: { euros: 90 } }])
        status("COMPLETED", "Lisbon")
      })
      expect(agent.tools.map(({ id }) => id)).toEqual(["travel-desk_chat"])
      expect(await run(chat(agent, "plan"))).toBe('Lisbon\n{"euros":90}')
      expect(server.turns.map(({ message }) => message.metadata)).toEqual([{ skillId: "chat" }])
    })

    it("takes a last chunk that has no parts", async () => {
      const { agent } = await start(({ artifact, status }) => {
        artifact("plan", [{ text: "Lisbon" }])
        artifact("plan", [], true)
        status("COMPLETED")
      })
      expect(await run(chat(agent, "plan"))).toBe("Lisbon")
    })

    it("takes a bare message as the result", async () => {
      const { agent } = await start(booking)
      expect(await run(chat(agent, "hello"))).toBe("hello to you")
    })

    it("reports a working status once as progress, and the agent's usage as unknown", async () => {
      const events: Array<AgentEvent> = []
      const progress = () => events.flatMap((event) => (event._tag === "Progress" ? [event.text] : []))
      const { agent } = await start(async ({ status }) => {
        status("WORKING", "searching")
        await vi.waitUntil(() => progress().length > 0)
        status("COMPLETED", "found")
      })
      const call = Effect.andThen(chat(agent, "go"), Call.current)
      const { usage } = await run(call.pipe(Call.within({ onEvent: (event) => events.push(event) })))
      expect(progress()).toEqual(["searching"])
      expect(usage.unreported).toEqual(["travel-desk"])
    })

    it.each([
      ["FAILED", "Failed"],
      ["REJECTED", "Failed"],
      ["CANCELED", "Cancelled"]
    ])("fails a %s task as %s, in the agent's words", async (state, tag) => {
      const { agent } = await start(({ status }) => status(state, "no seats"))
      const error = await run(Effect.flip(chat(agent, "go")))
      expect(error).toMatchObject({ tool: "travel-desk_chat", reason: { _tag: tag, detail: "no seats" } })
    })

    it("has the remote task cancelled by the time an interrupt returns", async () => {
      const { agent, server } = await start(({ cancelled }) => cancelled)
      const fiber = Effect.runFork(chat(agent, "go"))
      const turn = await vi.waitUntil(() => server.turns[0], { interval: 5 })
      await run(Fiber.interrupt(fiber))
      expect(server.cancels).toEqual([turn.taskId])
    })

    it("cancels the remote task at the timeout", async () => {
      const { agent: found, server } = await start(({ cancelled }) => cancelled)
      const agent = await run(AgentClient.fromCard(found.card, { timeout: 200 }))
      expect((await run(Effect.flip(chat(agent, "go")))).reason._tag).toBe("TimedOut")
      expect(server.cancels).toHaveLength(1)
    })

    it("puts a question to onInput once, and continues the same task", async () => {
      const { agent, server } = await start(async (turn) => sleep(30).then(() => booking(turn)))
      const onInput = vi.fn<(request: Call.InputRequest) => string>(() => "Oslo")
      expect(await run(chat(agent, "book").pipe(Call.within({ onInput })))).toBe("Booked Oslo")
      expect(onInput.mock.calls).toMatchObject([[{ question: "Where to?", path: ["travel-desk"] }]])
      expect(new Set(server.turns.map(({ contextId, taskId }) => contextId + taskId)).size).toBe(1)
    })

    it("returns an unanswered question with a thread that continues the task", async () => {
      const { agent, server } = await start(booking)
      const { question, thread } = JSON.parse(await run(chat(agent, "book")))
      expect(question).toBe("Where to?")
      expect(await run(chat(agent, "Rome", thread))).toBe("Booked Rome")
      expect(server.turns[1]?.taskId).toBe(server.turns[0]?.taskId)
      expect((await run(Effect.flip(chat(agent, "Rome", "made-up")))).reason._tag).toBe("SchemaMismatch")
    })

    it("cancels a task whose question a typed skill cannot take back", async () => {
      const { agent: found, server } = await start(({ status }) => status("INPUT_REQUIRED", "Which day?"))
      const skills = [{ name: "chat", inputSchema: { type: "object" } }]
      const agent = await run(AgentClient.fromCard({ agentId: "desk", skills, endpoint: found.card.endpoint }))
      const error = await run(Effect.flip(Agent.call(agent, "chat", { to: "Oslo" })))
      expect(error.reason).toMatchObject({ _tag: "Unanswered", question: "Which day?" })
      expect(server.turns[0]?.text).toBe('{"to":"Oslo"}')
      expect(server.cancels).toHaveLength(1)
    })

    it("makes call after call on one connection", async () => {
      const { agent, server } = await start(booking)
      for (const city of ["a", "b", "c", "d"]) expect(await run(chat(agent, city))).toBe(`Booked ${city}`)
      expect(server.seen.connections).toBe(1)
    })

    it("sends fresh credentials, the trace, and only the metadata that is safe as a header", async () => {
      let issued = 0
      const headers = () => ({ Authorization: Redacted.make(`Bearer ${++issued}`) })
      const { agent, server } = await start(booking, { headers })
      const metadata = { "X-Tenant": "acme", authorization: "other", host: "other", note: "a\r\nb: c", city: "東京" }
      await run(chat(agent, "a").pipe(Call.within({ metadata })))
      expect(server.headers[0]).toMatchObject({
        "x-tenant": "acme",
        authorization: "Bearer 2",
        host: `127.0.0.1:${server.port}`,
        traceparent: expect.stringMatching(/^00-\w{32}-\w{16}-01$/)
      })
      expect(Object.keys(server.headers[0] ?? {}).filter((name) => ["note", "b", "city"].includes(name))).toEqual([])
    })
  }
)
