import { once } from "node:events"
import { type IncomingMessage, request, type RequestOptions } from "node:http"
import { get, request as secureRequest } from "node:https"
import { connect } from "node:net"
import { json as readJson, text } from "node:stream/consumers"
import { Effect, Logger } from "effect"
import { AgentCard, AgentServer, Call, createAgentServer, defineSkill } from "effect-troupe"
import { describe, expect, it, onTestFinished } from "vitest"
import { admitTeam } from "../../src/a2a/server/caller.ts"
import { ca, cert, key } from "./certificate.ts"
import { dataOf, extended, gated, json, message, peer, records, serve, skill, textOf } from "./serverPeer.ts"

const bearer = (name: string) => ({ authorization: `Bearer ${name}` })
const known = (token: string | undefined) => (token === "ann" || token === "bo" ? token : undefined)
const cardAt = async (url: string): Promise<unknown> => (await fetch(`${url}/.well-known/agent-card.json`)).json()

/** Unlike `fetch`, it sends any Host header. */
const statusOf = async (url: string, options: RequestOptions, body?: string) => {
  const response = await new Promise<IncomingMessage>((resolve) => request(url, options, resolve).end(body))
  return response.resume().statusCode
}

describe.each(records)("authenticate, with tasks $kept", ({ serve }) => {
  const forms: Record<string, AgentServer.Options["authenticate"]> = {
    value: ({ token }) => known(token),
    promise: ({ headers }) => Promise.resolve(known(headers.authorization?.slice(7))),
    Effect: ({ token }) => Effect.succeed(known(token))
  }

  it.each(Object.entries(forms))(
    "names the principal with a %s, and refuses others on every route",
    async (_, authenticate) => {
      const { post, url } = await serve(skill(AgentServer.principal), { authenticate })
      expect(textOf(await peer(url, bearer("ann")).send(message({})))).toBe("ann")
      const refused = await post("ListTasks", {}, { headers: bearer("eve") })
      expect([refused.status, refused.headers.get("www-authenticate")]).toEqual([401, "Bearer"])
      const paths = ["/tasks", "/v1/tasks/a", "/readyz"]
      expect(await Promise.all(paths.map((path) => statusOf(url + path, {})))).toEqual([401, 401, 200])
      expect(await cardAt(url)).toMatchObject({
        securitySchemes: { bearer: { httpAuthSecurityScheme: { scheme: "Bearer" }, type: "http" } },
        securityRequirements: [{ schemes: { bearer: {} } }]
      })
    }
  )

  it("refuses when it throws, and keeps the token out of the log and the reply", async () => {
    const lines: Array<string> = []
    const logger = Logger.layer([Logger.map(Logger.formatLogFmt, (line) => void lines.push(line))])
    const authenticate = ({ token }: { token: string | undefined }) => Promise.reject(new Error(`expired: ${token}`))
    const { post } = await serve(skill(Effect.void), { authenticate }, (effect) => Effect.provide(effect, logger))
    const response = await post("ListTasks", {}, { headers: bearer("hunter2") })
    expect([response.status, (await response.text()).includes("expired")]).toEqual([401, false])
    expect(lines).toEqual([expect.stringContaining("expired: …")])
  })

  it("takes an API key, which never becomes metadata", async () => {
    const look = skill(Effect.map(Call.current, (call) => call?.metadata))
    const securityScheme = { type: "apiKey", header: "X-Pass" } as const
    const { url } = await serve(look, { authenticate: ({ token }) => known(token), securityScheme })
    const sent = message({}, extended({ metadata: { "X-PASS": "ann", a: "1" } }))
    expect(dataOf(await peer(url, { "x-pass": "ann" }).send(sent))).toEqual({ a: "1" })
    expect(await cardAt(url)).toHaveProperty("securitySchemes.apiKey.apiKeySecurityScheme.name", "X-Pass")
    await expect(serve(look, { securityScheme })).rejects.toThrow("needs an authenticate function")
  })

  it("keeps each principal's tasks, messages and contexts from the others", async () => {
    const { url } = await serve(skill(Call.ask("who?")), { authenticate: ({ token }) => known(token) })
    const [ann, bo] = [peer(url, bearer("ann")), peer(url, bearer("bo"))]
    const sent = message({})
    const { contextId, id } = await ann.send(sent)

    for (const method of ["GetTask", "CancelTask", "SubscribeToTask"]) {
      expect((await bo.rpc(method, { id })).error.code).toBe(-32001)
    }
    expect((await bo.rpc("SendMessage", { message: message("me", { taskId: id }) })).error.code).toBe(-32001)
    expect((await bo.rpc("SendMessage", { message: message({}, { contextId }) })).error.code).toBe(-32602)
    const own = await bo.send(sent)
    expect(own.id).not.toBe(id)
    expect((await bo.rpc("ListTasks", {})).result.tasks.map((task) => task.id)).toEqual([own.id])
    expect((await ann.send(message({}, { contextId }))).contextId).toBe(contextId)
    expect(textOf(await ann.send(message("Ann", { taskId: id })))).toBe("Ann")
  })
})

