import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { json } from "node:stream/consumers"
import { Effect, Fiber, Queue } from "effect"
import { type AgentEvent, Call, Toolbox } from "effect-troupe"
import { Mcp } from "effect-troupe/mcp"
import { TestClock } from "effect/testing"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { run, scripted, sound } from "./scripted.ts"

const open = (options: Mcp.ConnectOptions) => Effect.flatMap(Mcp.connect("peer", options), (m) => Toolbox.make([m]))

describe("a child's stray output", () => {
  it.each([
    ["plain text", { noise: "Server running on stdio\r\n\n" }],
    ["JSON that is no message", { noise: '{"level":30,"id":2,"result":"ok"}\n[1]\n42\nnull\n{ broken\n' }],
    ["text with no line end", { noise: "\ufeff\u001b[32mLoading {50%}\r" }],
    ["JSON with no line end", { noise: '{"id":1,"msg":"ready"}' }],
    ["an error that answers nothing", { noise: '{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"?"}}\n' }],
    ["an echo of each request", { echo: true }],
    ["fields that JSON-RPC lacks", { extra: { error: null, took: 3 } }]
  ])("is passed over: %s", async (_, script) => {
    const server = scripted(script)
    const twice = (toolbox: Toolbox.Toolbox) => Effect.all([toolbox.call("peer_act"), toolbox.call("peer_act")])
    const [first, second] = await run(Effect.flatMap(open({ ...server.target, timeout: 10_000 }), twice))
    expect([first, server.count("initialize"), server.count("tools/call")]).toEqual([second, 1, 2])
  })
})

describe("a child that has died", () => {
  it("is started once for the next calls, and the call that it died in is not repeated", () =>
    Effect.gen(function* () {
      const server = scripted({ tools: [{ ...sound("act"), annotations: { idempotentHint: true } }] })
      const toolbox = yield* open(server.target)
      const before = yield* toolbox.call("peer_act")
      expect((yield* Effect.flip(toolbox.call("peer_act", { die: true }))).reason._tag).toBe("Disconnected")
      const after = yield* Effect.all([toolbox.call("peer_act"), toolbox.call("peer_act")], { concurrency: 2 })
      expect(new Set([before, ...after]).size).toBe(2)
      expect([server.count("initialize"), server.count("tools/call")]).toEqual([2, 4])
    }).pipe(run))

  it("between calls costs no call, and its successor ends with the scope", async () => {
    const server = scripted()
    const { pid, toolbox } = await Effect.gen(function* () {
      const toolbox = yield* open(server.target)
      const first = Number(yield* toolbox.call("peer_act"))
      process.kill(first, "SIGKILL")
      yield* Effect.promise(() => vi.waitFor(() => expect(() => process.kill(first, 0)).toThrow("ESRCH"), 10_000))
      return { toolbox, pid: Number(yield* toolbox.call("peer_act")) }
    }).pipe(run)
    expect(() => process.kill(pid, 0)).toThrow("ESRCH")
    expect((await run(Effect.flip(toolbox.call("peer_act")))).message).toContain("closed")
    expect(server.count("initialize")).toBe(2)
  })

  it("and cannot start fails each call with its output, until it can", () =>
    Effect.gen(function* () {
      const server = scripted()
      const toolbox = yield* open(server.target)
      yield* Effect.flip(toolbox.call("peer_act", { die: true }))
      server.set({ broken: true })
      const { reason } = yield* Effect.flip(toolbox.call("peer_act"))
      expect(reason).toMatchObject({ _tag: "Unreachable", detail: expect.stringContaining("licence has expired") })
      server.set({})
      expect(yield* toolbox.call("peer_act")).toMatch(/^\d+$/)
    }).pipe(run))
})

type Refusal = readonly [status: number, body: string | { code: number; message: string }]

