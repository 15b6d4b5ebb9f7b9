import { once } from "node:events"
import { get, type IncomingMessage, request } from "node:http"
import { gzipSync } from "node:zlib"
import { SendMessageRequest, TaskState } from "@a2a-js/sdk"
import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from "@a2a-js/sdk/client"
import { Effect, Layer, Schema, Stream } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { Agent, AgentClient, AgentServer, Tool } from "effect-troupe"
import express from "express"
import { Hono } from "hono"
import { describe, expect, it, vi } from "vitest"
import { message } from "../a2a/serverPeer.ts"
import { capturedLog, handlerOf, hosts, inFastify, listen, outcomeOf, post } from "./hosts.ts"

const greet = Tool.make("greet", {
  description: "Greets",
  inputSchema: Schema.String,
  execute: (name) => Effect.succeed(`Hello, ${name}`)
})
const desk = Agent.fromTools("desk", { tools: [greet] })
const cardPath = "/.well-known/agent-card.json"
const rpc = (text: string) =>
  JSON.stringify({ jsonrpc: "2.0", id: 1, method: "SendMessage", params: { message: message(text) } })
const urlOnCard = async (response: Response) =>
  ((await response.json()) as { supportedInterfaces: Array<{ url: string }> }).supportedInterfaces[0]?.url

const echo = HttpRouter.add("POST", "/echo/:id", (request) =>
  Effect.map(Effect.all([HttpRouter.params, request.text]), ([{ id }, text]) =>
    HttpServerResponse.text(`${id} ${text}`)
  )
)
const events = (stream: Stream.Stream<string>) =>
  HttpServerResponse.stream(Stream.encodeText(stream), { contentType: "text/event-stream" })
const patiently = (check: () => void) => vi.waitFor(check, { timeout: 10_000 })

describe.each(Object.entries(hosts))("in %s", (_, host) => {
  it("the card gives the URL that the caller used, and the official client and ours call through it", async () => {
    const url = `${await host(handlerOf(AgentServer.routes(desk, { path: "/desk" })))}/desk`
    expect(await urlOnCard(await fetch(url + cardPath))).toBe(url)

    for (const transport of [new JsonRpcTransportFactory(), new RestTransportFactory()]) {
      const client = await new ClientFactory({ transports: [transport] }).createFromUrl(`${url}/`)
      const ask = () => SendMessageRequest.fromJSON({ message: message("Zoë") })
      expect(await client.sendMessage(ask())).toMatchObject({
        artifacts: [{ parts: [{ content: { value: "Hello, Zoë" } }] }]
      })
      const payloads = []
      for await (const { payload } of client.sendMessageStream(ask())) payloads.push(payload)
      expect(payloads.at(-1)).toMatchObject({ value: { status: { state: TaskState.TASK_STATE_COMPLETED } } })
    }
    const ours = Effect.flatMap(AgentClient.connect(url), (remote) => Agent.call(remote, "greet", "Ada"))
    expect(await Effect.runPromise(Effect.scoped(ours))).toBe("Hello, Ada")
  })

  it("a route gets its path parameters and body, and nothing is logged", async () => {
    const log = capturedLog()
    const url = await host(handlerOf(Layer.provideMerge(echo, log.layer)))
    const id = "x".repeat(300)
    expect(await outcomeOf(fetch(`${url}/echo/${id}%20é?q=1`, post('{"a":"é"}')))).toEqual([200, `${id} é {"a":"é"}`])
    expect(await outcomeOf(fetch(`${url}/echo/1`, post("")))).toEqual([200, "1 "])
    expect((await fetch(`${url}/missing`)).status).toBe(404)
    expect(log.lines).toEqual([])
  })

  it("a body past the limit gets 413 and the limit, whether padded or sent in chunks", async () => {
    const url = await host(handlerOf(AgentServer.routes(desk, { limits: { bodyBytes: 1000 } })))
    const large = rpc("x".repeat(2_000_000))
    for (const body of [large, rpc("Ada") + " ".repeat(2000), new Blob([large]).stream()]) {
      expect(await outcomeOf(fetch(url, post(body)))).toEqual([413, expect.stringContaining("limit of 1000 bytes")])
    }
    expect(await outcomeOf(fetch(url, post(rpc("Ada"))))).toEqual([200, expect.stringContaining("Hello, Ada")])
  })

  it("an event arrives at once, and a disconnect runs the stream's finalizers and then the route's", async () => {
    const ended: Array<string> = []
    const end = (name: string) => Effect.sync(() => ended.push(name))
    const stream = Stream.make("data: 1\n\n").pipe(Stream.concat(Stream.never), Stream.ensuring(end("stream")))
    const route = Effect.as(
      Effect.addFinalizer(() => end("route")),
      events(stream)
    )
    const url = await host(handlerOf(HttpRouter.add("GET", "/events", route)))
    const reader = (await fetch(`${url}/events`)).body!.pipeThrough(new TextDecoderStream()).getReader()
    expect([(await reader.read()).value, ended]).toEqual(["data: 1\n\n", []])
    await reader.cancel()
    await patiently(() => expect(ended).toEqual(["stream", "route"]))
  })

  it("a disconnect interrupts a route that has not answered", async () => {
    const caller = new AbortController()
    const interrupted = vi.fn<() => void>()
    const route = Effect.sync(() => caller.abort()).pipe(
      Effect.andThen(Effect.never),
      Effect.onInterrupt(() => Effect.sync(interrupted))
    )
    const url = await host(handlerOf(HttpRouter.add("POST", "/slow", route)))
    await expect(fetch(`${url}/slow`, { ...post("{}"), signal: caller.signal })).rejects.toThrow("aborted")
    await patiently(() => expect(interrupted).toHaveBeenCalledOnce())
  })

  it("a defect is logged and its text is not sent, before a reply or in the middle of one", async () => {
    const log = capturedLog()
    const defect = Effect.die(new Error("the secret"))
    const routes = Layer.mergeAll(
      HttpRouter.add("GET", "/early", defect),
      HttpRouter.add("GET", "/late", events(Stream.concat(Stream.make("data: 1\n\n"), Stream.fromEffect(defect))))
    )
    const url = await host(handlerOf(Layer.provideMerge(routes, log.layer)))
    expect(await outcomeOf(fetch(`${url}/early?token=1`))).toEqual([500, ""])
    expect(String(await outcomeOf(fetch(`${url}/late`)).catch(() => "broke off"))).not.toContain("secret")
    expect(log.lines).toEqual([
      expect.stringMatching(/^GET \/early failed .*the secret/),
      expect.stringMatching(/^GET \/late failed .*the secret/)
    ])
  })
})