describe("a principal", () => {
  it("makes a caller's team trusted from any machine", async () => {
    const team = [AgentCard.make({ agentId: "a", endpoint: { address: "a2a://127.0.0.1:1" } })]
    const caller = { headers: { "x-forwarded-for": "elsewhere" }, remoteAddress: "127.0.0.1", principal: "ann" }
    expect(await Effect.runPromise(admitTeam(team, caller, undefined))).toMatchObject([{ agentId: "a" }])
  })
})

describe("createAgentServer", () => {
  const config = { agentId: "a", name: "A", skills: [defineSkill("who", (_, ctx) => ctx.principal)] }

  it("serves a2as:// with tls, and tells the handler its principal", async () => {
    const tls = { ca, cert, key }
    const server = createAgentServer({ ...config, address: "a2as://localhost:0", tls, authenticate: () => "ann" })
    const port = await server.start()
    onTestFinished(() => server.shutdown())
    const url = `https://localhost:${port}/`
    const card = await new Promise<IncomingMessage>((resolve) => get(`${url}.well-known/agent.json`, { ca }, resolve))
    expect(await readJson(card)).toHaveProperty("supportedInterfaces.0.url", url)
    const reply = await new Promise<IncomingMessage>((resolve) =>
      secureRequest(`${url}message:send`, { ca, method: "POST", headers: json }, resolve).end(
        JSON.stringify({ message: message("hi") })
      )
    )
    expect(await readJson(reply)).toHaveProperty("task.artifacts.0.parts.0.text", "ann")

    const handshaking = connect(port, "127.0.0.1").on("error", () => {})
    await once(handshaking, "connect")
    await Promise.all([server.shutdown(), new Promise((resolve) => handshaking.resume().on("close", resolve))])
  })

  it("says when the address and tls disagree, or the key is not one", async () => {
    const start = (address: string, tls?: AgentServer.Options["tls"]) =>
      createAgentServer({ ...config, address, tls }).start()
    await expect(start("a2as://localhost:0")).rejects.toThrow("needs tls")
    await expect(start("a2a://localhost:0", { cert, key })).rejects.toThrow("must start with a2as://")
    await expect(start("a2as://localhost:0", { cert, key: "no" })).rejects.toMatchObject({
      reason: { _tag: "CannotListen" }
    })
  })
})

describe("a web page", () => {
  const call = (url: string, headers: Record<string, string>) =>
    statusOf(`${url}/message:send`, { method: "POST", headers }, JSON.stringify({ message: message({}) }))

  it("cannot call by a form, by a script or through a name of its own", async () => {
    const { release, seen, tools } = gated()
    release()
    const { url } = await serve(tools)
    expect(await call(url, { "content-type": "text/plain" })).toBe(415)
    expect(await call(url, {})).toBe(415)
    for (const origin of ["https://page.test", "null", "http://localhost:3000"]) {
      expect(await call(url, { ...json, origin })).toBe(403)
    }
    expect(await call(url, { ...json, host: "page.test" })).toBe(403)
    expect(await statusOf(`${url}/tasks`, { headers: { host: "localhost.page.test" } })).toBe(403)
    expect(seen.started).toBe(0)
    expect(await call(url, { ...json, host: "localhost:1" })).toBe(200)
  })

  it("can where allowedHosts or publicUrl name it", async () => {
    const { url } = await serve(skill(Effect.void), { allowedHosts: ["App.test"], publicUrl: "https://proxy.test/a" })
    expect(await call(url, { ...json, host: "app.test:80", origin: "https://app.test" })).toBe(200)
    expect(await call(url, { ...json, host: "proxy.test" })).toBe(200)
    expect(await call(url, { ...json, host: "page.test" })).toBe(403)
    const open = await serve(skill(Effect.void), { allowedHosts: ["*"] })
    expect(await call(open.url, { ...json, host: "page.test" })).toBe(200)
    expect(await call(open.url, { ...json, origin: "https://page.test" })).toBe(403)
  })
})

describe("a slow peer", () => {
  const head = "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"

  it.each([
    ["nothing", ""],
    ["half its headers", head],
    ["half its body", `${head}Content-Length: 9\r\n\r\n{`]
  ])("that sends %s loses its socket", async (_, sent) => {
    const { server } = await serve(skill(Effect.void), { limits: { requestTimeout: 50 } })
    const socket = connect(server.port, "127.0.0.1")
    socket.write(sent)
    expect(await text(socket)).toMatch(/^HTTP\/1.1 408/)
  })

  it("that never starts its TLS handshake loses its socket", async () => {
    const { server } = await serve(skill(Effect.void), { tls: { cert, key }, limits: { requestTimeout: 50 } })
    expect(server.address).toMatch(/^a2as:/)
    expect(await text(connect(server.port, "127.0.0.1"))).toBe("")
  })
})