/** An HTTP server that has one session at a time, and gives `refusal` to any other. */
const listen = async (refusal: Refusal) => {
  const state = {
    session: "",
    sessions: 0,
    runs: 0,
    tools: [sound("act")],
    /** Refuses every request. */
    isDown: false,
    /** Takes over a call that has run, and may answer it. */
    onCall: undefined as undefined | ((progress: () => void) => Refusal | undefined)
  }
  const server = createServer((request, response) => {
    if (request.method !== "POST") return void response.writeHead(405).end()
    void json(request).then((message) => {
      const { id, method, params } = message as { id?: number; method: string; params: Record<string, object> }
      const send = (status: number, body: object, headers = {}) =>
        response
          .writeHead(status, { "content-type": "application/json", ...headers })
          .end(JSON.stringify({ jsonrpc: "2.0", id, ...body }))
      const refuse = ([status, error]: Refusal) =>
        typeof error === "string" ? response.writeHead(status).end(error) : send(status, { error })
      if (method === "initialize" && !state.isDown) {
        state.session = `session-${++state.sessions}`
        const result = { protocolVersion: "2025-06-18", capabilities: { tools: {} } }
        const serverInfo = { name: "one", version: "1" }
        return send(200, { result: { ...result, serverInfo } }, { "mcp-session-id": state.session })
      }
      if (state.isDown || request.headers["mcp-session-id"] !== state.session) return refuse(refusal)
      if (id === undefined) return response.writeHead(202).end()
      if (method === "tools/list") return send(200, { result: { tools: state.tools } })
      state.runs++
      if (state.onCall === undefined) return send(200, { result: { content: [{ type: "text", text: "done" }] } })
      const report = { jsonrpc: "2.0", method: "notifications/progress", params: { ...params._meta, progress: 1 } }
      const failure = state.onCall(() => {
        if (!response.headersSent) response.writeHead(200, { "content-type": "text/event-stream" })
        response.write(`data: ${JSON.stringify(report)}\n\n`)
      })
      return failure && refuse(failure)
    })
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => server.close().closeAllConnections())
  return { state, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp` }
}

const noSession = { code: -32000, message: "Bad Request: No valid session ID provided" }

describe("an HTTP server that has restarted", () => {
  it.each<Refusal>([
    [400, noSession],
    [400, { code: -32000, message: "Bad Request: Server not initialized" }],
    [400, "Invalid or missing session ID"],
    [401, "Unauthorized: Session not found"],
    [404, { code: -32001, message: "Session not found" }],
    [410, ""],
    [422, "Unexpected message, expect initialize request"]
  ])("and refuses the old session with %i %j gets one new session, and each call once", async (...refusal) => {
    const { state, url } = await listen(refusal)
    const results = await Effect.gen(function* () {
      const toolbox = yield* open({ url })
      state.session = ""
      return yield* Effect.all([toolbox.call("peer_act"), toolbox.call("peer_act")], { concurrency: 2 })
    }).pipe(run)
    expect([results, state.runs, state.sessions]).toEqual([["done", "done"], 2, 2])
  })

  it.each<Refusal>([
    [200, noSession],
    [200, { code: -32602, message: "Invalid request parameters" }],
    [202, ""],
    [500, "Internal Server Error"],
    [503, { code: -32001, message: "Unknown session" }]
  ])("and answers %i %j, which a call that ran may get too, has a new session by the next call", async (...refusal) => {
    const { state, url } = await listen(refusal)
    await Effect.gen(function* () {
      const toolbox = yield* open({ url })
      state.session = ""
      yield* Effect.flip(toolbox.call("peer_act"))
      expect([yield* toolbox.call("peer_act"), state.runs]).toEqual(["done", 1])
    }).pipe(run)
  })

  it("gives its new tools to the next toolbox, with no call between", async () => {
    const { state, url } = await listen([400, noSession])
    await Effect.gen(function* () {
      const module = yield* Mcp.connect("peer", { url })
      Object.assign(state, { session: "", tools: [sound("new")] })
      expect(yield* (yield* Toolbox.make([module])).call("peer_new")).toBe("done")
    }).pipe(run)
  })
})

describe("an HTTP server", () => {
  it.each([
    [[400, noSession], false, 2],
    [[404, "No such order"], false, 2],
    [[400, "The order is closed"], false, 1],
    [[200, { code: -32603, message: "The session of the database ended" }], false, 1],
    [[400, { code: -32602, message: "The order is closed" }], true, 2],
    [[502, "Bad Gateway"], true, 2]
  ] as const)(
    "that runs a call and then answers %j (restarting: %s) never gets it again",
    async (failure, restarts, sessions) => {
      const { state, url } = await listen([400, noSession])
      await Effect.gen(function* () {
        const toolbox = yield* open({ url })
        state.onCall = () => ((state.session = restarts ? "" : state.session), failure)
        yield* Effect.flip(toolbox.call("peer_act"))
        state.onCall = undefined
        expect([state.runs, yield* toolbox.call("peer_act"), state.sessions]).toEqual([1, "done", sessions])
      }).pipe(run)
    }
  )

  it("that is down for a while keeps its session", async () => {
    const { state, url } = await listen([503, "Service Unavailable"])
    await Effect.gen(function* () {
      const toolbox = yield* open({ url })
      state.isDown = true
      expect((yield* Effect.flip(toolbox.call("peer_act"))).message).toContain("503")
      state.isDown = false
      expect([yield* toolbox.call("peer_act"), state.sessions]).toEqual(["done", 1])
    }).pipe(run)
  })

  it.each([
    [undefined, "idleTimeout", 7],
    ["5 minutes", "timeout", 6]
  ] as const)("keeps a call alive by progress, with the timeout %s, up to its %s", async (timeout, limit, reports) => {
    const { state, url } = await listen([404, ""])
    await Effect.gen(function* () {
      const toolbox = yield* open({ url, idleTimeout: "1 minute", timeout })
      const heard = yield* Queue.unbounded<void>()
      const onEvent = ({ _tag }: AgentEvent.AgentEvent) => _tag === "Progress" && Queue.offerUnsafe(heard, undefined)
      const started = new Promise<() => void>(
        (resolve) => (state.onCall = (progress) => (resolve(progress), undefined))
      )
      const call = yield* Effect.forkChild(Effect.flip(toolbox.call("peer_act").pipe(Call.within({ onEvent }))))
      const progress = yield* Effect.promise(() => started)
      for (let sent = 0; sent < reports; sent++) {
        progress()
        yield* Queue.take(heard)
        yield* TestClock.adjust("50 seconds")
      }
      yield* TestClock.adjust("20 seconds")
      expect((yield* Fiber.join(call)).reason).toMatchObject({ _tag: "TimedOut", limit })
    }).pipe(Effect.scoped, Effect.provide(TestClock.layer()), run)
  })
})