describe("node", () => {
  it("sends a stream's headers before its first event", async () => {
    const url = await listen(handlerOf(HttpRouter.add("GET", "/", events(Stream.never))).node)
    const response = await fetch(url)
    expect(response.headers.get("content-type")).toBe("text/event-stream")
    await response.body?.cancel()
  })

  it("makes no more of a stream than a stalled client's socket holds, and drops that client at a shutdown", async () => {
    let made = 0
    const chunk = "x".repeat(2 ** 16)
    const endless = Stream.fromEffectRepeat(Effect.sync(() => (made++, chunk)))
    const { node, shutdown } = handlerOf(HttpRouter.add("GET", "/", events(endless)))
    const closed = vi.fn<() => void>()
    const url = await listen((request, response) => node(request, response.on("close", closed)))
    const [response] = (await once(get(url), "response")) as [IncomingMessage]
    response.on("error", () => {})
    await shutdown()
    expect(made).toBeLessThan(500)
    await patiently(() => expect(closed).toHaveBeenCalled())
  })

  it("gives authenticate the remote address", async () => {
    const authenticate = vi.fn<AgentServer.Authenticate>(() => "ann")
    await fetch(await listen(handlerOf(AgentServer.routes(desk, { authenticate })).node), post(rpc("Ada")))
    expect(authenticate.mock.calls).toMatchObject([[{ remoteAddress: "127.0.0.1" }]])
  })

  it("leaves other paths to the next middleware with their bodies unread, also after a shutdown", async () => {
    const { node, shutdown } = handlerOf(echo)
    const url = await listen(
      express().use(node, express.json(), (request, response) => void response.json(request.body))
    )
    expect(await outcomeOf(fetch(`${url}/other`, post("[1]")))).toEqual([200, "[1]"])
    await shutdown()
    expect(await outcomeOf(fetch(`${url}/other`, post("[2]")))).toEqual([200, "[2]"])
    expect((await fetch(`${url}/echo/1`, post("[3]"))).status).toBe(503)
  })

  it("leaves Fastify its own routes", async () => {
    const { node } = handlerOf(echo)
    const url = await inFastify((app) =>
      app
        .addHook("onRequest", (request, reply, done) => node(request.raw, reply.raw, done))
        .post("/other", (request) => request.body)
    )
    expect(await outcomeOf(fetch(`${url}/other`, post("[1]")))).toEqual([200, "[1]"])
  })

  it("says so when a parser has taken the body and left no copy", async () => {
    const { node } = handlerOf(echo)
    const url = await inFastify((app) => app.all("/*", (request, reply) => node(request.raw, reply.hijack().raw)))
    expect(await outcomeOf(fetch(`${url}/echo/1`, post("{}")))).toEqual([
      500,
      expect.stringMatching(/body was read before.*onRequest hook/)
    ])
  })

  it("takes a body that a parser has inflated or read as a form, and refuses one that nests too deeply", async () => {
    const url = `${await listen(express().use(express.json(), express.urlencoded(), handlerOf(echo).node))}/echo/1`
    const form = { "content-type": "application/x-www-form-urlencoded" }
    expect(await outcomeOf(fetch(url, post(gzipSync("[1]"), { "content-encoding": "gzip" })))).toEqual([200, "1 [1]"])
    expect(await outcomeOf(fetch(url, post("a=1&a=2&b=%26", form)))).toEqual([200, "1 a=1&a=2&b=%26"])
    expect(await outcomeOf(fetch(url, post("[".repeat(40_000) + "]".repeat(40_000))))).toEqual([
      400,
      expect.stringContaining("nests too deeply")
    ])
  })

  it("keeps every cookie, the framework's too", async () => {
    const reply = HttpServerResponse.empty().pipe(
      HttpServerResponse.setCookieUnsafe("b", "2"),
      HttpServerResponse.setCookieUnsafe("c", "3")
    )
    const { node } = handlerOf(HttpRouter.add("GET", "/", reply))
    const url = await listen((request, response) => node(request, response.setHeader("set-cookie", "a=1")))
    expect((await fetch(url)).headers.getSetCookie()).toEqual(["a=1", "b=2", "c=3"])
  })

  it.each([
    [{ method: "TRACE" }, 400],
    [{ method: "OPTIONS", path: "*" }, 400],
    [{ path: cardPath, headers: { host: "not a host" } }, 403],
    [{ method: "HEAD", path: cardPath }, 200]
  ])("answers %j with %i", async (options, status) => {
    const url = await listen(handlerOf(AgentServer.routes(desk)).node)
    const [response] = (await once(request(url, options).end(), "response")) as [IncomingMessage]
    expect(response.statusCode).toBe(status)
  })
})

