import { request } from "node:http"
import { connect } from "node:net"
import { once } from "node:events"
import { Effect } from "effect"
import { Agent, Call } from "effect-troupe"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import * as AgentServer from "../../src/a2a/AgentServer.ts"
import {
  extended,
  gated,
  json,
  message,
  paramsOf,
  records,
  type Reply,
  serve,
  serveOnTestClock,
  skill,
  textOf
} from "./serverPeer.ts"

describe.each(records)("a task that is kept $kept", ({ serve }) => {
  it("runs once however often its message is sent", async () => {
    const { release, seen, tools } = gated()
    const { begin, send } = await serve(tools)
    const sent = message({})
    const { id } = await begin(sent)
    const joined = send(sent)
    release()
    expect([(await joined).id, textOf(await joined), textOf(await send(sent)), seen.started]).toEqual([
      id,
      "done",
      "done",
      1
    ])
  })
})

describe("a task in memory", () => {
  it("stops when its caller vanishes, unless that caller is plain or durable", async () => {
    const { release, seen, tools } = gated()
    const { get, post, rpc } = await serve(tools, { limits: { orphanTimeout: 20 } })
    for (const [contextId, extra] of [
      ["plain", {}],
      ["durable", extended({ durable: true })],
      ["tree", extended({})]
    ] as const) {
      const abort = new AbortController()
      await post("SendStreamingMessage", { message: message({}, { contextId, ...extra }) }, { signal: abort.signal })
      abort.abort()
    }
    await vi.waitFor(() => expect(seen.interrupted).toBe(1))
    release()
    const { tasks } = (await rpc("ListTasks", {})).result
    const ends = await Promise.all(tasks.map(async ({ contextId, id }) => [contextId, textOf(await get(id))]))
    expect(Object.fromEntries(ends)).toEqual({
      plain: "done",
      durable: "done",
      tree: expect.stringContaining("vanished")
    })
  })

  it("ends at its deadline; only a plain caller's gets the default timeout", async () => {
    const { begin, get, pass } = await serveOnTestClock(gated().tools, { limits: { orphanTimeout: "1 hour" } })
    const plain = await begin(message({}))
    const tree = await begin(message({}, extended({ timeLeftMs: 200_000 })))
    await pass(150_000)
    expect(paramsOf(await get(plain.id)).error).toMatchObject({ _tag: "TimedOut", limit: "timeout" })
    expect((await get(tree.id)).status.state).toBe("TASK_STATE_WORKING")
    await pass(50_000)
    expect(paramsOf(await get(tree.id)).error).toMatchObject({ _tag: "TimedOut", limit: "deadline" })
  })

  it("awaits input until it expires, but does no more work after its deadline", async () => {
    let acted = false
    const { get, pass, rpc, send } = await serveOnTestClock(skill(Effect.map(Call.ask("go?"), () => (acted = true))))
    const late = await send(message({}, extended({ timeLeftMs: 1000 })))
    const forgotten = await send(message({}))
    await pass(3_000_000)
    expect((await get(late.id)).status.state).toBe("TASK_STATE_INPUT_REQUIRED")
    expect(paramsOf(await send(message("yes", { taskId: late.id }))).error).toMatchObject({ _tag: "TimedOut" })
    expect(acted).toBe(false)
    await pass(600_000)
    expect(textOf(await get(forgotten.id))).toContain("expired unanswered")
    await pass(3_600_000)
    expect((await rpc("GetTask", { id: forgotten.id })).error.code).toBe(-32001)
  })
})

describe.each(records)("limits, with tasks $kept", ({ serve }) => {
  it("refuse a body that is too large, with or without a stated length", async () => {
    const { post, send, url } = await serve(skill(Effect.succeed("ok")), { limits: { bodyBytes: 1000 } })
    expect((await post("SendMessage", { message: message("x".repeat(500_000)) })).status).toBe(413)
    const body = new Blob(["x".repeat(5000)]).stream()
    expect((await fetch(url, { method: "POST", headers: json, body, duplex: "half" })).status).toBe(413)
    expect(textOf(await send(message({})))).toBe("ok")
  })

  it("refuse one task too many as busy, until there is room", async () => {
    const { release, tools } = gated()
    const { begin, post, send } = await serve(tools, { limits: { runningTasks: 1 } })
    const first = message({})
    await begin(first)
    const response = await post("SendMessage", { message: message({}) })
    expect([response.status, ((await response.json()) as Reply).error.code]).toEqual([503, -32000])
    release()
    await send(first)
    expect(textOf(await send(message({})))).toBe("done")
  })

  it("keep a refusal short, however much of the request it quotes", async () => {
    const { rpc } = await serve([])
    const long = "x".repeat(100_000)
    for (const { error } of [await rpc("GetTask", { id: long }), await rpc(long, {})]) {
      expect(error.message.length).toBeLessThan(1100)
    }
  })
})

