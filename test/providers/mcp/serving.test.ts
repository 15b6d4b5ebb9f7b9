import * as V2 from "@modelcontextprotocol/client"
import * as V2Stdio from "@modelcontextprotocol/client/stdio"
import { Client } from "@modelcontextprotocol/sdk/client/index.js"
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js"
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js"
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js"
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js"
import { Effect, Exit, Scope } from "effect"
import { AgentServer, Call, Tool, Toolbox } from "effect-troupe"
import { Mcp } from "effect-troupe/mcp"
import { TestClock } from "effect/testing"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { bundle } from "../../bundle.ts"
import { identity } from "./clients.ts"
import { guarded } from "./guarded.ts"
import { logInto, run } from "./scripted.ts"

const capabilities = { elicitation: {} }
const serve = (options: Partial<Mcp.ServeHttpOptions> = {}) =>
  Effect.flatMap(guarded, (toolbox) => Mcp.serveHttp(toolbox, { ...identity, ...options }))

describe.each([
  ["v1", "stdio"],
  ["v1", "http"],
  ["2026-07-28", "stdio"],
  ["2026-07-28", "http"]
])("an official %s client over %s", (version, kind) => {
  const scope = Scope.makeUnsafe()
  const v1 = new Client(identity, { capabilities })
  const v2 = new V2.Client(identity, { capabilities, versionNegotiation: { mode: { pin: "2026-07-28" } } })
  const client = version === "v1" ? v1 : v2
  const asked: Array<string> = []
  let decide = (): "accept" | "decline" | "cancel" => "accept"
  const call = (name: string, input = {}) => client.callTool({ name, arguments: input })
  const log = async () => (await call("log")).content

  beforeAll(async () => {
    const answer = ({ params }: { params: { message: string } }) => (asked.push(params.message), { action: decide() })
    v1.setRequestHandler(ElicitRequestSchema, answer)
    v2.setRequestHandler("elicitation/create", answer)
    if (kind === "http") {
      const url = new URL((await run(Scope.provide(serve(), scope))).url)
      if (client === v2) return v2.connect(new V2.StreamableHTTPClientTransport(url))
      return v1.connect(new StreamableHTTPClientTransport(url) as Transport)
    }
    const program = { command: process.execPath, args: [await bundle("test/providers/mcp/serveStdio.ts"), "guarded"] }
    if (client === v2) return v2.connect(new V2Stdio.StdioClientTransport({ ...program, stderr: "ignore" }))
    return v1.connect(new StdioClientTransport({ ...program, stderr: "ignore" }))
  })
  afterAll(() => client.close().finally(() => run(Scope.close(scope, Exit.void))))

  it("is told annotations and output schemas, and accepts each result", async () => {
    const listed = Object.fromEntries((await client.listTools()).tools.map((tool) => [tool.name, tool]))
    expect(listed).toMatchObject({
      named: {
        annotations: { idempotentHint: true },
        outputSchema: { type: "object", properties: { degrees: { type: "number" } }, required: ["degrees"] }
      },
      odd: { outputSchema: { required: ["first name"] } },
      pay: { annotations: { idempotentHint: false, readOnlyHint: false } }
    })
    const results = await Promise.all(["named", "asText", "odd", "either"].map((name) => call(name)))
    expect(results.map(({ structuredContent }) => structuredContent)).toEqual([
      { degrees: 18 },
      { degrees: 18 },
      { "first name": ["a", 1] },
      { error: "no" }
    ])
    expect((await call("list")).content).toEqual([{ type: "text", text: "[1]" }])
    expect(await call("wrong")).toMatchObject({
      isError: true,
      content: [{ text: expect.stringMatching(/it ran, but.*outputSchema.*degrees/) }]
    })
  })

  it("is asked for each approval at any depth, and no work is done twice", async () => {
    expect((await call("payroll")).isError).not.toBe(true)
    expect(asked.splice(0).sort()).toEqual(["ann", "bob"].map((to) => `Allow pay to run with {"to":"${to}"}?`))
    expect(await log()).toEqual([{ type: "text", text: "began,paid ann,paid bob" }])
  })

  it("hears the progress that follows an approval", async () => {
    const heard: Array<unknown> = []
    const options = { onprogress: ({ message }: { message?: string | undefined }) => heard.push(message) }
    const params = { name: "pay", arguments: { to: "ann", slowly: true } }
    const abort = new AbortController()
    const both = { ...options, signal: abort.signal }
    const paying = client === v1 ? v1.callTool(params, undefined, both) : v2.callTool(params, both)
    await expect.poll(() => heard, { timeout: 10_000 }).toContain("paying ann")
    abort.abort(new Error("enough"))
    await expect(paying).rejects.toThrow("enough")
    await expect.poll(log, { timeout: 10_000 }).toEqual([{ type: "text", text: "stopped" }])
  })

  it.each(["decline", "cancel"] as const)("denies a call by %s", async (action) => {
    decide = () => action
    asked.length = 0
    expect(await call("pay", { to: "eve" })).toMatchObject({ content: [{ text: expect.stringContaining("denied") }] })
    expect([asked.length, await log()]).toEqual([1, [{ type: "text", text: "" }]])
  })
})

