/**
 * What a server with `durable: true` promises of its replicas, on any database.
 */
import { request as forward } from "node:http"
import { Deferred, Effect, Exit, type Layer, Logger, ManagedRuntime, Scope } from "effect"
import { Agent, AgentCard, AgentClient, type AgentEvent, AgentServer, Call, Model, Tool } from "effect-troupe"
import { Durable, type DurableError, Thread } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { Inbound } from "../../src/a2a/server/inbound.ts"
import { toText } from "../../src/message/Message.ts"
import { tool } from "../agent/kit.ts"
import { reaching } from "../durable/kit.ts"
import { receiver } from "./receiver.ts"
import { listen } from "./sdkServer.ts"
import { dataOf, eventsOf, extended, gated, message, paramsOf, peer, skill, textOf } from "./serverPeer.ts"

/** An empty database. */
export interface Database {
  /** Whether it takes several runners at once. If not, the replicas of a test share one. */
  readonly isShared: boolean
  readonly layer: (agents: ReadonlyArray<Agent.Agent>) => Promise<Layer.Layer<Durable.Durable, DurableError>>
  /** All that its tables hold, as text. */
  readonly dump: () => Promise<string>
}

const soon = <A>(check: () => A | Promise<A>) => vi.waitFor(check, { timeout: 30_000, interval: 20 })
const worker = (tools: ReadonlyArray<Tool.Tool>) => Agent.fromTools("worker", { tools })
const inContext = (text: string) => message(text, { contextId: "c" })
const push = { allow: (url: URL) => url.hostname === "127.0.0.1" }
const usage = { inputTokens: 10, outputTokens: 1 }

/** Makes the calls that a message names after "do", and otherwise answers with all that the user has said. */
const chatting = (id: string, tools: ReadonlyArray<Tool.Tool> = []) => {
  const model = Model.make({
    name: "m",
    generate: ({ messages }) => {
      const said = messages.flatMap(({ parts, role }) => (role === "user" ? [toText(parts)] : []))
      const [verb, ...names] = messages.at(-1)?.role === "user" ? said.at(-1)!.split(" ") : []
      const toolCalls = verb === "do" ? names.flatMap((name) => TestModel.call(name).toolCalls ?? []) : []
      return Effect.succeed({ text: toolCalls.length > 0 ? "" : said.join("|"), toolCalls, usage })
    }
  })
  return Agent.make(id, { model, tools })
}