describe("fetch", () => {
  it("takes the host and scheme from the URL when there is no Host header", async () => {
    const { fetch } = handlerOf(AgentServer.routes(desk, { path: "/a", allowedHosts: ["agents.example"] }))
    const url = "https://agents.example:8443/a"
    expect(await urlOnCard(await fetch(new Request(url + cardPath)))).toBe(url)
    expect((await fetch(new Request(`https://other.example/a${cardPath}`))).status).toBe(403)
  })

  it("ignores what else a framework passes", async () => {
    const route: (request: Request, context: object) => Promise<Response> = handlerOf(echo).fetch
    const request = new Request("http://app/echo/1", post("{}"))
    expect(await outcomeOf(route(request, { params: Promise.resolve({}) }))).toEqual([200, "1 {}"])
  })

  it("serves under a prefix in Hono", async () => {
    const { fetch } = handlerOf(AgentServer.routes(desk, { path: "/agents" }))
    const app = new Hono().all("/agents/*", (context) => fetch(context.req.raw))
    expect(await urlOnCard(await app.request(`http://app/agents${cardPath}`))).toBe("http://app/agents")
    expect(await (await app.request("http://app/agents", post(rpc("Ada")))).text()).toContain("Hello, Ada")
  })

  it("says so when the body has been read", async () => {
    const request = new Request("http://app/echo/1", post("{}"))
    await request.json()
    expect(await outcomeOf(handlerOf(echo).fetch(request))).toEqual([500, expect.stringContaining("body was read")])
  })
})
