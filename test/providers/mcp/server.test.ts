import { Client } from "@modelcontextprotocol/sdk/client/index.js"
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js"
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js"
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js"
import { Effect, Exit, Layer, Scope } from "effect"
import { Toolbox } from "effect-troupe"
import { Mcp } from "effect-troupe/mcp"
import { McpClient, McpProtocol } from "effect/ai"
import { FetchHttpClient } from "effect/http"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { bundle } from "../../bundle.ts"
import { served } from "./served.ts"

const identity = { name: "ours", version: "2" }
const serve = Effect.flatMap(served, (toolbox) => Mcp.serveHttp(toolbox, identity))
const run = <A, E>(effect: Effect.Effect<A, E, Scope.Scope>) => Effect.runPromise(Effect.scoped(effect))

describe.each(["stdio", "http"])("the SDK's client over %s", (kind) => {
  const scope = Scope.makeUnsafe()
  const client = new Client({ name: "peer", version: "1" })
  const errors: Array<Error> = []
  let stderr = ""
  const call = (name: string, input = {}) => client.callTool({ name, arguments: input })
  const counts = async () => (await call("counts")).structuredContent

  beforeAll(async () => {
    client.onerror = (error) => errors.push(error)
    if (kind === "http") {
      const { url } = await Effect.runPromise(Scope.provide(serve, scope))
      return client.connect(new StreamableHTTPClientTransport(new URL(url)) as Transport)
    }
    const args = [await bundle("test/providers/mcp/serveStdio.ts")]
    const transport = new StdioClientTransport({ command: process.execPath, args, stderr: "pipe" })
    transport.stderr?.on("data", (text) => (stderr += text))
    await client.connect(transport)
  })
  afterAll(async () => {
    await client.close()
    await run(Scope.close(scope, Exit.void))
  })

  it("lists the active tools and calls them", async () => {
    expect(client.getServerVersion()).toMatchObject(identity)
    const { tools } = await client.listTools()
    expect(tools[0]).toMatchObject({ name: "shout", description: "Shouts", inputSchema: { required: ["word"] } })
    expect(tools.map(({ name }) => name)).not.toContain("inactive")
    expect((await call("shout", { word: "hi" })).content).toEqual([{ type: "text", text: "HI" }])
  })

  it("can call a tool whose schema is a union", async () => {
    const { tools } = await client.listTools()
    const schema = tools.find(({ name }) => name === "either")?.inputSchema
    expect(schema).toMatchObject({ type: "object", properties: { a: {}, b: {} } })
    expect((await call("either", { b: "x" })).structuredContent).toEqual({ b: "x" })
  })

  it.each([
    ["inactive", "not active"],
    ["unauthorized", "not authorized"],
    ["unapproved", "denied"],
    ["unknown", "no such tool"],
    ["shout", "does not match"],
    ["broken", "the disk is full"]
  ])("gets an error result for %s", async (name, words) => {
    expect(await call(name)).toMatchObject({ isError: true, content: [{ text: expect.stringContaining(words) }] })
    expect(await counts()).toMatchObject({ forbidden: 0 })
  })

  it("gets files as images, audio and resources", async () => {
    expect((await call("files")).content).toEqual([
      { type: "image", mimeType: "image/png", data: "AQID" },
      { type: "audio", mimeType: "audio/wav", data: "BAUG" },
      { type: "resource", resource: { uri: "attachment:a%20b.pdf", mimeType: "application/pdf", blob: "BwgJ" } }
    ])
  })

  it("is sent no progress unless it asks", async () => {
    expect(await call("steps")).toMatchObject({ content: [] })
    expect(errors).toEqual([])
  })

  it("hears progress while a tool runs, and interrupts it by cancelling", async () => {
    const heard: Array<unknown> = []
    const abort = new AbortController()
    const hanging = client.callTool({ name: "hang" }, undefined, {
      signal: abort.signal,
      onprogress: (report) => heard.push(report)
    })
    await expect
      .poll(() => heard)
      .toEqual([
        { progress: 1, message: "one" },
        { progress: 2, message: "two" }
      ])
    await expect.poll(counts).toMatchObject({ started: 1, interrupted: 0 })
    abort.abort(new Error("enough"))
    await expect(hanging).rejects.toThrow("enough")
    await expect.poll(counts).toMatchObject({ interrupted: 1 })
  })

  if (kind === "stdio") {
    it("sees nothing but protocol on stdout, and the server returns when stdin ends", async () => {
      await call("noisy")
      await client.close()
      expect(errors).toEqual([])
      expect(stderr).toMatch(/noise[^]*more noise[^]*returned/)
    })
  }
})

describe("an HTTP server", () => {
  it("listens on loopback, refuses web pages and huge bodies, and frees its port", async () => {
    const headers = { "content-type": "application/json", accept: "application/json, text/event-stream" }
    const post = (url: string, body: string, extra = {}) =>
      Effect.promise(async () => (await fetch(url, { method: "POST", body, headers: { ...headers, ...extra } })).status)
    const port = await run(
      Effect.gen(function* () {
        const { port, url } = yield* serve
        expect(url).toBe(`http://127.0.0.1:${port}/mcp`)
        expect(yield* post(url, "{}", { origin: "https://page.example" })).toBe(403)
        expect(yield* post(url, " ".repeat(17 * 1024 * 1024))).toBe(413)
        const taken = yield* Effect.flip(Mcp.serveHttp(yield* served, { ...identity, port }))
        expect(taken.reason._tag).toBe("AddressInUse")
        return port
      })
    )
    const again = await run(Effect.flatMap(served, (toolbox) => Mcp.serveHttp(toolbox, { ...identity, port })))
    expect(again.port).toBe(port)
  })

  it("serves a client of the 2026-07-28 revision, which has no sessions", async () => {
    const result = await Effect.gen(function* () {
      const transport = yield* McpClient.http({ url: (yield* serve).url, protocol: McpProtocol.v2026_07_28 })
      const client = yield* Effect.provideService(McpClient.make(identity), McpClient.Transport, transport)
      const shout = (yield* client.listTools()).filter(({ name }) => name === "shout")
      return yield* Effect.forEach(shout, (tool) => client.callTool({ tool, arguments: { word: "hi" } }))
    }).pipe(Effect.provide(FetchHttpClient.layer), run)
    expect(result).toMatchObject([{ content: [{ type: "text", text: "HI" }] }])
  })

  it("does not share its tools with another in the same layer", async () => {
    const both = Effect.gen(function* () {
      const full = yield* Mcp.connect("full", yield* serve)
      const empty = yield* Mcp.connect("empty", yield* Mcp.serveHttp(yield* Toolbox.make([]), identity))
      expect([full.tools.length, empty.tools.length]).toEqual([10, 0])
    })
    await run(Layer.build(Layer.effectDiscard(both)))
  })
})