export const durableSuite = (newDatabase: () => Promise<Database>) => {
  const runnerOn = async (database: Database, agents: ReadonlyArray<Agent.Agent>) => {
    const runtime = ManagedRuntime.make(await database.layer(agents))
    onTestFinished(() => runtime.dispose())
    const serve = async (agent: Agent.Agent, options: AgentServer.Options = {}) => {
      const scope = Scope.makeUnsafe()
      const close = () => Effect.runPromise(Scope.close(scope, Exit.void))
      const made = Effect.provide(AgentServer.make(agent, { ...options, durable: true }), Logger.layer([]))
      const server = await runtime.runPromise(Scope.provide(made, scope))
      onTestFinished(close)
      return { server, close, ...peer(server.address.replace("a2a", "http")) }
    }
    await runtime.context()
    return { serve, run: runtime.runPromise, stop: () => runtime.dispose() }
  }

  /** Two replicas of a server. */
  const replicas = async (agent: Agent.Agent, options?: AgentServer.Options) => {
    const database = await newDatabase()
    const first = await runnerOn(database, [agent])
    const second = database.isShared ? await runnerOn(database, [agent]) : first
    return { ...first, database, a: await first.serve(agent, options), b: await second.serve(agent, options) }
  }

  describe("any replica", () => {
    it("gets, lists, follows and answers a task that another took", async () => {
      const work = Effect.tap(Call.ask("who?"), Call.progress("thanks"))
      const { a, b, run } = await replicas(worker(skill(work)))
      const task = await a.send(message({}))
      const { id } = task
      expect(await b.get(id)).toEqual(task)
      expect((await b.rpc("ListTasks", { status: "TASK_STATE_INPUT_REQUIRED" })).result.tasks).toMatchObject([{ id }])
      expect((await b.rpc("ListTasks", { status: "TASK_STATE_COMPLETED" })).result.totalSize).toBe(0)
      expect(await run(Durable.status(id))).toMatchObject({ agentId: "worker", status: "waiting" })

      const watcher = await a.post("SubscribeToTask", { id })
      const ended = await b.send(message("Ann", { taskId: id }))
      expect(ended.history?.map(({ parts }) => parts[0]?.text)).toEqual([undefined, "who?", "Ann"])
      expect((await eventsOf(watcher)).slice(-3)).toMatchObject([
        { statusUpdate: { status: { message: { parts: [{ text: "thanks" }] } } } },
        { artifactUpdate: { artifact: { parts: [{ text: "Ann" }] } } },
        { statusUpdate: { status: ended.status } }
      ])
    })

    it("runs a message once, though all get it at the same time", async () => {
      let runs = 0
      const { a, b } = await replicas(
        chatting("chat", [
          tool(
            "count",
            Effect.sync(() => ++runs),
            { needsApproval: true }
          )
        ])
      )
      const everywhere = (sent: object) => Promise.all([a, b, a, b, a, b].map(({ send }) => send(sent)))
      const ids = new Set((await everywhere(message("do count"))).map(({ id }) => id))
      const ended = await everywhere(message("yes", { taskId: [...ids][0] }))
      expect([ids.size, runs, new Set(ended.map(textOf))]).toEqual([1, 1, new Set(["do count"])])
      expect((await a.rpc("ListTasks", {})).result.totalSize).toBe(1)
    })

    it("cancels a task, and answers only once its work has stopped", async () => {
      const seen: Array<string> = []
      const note = (text: string) => Effect.sync(() => seen.push(text))
      const work = Effect.onInterrupt(Effect.andThen(note("began"), Effect.never), () =>
        Effect.delay(note("stopped"), 200)
      )
      const { a, b } = await replicas(worker(skill(work)))
      const { id } = await a.begin(message({}))
      await soon(() => expect(seen).toEqual(["began"]))
      const { status } = (await b.rpc("CancelTask", { id })).result
      expect([status.state, seen]).toEqual(["TASK_STATE_CANCELED", ["began", "stopped"]])
    })

    it("offers requests that are open together one at a time, and passes over a late answer", async () => {
      const { a, b } = await replicas(
        worker(skill(Effect.all([Call.ask("one?"), Call.ask("two?")], { concurrency: 2 })))
      )
      const first = await a.send(message({}, extended({})))
      const answer = (task: typeof first, answer: string) =>
        message("", { taskId: task.id, ...extended({ requestId: paramsOf(task).request?.id, answer }) })
      const second = await b.send(answer(first, "1"))
      expect([textOf(first), textOf(second), textOf(await a.send(answer(first, "late")))]).toEqual([
        "one?",
        "two?",
        "two?"
      ])
      expect(dataOf(await a.send(answer(second, "2")))).toEqual(["1", "2"])
    })

    it("shows a caller who polls the latest progress", async () => {
      const { release, tools } = gated()
      const { a, b } = await replicas(
        worker(skill(Effect.andThen(Call.progress("half"), Agent.call(Agent.fromTools("inner", { tools }), "work"))))
      )
      const { id } = await a.begin(message({}))
      await soon(async () => expect(textOf(await b.get(id))).toBe("half"))
      release()
    })

    it("posts the notifications of a task that another took, and of an operator's answer", async () => {
      const { a, run } = await replicas(worker(skill(Call.ask("who?"))), { push })
      const hook = await receiver()
      const configuration = { taskPushNotificationConfig: { url: hook.url } }
      const { id } = (await a.rpc("SendMessage", { message: message({}), configuration })).result.task!
      await hook.heard("WORKING", "INPUT_REQUIRED")
      await a.close()
      await run(Effect.flatMap(Durable.status(id), ({ pending }) => Durable.answer(id, pending[0]!.id, "Ann")))
      await soon(() => expect(textOf(hook.posts.at(-1)?.body.task)).toBe("Ann"))
      expect([...new Set(hook.states())]).toEqual(["WORKING", "INPUT_REQUIRED", "COMPLETED"])
    })
  })

  describe("a replica that stops", () => {
    it("cancels nothing, ends its streams, and gives a blocking caller the task to go on with", async () => {
      const { release, seen, tools } = gated()
      const { a, b } = await replicas(worker(tools))
      const [streamed, blocked] = [a.stream(message({})), a.send(message({}))]
      await soon(() => expect(seen.started).toBe(2))
      await Effect.runPromise(a.server.shutdown({ timeout: 0 }))
      const tasks = [(await streamed)[0]!.task!, await blocked]
      expect(tasks.map(({ status }) => status.state)).toEqual(["TASK_STATE_WORKING", "TASK_STATE_WORKING"])
      release()
      for (const { id } of tasks) await soon(async () => expect(textOf(await b.get(id))).toBe("done"))
      expect(seen).toEqual({ started: 2, interrupted: 0 })
    })

    it("costs our client, behind a round-robin proxy, no event, token or approval", async () => {
      const moved = Deferred.makeUnsafe<void>()
      const step = (text: string) => Effect.andThen(Agent.run(chatting("helper"), text), Call.progress(text))
      const pay = Agent.fromTools("bank", { tools: [tool("pay", step("c"), { needsApproval: true })] })
      const work = Effect.all([step("a"), Deferred.await(moved), step("b"), Agent.call(pay, "pay"), step("d")])
      const { a, b } = await replicas(worker(skill(Effect.as(work, "done"))))
      let turn = 0
      const proxy = await listen((request, response) => {
        const { headers, method, url: path } = request
        const { port } = [b, a][turn++ % 2]!.server
        const upstream = forward({ host: "127.0.0.1", port, path, method, headers, agent: false }, (reply) => {
          reply.on("error", () => response.destroy()).pipe(response.writeHead(reply.statusCode!, reply.headers))
        })
        request.pipe(
          upstream.on("error", () => (response.headersSent ? response.destroy() : response.writeHead(502).end()))
        )
      })
      const remote = await Effect.runPromise(AgentClient.connect(proxy.address))
      const events: Array<AgentEvent> = []
      const onEvent = async (event: AgentEvent) => {
        events.push(event)
        if (event._tag !== "Progress" || event.text !== "a") return
        await a.close()
        Deferred.doneUnsafe(moved, Effect.void)
      }
      // The answer, like the next call, goes to the replica that has gone.
      const onInput = vi.fn<() => boolean>(() => ((turn = 1), true))
      const call = Effect.all([Agent.call(remote, "work"), Call.current])
      const [text, current] = await Effect.runPromise(Call.within({ onEvent, onInput })(call))

      expect(events.flatMap((event) => (event._tag === "Progress" ? event.text : []))).toEqual(["a", "b", "c", "d"])
      expect(events.filter(({ _tag }) => _tag === "AgentFinished")).toHaveLength(4)
      expect([text, current.usage.inputTokens, onInput.mock.calls.length]).toEqual(["done", 40, 1])
      turn = 1
      expect(await Effect.runPromise(Call.within({ onInput })(Agent.call(remote, "work")))).toBe("done")
    })
  })

  describe("a model-driven agent's context", () => {
    it("is a thread of its principal, which no other agent shares and which can be deleted", async () => {
      const chat = chatting("chat")
      const options = { authenticate: () => "ann" }
      const { a, b, run, serve } = await replicas(chat, options)
      const other = await serve(chatting("other"), options)
      const { id } = await a.send(inContext("one"))
      expect(textOf(await other.send(inContext("mine")))).toBe("mine")
      expect([textOf(await b.send(inContext("two"))), textOf(await other.send(inContext("too")))]).toEqual([
        "one|two",
        "mine|too"
      ])
      expect((await other.rpc("GetTask", { id })).error.code).toBe(-32001)
      expect(await run(Thread.list({ owner: "ann" }))).toMatchObject([
        { agentId: "other" },
        { id: "c", agentId: "chat" }
      ])

      await run(Thread.make(chat, { owner: "ann", id: "c" }).delete)
      expect((await a.rpc("GetTask", { id })).error.code).toBe(-32001)
      expect([textOf(await a.send(inContext("new"))), textOf(await other.send(inContext("on")))]).toEqual([
        "new",
        "mine|too|on"
      ])
    })

    it("runs one task at a time, and one in its queue is cancelled at once", async () => {
      const { release, seen, tools } = gated()
      const { a, b } = await replicas(chatting("chat", tools))
      await a.begin(inContext("do work"))
      await soon(() => expect(seen.started).toBe(1))
      const dropped = await b.begin(inContext("never mind"))
      const last = await b.post("SendStreamingMessage", { message: inContext("last") })
      expect(dropped.status.state).toBe("TASK_STATE_SUBMITTED")
      expect((await a.rpc("CancelTask", { id: dropped.id })).result.status.state).toBe("TASK_STATE_CANCELED")
      release()
      const events = await eventsOf(last)
      const states = events.flatMap((event) => (event.task ?? event.statusUpdate)?.status.state ?? [])
      expect(states).toEqual(["TASK_STATE_SUBMITTED", "TASK_STATE_WORKING", "TASK_STATE_COMPLETED"])
      expect(events.at(-2)?.artifactUpdate?.artifact.parts).toEqual([{ text: "do work|never mind|last" }])
    })

    it("shows a queued task as cancelled as soon as an operator cancels it", async () => {
      const { seen, tools } = gated()
      const { a, b, run } = await replicas(chatting("chat", tools))
      await a.begin(inContext("do work"))
      await soon(() => expect(seen.started).toBe(1))
      const { id } = await a.begin(inContext("never mind"))
      const watcher = await b.post("SubscribeToTask", { id })
      await run(Durable.cancel(id))
      expect((await b.get(id)).status.state).toBe("TASK_STATE_CANCELED")
      expect((await eventsOf(watcher)).at(-1)?.statusUpdate?.status.state).toBe("TASK_STATE_CANCELED")
      expect(seen.interrupted).toBe(0)
    })

    it("is pruned whole once it is idle, unless Thread.send has used it", async () => {
      const chat = chatting("chat", [tool("ask", Call.ask("who?"))])
      const { a, database, run } = await replicas(chat)
      const say = (contextId: string, text: string) => a.send(message(text, { contextId }))
      const thread = (id: string) => Thread.make(chat, { owner: "(anonymous)", id })
      for (const text of ["hunter2", "two"]) await say("idle", text)
      await say("waiting", "do ask")
      await run(thread("joined").run("one"))
      await say("joined", "two")
      // An answer begins no turn, so every turn of this thread is a task.
      await say("answered", "do ask")
      await run(thread("answered").run("Ann"))

      expect(await run(Durable.prune({ olderThan: "1 hour" }))).toBe(0)
      expect(await run(Durable.prune({ olderThan: 0 }))).toBe(2)
      const left = await run(Thread.list({ owner: "(anonymous)" }))
      expect(left.map(({ id }) => id)).toEqual(["answered", "joined", "waiting"])
      expect(await database.dump()).not.toContain("hunter2")
      expect([textOf(await say("idle", "new")), textOf(await say("joined", "on"))]).toEqual(["new", "one|two|on"])
    })

    it("goes with its only task when that is deleted, and keeps a task that is one of several", async () => {
      const { a, database, run } = await replicas(chatting("chat", [tool("ask", Call.ask("hunter2?"))]))
      const [ended, waiting] = [await a.send(message("hunter2")), await a.send(message("do ask"))]
      const [first] = [await a.send(inContext("one")), await a.send(inContext("two"))]
      await run(Effect.forEach([ended.id, waiting.id], Durable.delete))
      expect(await database.dump()).not.toContain("hunter2")
      expect((await run(Effect.flip(Durable.delete(first.id)))).reason._tag).toBe("PartOfThread")
      expect(await run(Thread.list({ owner: "(anonymous)" }))).toMatchObject([{ id: "c" }])
    })

    it("is not shared between callers with no name and a principal who takes theirs", async () => {
      const chat = chatting("chat")
      const { a, serve } = await replicas(chat)
      const { id } = await a.send(inContext("one"))
      const { rpc } = await serve(chat, { authenticate: () => "(anonymous)" })
      expect((await rpc("GetTask", { id })).error.message).toContain("No principal may be named")
    })

    it("gives a message with no taskId to the task that waits, and never as an approval", async () => {
      const [answers, paid] = [vi.fn<(answer: string) => void>(), vi.fn<() => void>()]
      const tools = [
        tool("ask", Effect.map(Call.ask("who?"), answers)),
        tool("pay", Effect.sync(paid), { needsApproval: true })
      ]
      const { a, b } = await replicas(chatting("chat", tools))
      const asking = await a.send(inContext("do ask"))
      expect(await b.send(inContext("Ann"))).toMatchObject({ id: asking.id, status: { state: "TASK_STATE_COMPLETED" } })
      expect(answers).toHaveBeenCalledExactlyOnceWith("Ann")

      const approving = await a.send(inContext("do pay pay"))
      const ended = await b.send(inContext("yes"))
      expect([ended.id, textOf(ended), paid.mock.calls]).toEqual([approving.id, "do ask|do pay pay|yes", []])
    })
  })

  describe("the extension", () => {
    it("reaches a skill after a wait, with its place, limits, metadata, team and trace, and stores no credential", async () => {
      const inside = Effect.map(Inbound, (it) => [it?.message.parts, it?.team[0]?.agentId])
      const trace = Effect.map(Effect.currentSpan, (span) => span.traceId)
      const look = Effect.all({ call: Call.current, principal: AgentServer.principal, trace, inside })
      const { a, b, database } = await replicas(worker(skill(Effect.andThen(Call.ask("go?"), look))), {
        authenticate: () => "ann"
      })
      const team = [AgentCard.make({ agentId: "mate", endpoint: { address: "a2a://127.0.0.1:1" } })]
      const limits = { tokensLeft: 9, costLeft: 2, timeLeftMs: 6e5 }
      const params = { ...limits, key: "3/1", path: ["lead"], team, metadata: { user: "名", "api-key": "hunter2" } }
      const sent = message({}, { metadata: { ...extended(params).metadata, cookie: "hunter2" } })
      const headers = { authorization: "Bearer hunter2", traceparent: `00-${"ab".repeat(16)}-${"cd".repeat(8)}-01` }
      const task = await a.send(sent, { headers })
      expect(paramsOf(task).request).toMatchObject({ id: expect.stringMatching(/^3\/1\/0@/), path: ["lead", "worker"] })
      expect(await database.dump()).toSatisfy((text: string) => text.includes("mate") && !text.includes("hunter2"))

      expect(dataOf(await b.send(message("yes", { taskId: task.id })))).toMatchObject({
        call: {
          path: ["lead", "worker"],
          tokensLeft: 9,
          costLeft: 2,
          deadline: expect.any(Number),
          metadata: { user: "名" }
        },
        principal: "ann",
        trace: "ab".repeat(16),
        inside: [sent.parts, "mate"]
      })
    })

    it("ends a task at its deadline, its depth, a cycle or its budget", async () => {
      const { a } = await replicas(chatting("chat", gated().tools))
      const error = async (params: object) => paramsOf(await a.send(message("do work", extended(params)))).error
      expect(await error({ timeLeftMs: 300 })).toMatchObject({ _tag: "TimedOut", limit: "deadline" })
      expect(await error({ path: ["lead"], maxDepth: 1 })).toMatchObject({ _tag: "TooDeep" })
      expect(await error({ path: ["chat"] })).toMatchObject({ _tag: "Cycle" })
      expect(await error({ tokensLeft: 0 })).toMatchObject({ code: "BudgetSpent" })
    })
  })

  it("stores the artifacts of onMessage once, though its run starts again after each answer", async () => {
    const onMessage: AgentServer.OnMessage = () => ({
      run: async (task) => {
        await task.artifact({ artifactId: "a", parts: [{ text: "Dear " }] }, { lastChunk: false })
        const { parts } = await task.ask("who?")
        await task.artifact({ artifactId: "a", parts }, { append: true })
      }
    })
    const { a, b } = await replicas(worker([]), { onMessage })
    const { id } = await a.send(message("hi"))
    const events = await b.stream(message("Ann", { taskId: id }))
    expect(events.flatMap((event) => event.artifactUpdate ?? [])).toMatchObject([{ append: true }])
    expect((await a.get(id)).artifacts).toEqual([{ artifactId: "a", parts: [{ text: "Dear " }, { text: "Ann" }] }])
  })

  it("takes a task's rows away with prune or delete, and leaves the history of a context that goes on", async () => {
    const { a, database, run, serve } = await replicas(worker(skill(Call.ask("who?"))), { push })
    const chat = await serve(chatting("chat", [tool("ask", Call.ask("who?"))]), { push })
    const configuration = { taskPushNotificationConfig: { url: (await receiver()).url, token: "hunter2" } }
    const begin = async ({ rpc }: typeof a, sent: object) =>
      (await rpc("SendMessage", { message: sent, configuration })).result.task!.id
    const [pruned, deleted, turn] = [
      await begin(a, message({})),
      await begin(a, message({})),
      await begin(chat, inContext("one"))
    ]
    await a.send(message("Ann", { taskId: pruned }))
    await chat.send(inContext("do ask"))
    await run(Effect.all([Durable.prune({ olderThan: 0 }), Durable.delete(deleted)]))

    expect(await database.dump()).not.toMatch(new RegExp(`${pruned}|${deleted}|hunter2`))
    expect((await chat.rpc("GetTask", { id: turn })).error.code).toBe(-32001)
    expect(textOf(await chat.send(inContext("Ann")))).toBe("one|do ask")
  })

  describe("after a restart", () => {
    const paying = (id = "pay") =>
      worker([Tool.make(id, { description: "Pays", needsApproval: true, execute: () => Effect.succeed("paid") })])

    /** A task that waits for an approval, on a database whose runner has stopped. */
    const left = async () => {
      const database = await newDatabase()
      const runner = await runnerOn(database, [])
      const server = await runner.serve(paying())
      const task = await server.send(message({}))
      await server.close()
      await runner.stop()
      return { database, id: task.id, requestId: paramsOf(task).request!.id }
    }

    it("a runner that has the agent finishes its tasks with no server", async () => {
      const { database, id, requestId } = await left()
      const { run } = await runnerOn(database, [paying()])
      await run(Durable.answer(id, requestId, true))
      expect((await run(reaching(id, "completed"))).result?.text).toBe("paid")
    })

    it("a task whose caller named no skill keeps its own, though the agent now has another", async () => {
      const { database, id, requestId } = await left()
      const pay = Tool.make("pay", { description: "Pays", needsApproval: true, execute: () => Effect.succeed("paid") })
      const next = worker([...skill(Effect.succeed("other")), pay])
      const { run } = await runnerOn(database, [next])
      expect(await run(Durable.check([next]))).toEqual([])
      await run(Durable.answer(id, requestId, true))
      expect((await run(reaching(id, "completed"))).result?.text).toBe("paid")
    })

    it("a task that waited for its agent goes on when a server brings it", async () => {
      const { database, id, requestId } = await left()
      const { run, serve } = await runnerOn(database, [])
      await run(Effect.andThen(Durable.answer(id, requestId, true), reaching(id, "blocked")))
      const { get } = await serve(paying())
      await soon(async () => expect(textOf(await get(id))).toBe("paid"))
    })

    it("a task that no longer fits its agent is only working to its caller, who can cancel it", async () => {
      const { database, id } = await left()
      const { run, serve } = await runnerOn(database, [])
      const { begin, get, rpc } = await serve(paying("renamed"))
      await begin(message("yes", { taskId: id }))
      await run(reaching(id, "blocked"))
      expect((await get(id)).status).toEqual({ state: "TASK_STATE_WORKING", timestamp: expect.any(String) })
      expect(textOf((await rpc("CancelTask", { id })).result)).toContain("cancelled")
    })
  })
}