describe("limits, in memory", () => {
  it.each([{ storedTasks: 2 }, { storedBytes: 25_000 }])("drop the oldest finished tasks at %o", async (limits) => {
    const { rpc, send } = await serve(skill(Effect.succeed("x".repeat(10_000))), { limits })
    const ids = []
    for (let i = 0; i < 4; i++) ids.push((await send(message({}))).id)
    expect(new Set((await rpc("ListTasks", {})).result.tasks.map(({ id }) => id))).toEqual(new Set(ids.slice(2)))
  })

  it("pass on answers that there is no room to store", async () => {
    const lengths = Effect.forEach([1, 2, 3], () => Effect.map(Call.ask("more?"), (answer) => answer.length))
    const { get, send } = await serve(skill(lengths), { limits: { storedBytes: 10_000 } })
    const { id } = await send(message({}))
    for (let i = 0; i < 3; i++) await send(message("x".repeat(6000), { taskId: id }))
    const task = await get(id)
    expect(task.artifacts?.[0]?.parts[0]?.data).toEqual([6000, 6000, 6000])
    expect(JSON.stringify(task.history).length).toBeLessThan(10_000)
  })

  it("deliver a long burst of events whole and in order", async () => {
    const texts = Array.from({ length: 3000 }, (_, i) => String(i))
    const burst = Effect.forEach(texts, (text) => Call.progress(text), { discard: true })
    const { stream } = await serve(skill(burst), { limits: { backlogBytes: 5000 } })
    const events = await stream(message({}))
    expect(events.flatMap((e) => e.statusUpdate?.status.message?.parts[0]?.text ?? [])).toEqual(texts)
  })

  it("let a reader that has stalled hold its task up only for a while", async () => {
    let sent = 0
    const text = "x".repeat(100_000)
    const flood = Effect.forEach(Array.from({ length: 300 }), () => (sent++, Call.progress(text)), { discard: true })
    const { pass, rpc, url } = await serveOnTestClock(skill(flood))
    const body = { jsonrpc: "2.0", id: 1, method: "SendStreamingMessage", params: { message: message({}) } }
    const stalled = request(url, { method: "POST", headers: json, agent: false }).on("error", () => {})
    onTestFinished(() => void stalled.destroy())
    await once(stalled.end(JSON.stringify(body)), "response")
    const state = async () => (await rpc("ListTasks", {})).result.tasks[0]?.status.state
    for (let before = -1; before !== sent; await state()) before = sent
    expect(sent).toBeLessThan(300)
    await vi.waitFor(async () => expect(await pass(30_000).then(state)).toBe("TASK_STATE_COMPLETED"), 5000)
  })
})

describe("shutdown", () => {
  it("refuses new tasks and lets running ones finish", async () => {
    const { release, seen, tools } = gated()
    const { begin, get, post, send, server } = await serve(tools)
    const { id } = await begin(message({}))
    const running = send(message({}))
    await vi.waitFor(() => expect(seen.started).toBe(2))
    const done = Effect.runPromise(server.shutdown())
    expect((await post("SendMessage", { message: message({}) })).status).toBe(503)
    expect((await get(id)).status.state).toBe("TASK_STATE_WORKING")
    release()
    expect(textOf(await running)).toBe("done")
    await done
  })

  it("cancels what is left at its timeout, closes every socket and frees the port", async () => {
    const { seen, tools } = gated()
    const { server, stream } = await serve(tools)
    const idle = connect(server.port, "127.0.0.1")
    const closed = once(idle.resume(), "close")
    const events = stream(message({}))
    await vi.waitFor(() => expect(seen.started).toBe(1))
    await Effect.runPromise(Effect.all([server.shutdown(), server.shutdown({ timeout: 10 })], { concurrency: 2 }))
    expect(paramsOf((await events).at(-1)?.statusUpdate).error).toEqual({
      _tag: "Cancelled",
      detail: "the server shut down"
    })
    expect(seen.interrupted).toBe(1)
    await closed
    expect((await serve(tools, { port: server.port })).server.port).toBe(server.port)
  })
})

describe("a task that is stopped in its first instant", () => {
  it("has its signal aborted and frees its slot, when its first artifact is too large", async () => {
    const aborted = vi.fn<() => void>()
    const { send } = await serve([], {
      limits: { resultBytes: 100, runningTasks: 1 },
      onMessage: () => ({
        run: (task) =>
          new Promise<void>((resolve) => {
            task.signal.addEventListener("abort", () => resolve(aborted()))
            void task.artifact({ artifactId: "a", parts: [{ text: "x".repeat(200) }] })
          })
      })
    })
    expect(paramsOf(await send(message({}))).error).toMatchObject({ code: "ResultTooLarge" })
    expect(aborted).toHaveBeenCalledOnce()
    expect(paramsOf(await send(message({}))).error).toMatchObject({ code: "ResultTooLarge" })
  })

  it("never runs its skill and frees its slot, when it has no time to work", async () => {
    const { seen, tools } = gated()
    const { send } = await serve(tools, { limits: { taskTimeout: 0, runningTasks: 1 } })
    expect(paramsOf(await send(message({}))).error).toMatchObject({ _tag: "TimedOut" })
    expect(seen.started).toBe(0)
    expect(paramsOf(await send(message({}))).error).toMatchObject({ _tag: "TimedOut" })
  })
})

it("names the cause when it cannot listen", async () => {
  const { server } = await serve([])
  const reason = async (options: AgentServer.Options) => {
    const layer = AgentServer.layer(Agent.fromTools("other", { tools: [] }), options)
    return (await Effect.runPromise(Effect.flip(Effect.provide(Effect.void, layer)))).reason._tag
  }
  expect(await reason({ port: server.port })).toBe("AddressInUse")
  expect(await reason({ port: server.port, host: "localhost" })).toBe("AddressInUse")
  expect(await reason({ port: 70_000 })).toBe("InvalidAddress")
  expect(await reason({ publicUrl: "nowhere" })).toBe("InvalidAddress")
})