const post = (url: string, body: object, headers: Record<string, string>) =>
  Effect.promise(() =>
    fetch(url, {
      method: "POST",
      body: JSON.stringify({ jsonrpc: "2.0", id: 1, ...body }),
      headers: { "content-type": "application/json", accept: "application/json, text/event-stream", ...headers }
    })
  )
const as = (token: string) => ({ authorization: `Bearer ${token}` })
const initialize = {
  method: "initialize",
  params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: identity }
}

describe("authenticate", () => {
  it("names the caller to the tools, and refuses any other with 401", () => {
    const warnings: Array<string> = []
    return Effect.gen(function* () {
      const whoami = Tool.make("whoami", { description: "Names the caller", execute: () => AgentServer.principal })
      const { url } = yield* Mcp.serveHttp(yield* Toolbox.make([whoami]), {
        ...identity,
        authenticate: async ({ token }) => {
          if (token === "forged") throw new Error(`bad token ${token}`)
          return token?.startsWith("key-") && token.slice(4)
        }
      })
      for (const headers of [{}, as("wrong"), as("forged")]) {
        const reply = yield* post(url, initialize, headers)
        expect([reply.status, reply.headers.get("www-authenticate")]).toEqual([401, "Bearer"])
      }
      expect(warnings).toEqual([expect.stringMatching(/bad token …$/)])
      for (const name of ["ann", "bob"]) {
        const toolbox = yield* Toolbox.make([yield* Mcp.connect("peer", { url, headers: as(`key-${name}`) })])
        expect(yield* toolbox.call("peer_whoami")).toBe(name)
      }
    }).pipe(logInto(warnings), run)
  })

  it("keeps a session to the caller who began it", () =>
    Effect.gen(function* () {
      const { url } = yield* serve({ authenticate: ({ token }) => Effect.succeed(token) })
      const session = (yield* post(url, initialize, as("ann"))).headers.get("mcp-session-id") ?? ""
      const headers = { "mcp-session-id": session, "mcp-protocol-version": "2025-11-25" }
      const ping = (token: string) => post(url, { method: "ping" }, { ...headers, ...as(token) })
      expect([(yield* ping("bob")).status, (yield* ping("ann")).status]).toEqual([404, 200])
    }).pipe(run))
})

describe("an approval in 2026-07-28", () => {
  const send = (url: string, token: string, name: string, params: object) =>
    post(
      url,
      {
        method: "tools/call",
        params: {
          name,
          ...params,
          _meta: {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": identity,
            "io.modelcontextprotocol/clientCapabilities": capabilities
          }
        }
      },
      { ...as(token), "mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": name }
    ).pipe(
      Effect.flatMap((reply) => Effect.promise(() => reply.json())),
      Effect.map((body) => (body as { result: { requestState?: string; content?: Array<{ text: string }> } }).result)
    )
  const ask = Effect.gen(function* () {
    const { url } = yield* serve({ authenticate: ({ token }) => token })
    const { requestState } = yield* send(url, "ann", "pay", { arguments: { to: "bob" } })
    const inputResponses = { approval: { action: "accept" } }
    return (token: string, to: string) =>
      Effect.map(
        send(url, token, "pay", { arguments: { to }, requestState, inputResponses }),
        (r) => r.content?.[0]?.text
      )
  })
  const refused = expect.stringContaining("no longer waiting")

  it("counts once, and only for its own caller and arguments", () =>
    Effect.gen(function* () {
      const accept = yield* ask
      const all = [accept("eve", "bob"), accept("ann", "eve"), accept("ann", "bob"), accept("ann", "bob")]
      expect(yield* Effect.all(all)).toEqual([refused, refused, "paid bob", refused])
    }).pipe(run))

  it("lapses after ten minutes", () =>
    Effect.gen(function* () {
      const accept = yield* ask
      yield* TestClock.adjust("10 minutes")
      expect(yield* accept("ann", "bob")).toEqual(refused)
    }).pipe(Effect.scoped, Effect.provide(TestClock.layer()), run))

  it("is left to an onInput that the server runs under", () =>
    Effect.gen(function* () {
      const { url } = yield* serve().pipe(Call.within({ onInput: () => "not today" }))
      const { content } = yield* send(url, "ann", "pay", { arguments: { to: "bob" } })
      expect(content?.[0]?.text).toContain("not today")
    }).pipe(run))
})
