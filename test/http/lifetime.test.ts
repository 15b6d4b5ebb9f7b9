import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Context, Effect, Latch, Layer, Stream } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { Agent, AgentServer, Http, Tool } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { build } from "esbuild"
import { expect, expectTypeOf, it, onTestFinished, vi } from "vitest"
import { message } from "../a2a/serverPeer.ts"
import { capturedLog, handlerOf, listen, outcomeOf, post } from "./hosts.ts"

const hello = HttpRouter.add("GET", "/", HttpServerResponse.text("hello"))
const root = () => new Request("http://app/")
const onRelease = (release: () => unknown) => Layer.effectDiscard(Effect.addFinalizer(() => Effect.sync(release)))

it("builds the layer with no request, and holds requests until it is built", async () => {
  const [started, ready] = [Latch.makeUnsafe(), Latch.makeUnsafe()]
  const { fetch } = handlerOf(Layer.provide(hello, Layer.effectDiscard(Effect.andThen(started.open, ready.await))))
  await Effect.runPromise(started.await)
  const early = fetch(root())
  ready.openUnsafe()
  expect(await outcomeOf(early)).toEqual([200, "hello"])
})

it("resumes a durable run after a restart, with no request", { timeout: 30_000 }, async () => {
  const folder = mkdtempSync(join(tmpdir(), "handler-"))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  const deploy = (work: Effect.Effect<void>) => {
    const tool = Tool.make("work", { description: "Works", idempotent: true, execute: () => work })
    const clerk = Agent.make("clerk", { tools: [tool] })
    const route = HttpRouter.add("POST", "/", Effect.as(Durable.start(clerk, "Go"), HttpServerResponse.empty()))
    const runner = Durable.layerSqlite({ filename: join(folder, "runs.db"), agents: [clerk], drainTimeout: 0 })
    const model = TestModel.layer({ clerk: [TestModel.call("work"), "Done"] })
    return handlerOf(Layer.provideMerge(route, Layer.provide(runner, model)))
  }
  const [started, resumed] = [Latch.makeUnsafe(), Latch.makeUnsafe()]
  const first = deploy(Effect.andThen(started.open, Effect.never))
  expect((await first.fetch(new Request("http://app/", post("")))).status).toBe(204)
  await Effect.runPromise(started.await)
  await first.shutdown()

  deploy(Effect.asVoid(resumed.open))
  await Effect.runPromise(resumed.await)
})

it("loads nothing of effect/http with the root", async () => {
  const options = { bundle: true, write: false, metafile: true, packages: "external", format: "esm" } as const
  const { inputs } = (await build({ ...options, entryPoints: ["src/index.ts"] })).metafile
  const loaded = new Set(["src/index.ts"])
  for (const file of loaded) {
    for (const { kind, path } of inputs[file]?.imports ?? []) if (kind === "import-statement") loaded.add(path)
  }
  expect(loaded).toContain("src/http/Http.ts")
  expect([...loaded].filter((path) => path.startsWith("effect/http"))).toEqual([])
})

it("logs once why the layer failed, releases what it had, and answers 500 without the cause", async () => {
  const log = vi.spyOn(console, "log").mockImplementation(() => {})
  onTestFinished(() => log.mockRestore())
  const released = vi.fn<() => void>()
  const broken = Layer.provide(Layer.effectDiscard(Effect.fail(new Error("the secret"))), onRelease(released))
  const handler = handlerOf(Layer.provide(hello, broken))
  const refusal = [500, "The server could not start; its log has the cause\n"]
  expect(await outcomeOf(handler.fetch(root()))).toEqual(refusal)
  expect(await outcomeOf(fetch(await listen(handler.node)))).toEqual(refusal)
  expect(log.mock.calls.map(String)).toEqual([expect.stringMatching(/could not build.*the secret/s)])
  expect(released).toHaveBeenCalledOnce()
})

it("stops a build that has not ended at a shutdown, and answers those who waited with 503", async () => {
  const released = vi.fn<() => void>()
  const started = Latch.makeUnsafe()
  const stuck = Layer.provide(Layer.effectDiscard(Effect.andThen(started.open, Effect.never)), onRelease(released))
  const { fetch, shutdown } = handlerOf(Layer.provide(hello, stuck))
  const waiting = fetch(root())
  await Effect.runPromise(started.await)
  await shutdown()
  expect([(await waiting).status, released.mock.calls.length]).toEqual([503, 1])
})

it("ends open requests and streams before it releases the layer, once, and then answers 503", async () => {
  const ended: Array<string> = []
  const end = Effect.sync(() => ended.push("request"))
  const waits = Latch.makeUnsafe()
  const stream = Stream.make("1").pipe(Stream.concat(Stream.never), Stream.ensuring(end), Stream.encodeText)
  const routes = Layer.mergeAll(
    HttpRouter.add("GET", "/", HttpServerResponse.stream(stream)),
    HttpRouter.add("GET", "/raw", () => Effect.succeed(HttpServerResponse.raw(Stream.toReadableStream(stream)))),
    HttpRouter.add("GET", "/slow", Effect.ensuring(Effect.andThen(waits.open, Effect.never), end))
  )
  const handler = handlerOf(
    Layer.provide(
      routes,
      onRelease(() => ended.push("layer"))
    )
  )
  const url = await listen(handler.node)
  const streams = [await fetch(url), await fetch(`${url}/raw`), await handler.fetch(root())]
  const slow = fetch(`${url}/slow`)
  await Effect.runPromise(waits.await)

  await Promise.all([handler.shutdown(), handler.shutdown()])
  expect(ended).toEqual(["request", "request", "request", "request", "layer"])
  expect(await Promise.all(streams.map((response) => response.text()))).toEqual(["1", "1", "1"])
  expect([await slow, await fetch(url), await handler.fetch(root())].map(({ status }) => status)).toEqual([
    503, 503, 503
  ])
})

it("lets a running task end at a shutdown, and its caller gets the result", async () => {
  const [started, finish] = [Latch.makeUnsafe(), Latch.makeUnsafe()]
  const execute = () => started.open.pipe(Effect.andThen(finish.await), Effect.as("finished"))
  const agent = Agent.fromTools("desk", { tools: [Tool.make("work", { description: "Works", execute })] })
  const { node, shutdown } = handlerOf(AgentServer.routes(agent))
  const url = await listen(node)
  const call = { jsonrpc: "2.0", id: 1, method: "SendStreamingMessage", params: { message: message({}) } }
  const response = await fetch(url, post(JSON.stringify(call)))
  await Effect.runPromise(started.await)

  const stopped = shutdown()
  expect((await fetch(`${url}/readyz`)).status).toBe(503)
  // Longer than the second that is given to requests once the drain is over.
  await Effect.runPromise(Effect.delay(finish.open, "1200 millis"))
  await stopped
  expect(await response.text()).toMatch(/finished.*TASK_STATE_COMPLETED/s)
})

it("answers 500 and logs it when a reply cannot be sent", async () => {
  const log = capturedLog()
  const route = HttpRouter.add("GET", "/", HttpServerResponse.text("hello", { headers: { name: "a\nb" } }))
  expect((await handlerOf(Layer.provideMerge(route, log.layer)).fetch(root())).status).toBe(500)
  expect(log.lines).toEqual([expect.stringContaining("GET / failed")])
})

it("gives routes the layer's services, and makes a missing one a type error", async () => {
  class Name extends Context.Service<Name, string>()("Name") {}
  const route = HttpRouter.add(
    "GET",
    "/",
    Name.useSync((name) => HttpServerResponse.text(name))
  )
  const { fetch } = handlerOf(Layer.provideMerge(route, Layer.succeed(Name, "Ada")))
  expect(await outcomeOf(fetch(root()))).toEqual([200, "Ada"])

  const agent = Agent.fromTools("desk", { tools: [Tool.make("name", { description: "Names", execute: () => Name })] })
  // @ts-expect-error a request needs Name
  expectTypeOf(() => Http.toHandler(route)).toBeFunction()
  // @ts-expect-error the layer needs Name
  expectTypeOf(() => Http.toHandler(AgentServer.routes(agent))).toBeFunction()
})
