import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { Effect, Exit, Latch, Layer, Scope } from "effect"
import { Agent, AgentClient, AgentServer, Call, Http, Message, Model, ModelError, Tool } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { Ui } from "effect-troupe/ui"
import { onTestFinished, vi } from "vitest"
import { tool } from "../agent/kit.ts"
import { scratchFile } from "../durable/kit.ts"

export const until = (check: () => unknown) => vi.waitFor(check, { timeout: 20_000, interval: 5 })

/** Drops the fields that are `undefined`, as storing or sending a message would. */
export const asJson = <A>(value: A): A => JSON.parse(JSON.stringify(value))

export const png = "iVBORw0KGgo="

const usage = { inputTokens: 1, outputTokens: 1 }

/** Every call has the same id, as with some local models. */
const callsTo = (names: ReadonlyArray<string>) =>
  names.flatMap((word) => {
    const [name = "", inner] = word.split(":")
    const input = inner === undefined ? {} : { message: `call ${inner.replaceAll("+", " ").replaceAll(">", " then ")}` }
    return TestModel.call(name, input).toolCalls!.map((call) => ({ ...call, id: "same" }))
  })

/**
 * A team whose models do as the user's message says. "call a b" calls both tools, "call a then b" calls one after the
 * other, and "call billing_ask:refund+ship" has the sub-agent call both. Whatever must not reach a page says SECRET.
 */
const makeTeam = (far: ReadonlyArray<Agent.Agent>, done: Array<string>) => {
  const gate = Latch.makeUnsafe()
  const requests: Array<Model.Request> = []
  let attempts = 0
  const generate = Effect.fnUntraced(function* (request: Model.Request) {
    const { agentId, emit, messages } = request
    requests.push(request)
    const at = messages.findLastIndex(({ role }) => role === "user")
    const text = Message.toText(messages[at]!.parts)
    const steps = messages.slice(at).filter(({ role }) => role === "assistant").length
    const say = (...pieces: Array<string>) =>
      Effect.as(Effect.forEach(pieces, emit), { text: pieces.join(""), usage, providerData: "SECRET data" })

    if (text.startsWith("call ")) {
      const names = text.slice(5).split(" then ")[steps]?.split(" ")
      if (agentId === "billing") yield* emit("SECRET aside. ")
      if (names) return { toolCalls: callsTo(names), usage }
      return yield* say(agentId === "billing" ? "Billed." : "Done.")
    }
    if (text === "fail") return yield* Effect.andThen(emit("Well"), Effect.fail(new Error("SECRET key")))
    if (text === "slow") {
      yield* Effect.andThen(emit("One "), gate.await)
      return { ...(yield* say("two")), text: "One two" }
    }
    if (text === "flaky" && attempts++ === 0) {
      yield* emit({ _tag: "ReasoningDelta", text: "Wrong thought" })
      yield* Effect.andThen(emit("Wrong words"), gate.await)
      return yield* ModelError.of("Overloaded", { model: "obedient", detail: "SECRET", retryAfter: 1 })
    }
    if (text === "think") yield* emit({ _tag: "ReasoningDelta", text: "Hmm" })
    return yield* say("re: ", text)
  })
  const model = Model.make({ name: "obedient", generate })
  const noted = (name: string) => Effect.sync(() => (done.push(name), `${name} ok`))
  const tools = [
    tool("refund", noted("refund"), { needsApproval: true }),
    tool("ship", Effect.andThen(gate.await, noted("ship")), { needsApproval: true }),
    tool("cancel", noted("cancel"), { needsApproval: true }),
    tool("paint", Call.ask("Which colour?"), { needsApproval: true }),
    tool("colour", Call.ask("Which colour?")),
    tool("slowColour", Effect.tap(Call.ask("Which colour?"), gate.await)),
    tool("look", Effect.as(Call.progress("Looking", { percent: 50 }), { found: 1 })),
    tool("hold", gate.await),
    tool("broken", Effect.fail(new Error("SECRET path"))),
    tool("draw", Effect.succeed(Tool.content([{ type: "file", mediaType: "image/png", base64: png }]))),
    tool("submit", Effect.succeed("Submitted."), { final: true }),
    tool("rate", Effect.succeed({ stars: 5 }), { final: true })
  ]
  const agent = Agent.make("support", {
    model,
    instructions: "SECRET instructions",
    tools: [...tools, Agent.make("billing", { model, tools }), ...far],
    handoffs: [Agent.make("tech", { model })],
    checkInput: (parts) => (Message.toText(parts) === "rude" ? "Please be polite." : undefined)
  })
  return { agent, model, requests, open: () => gate.openUnsafe() }
}

export interface Setup extends Partial<Ui.Options> {
  readonly filename?: string
  /** Default: SQLite, on `filename`. */
  readonly durable?: (agents: Array<Agent.ModelAgent<never, unknown>>) => Layer.Layer<Durable.Durable, unknown>
  readonly agent?: Agent.ModelAgent<never, unknown>
  /** Adds the remote agent `far`, whose model calls `wire`, which needs approval. */
  readonly remote?: boolean
}

/** Serves the team on a socket until the test ends. A bearer token is the name of its user, but "nobody" is refused. */
export const serve = async ({ filename = scratchFile(), durable, remote, agent: given, ...options }: Setup = {}) => {
  const done: Array<string> = []
  const scope = Scope.makeUnsafe()
  const connect = Effect.gen(function* () {
    const wire = tool(
      "wire",
      Effect.sync(() => (done.push("wire"), "wired")),
      { needsApproval: true }
    )
    const far = Agent.make("far", { model: makeTeam([], done).model, tools: [wire] })
    const server = yield* AgentServer.make(far)
    yield* Effect.addFinalizer(() => server.shutdown({ timeout: 0 }))
    return yield* AgentClient.connect(server.address)
  })
  const team = makeTeam(remote ? [await Effect.runPromise(Scope.provide(connect, scope))] : [], done)
  const agent = given ?? team.agent
  const routes = Ui.routes(agent, {
    protocol: "ai-sdk",
    authenticate: ({ token }) => token !== "nobody" && token,
    ...options
  })
  const handler = Http.toHandler(
    Layer.provide(routes, durable?.([agent]) ?? Durable.layerSqlite({ filename, agents: [agent], drainTimeout: 0 }))
  )
  const server = createServer(handler.node)
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve))
  const close = async () => {
    server.close().closeAllConnections()
    await handler.shutdown()
    await Effect.runPromise(Scope.close(scope, Exit.void))
  }
  onTestFinished(close)

  const api = `http://127.0.0.1:${(server.address() as AddressInfo).port}/api/chat`
  const headers = { authorization: "Bearer ann" }
  /** All that the server has sent to a client that was given `fetch`. */
  const wire = { text: "", posts: 0 }
  const tapped: typeof fetch = async (url, init) => {
    if (init?.method === "POST") wire.posts++
    const response = await fetch(url, init)
    const tap = new TransformStream<Uint8Array, Uint8Array>({
      transform: (chunk, out) => ((wire.text += Buffer.from(chunk).toString()), out.enqueue(chunk))
    })
    return new Response(response.body?.pipeThrough(tap), response)
  }
  const get = (path: string, more = {}) => tapped(api + path, { headers: { ...headers, ...more } })
  const post = (path: string, body?: unknown, more = {}) =>
    tapped(api + path, {
      method: "POST",
      headers: { ...headers, ...more },
      ...(body !== undefined && { body: typeof body === "string" ? body : JSON.stringify(body) })
    })
  return { ...team, api, headers, fetch: tapped, get, post, wire, done, close, filename, handler }
}

export type Served = Awaited<ReturnType<typeof serve>>

/** Loads the history as a browser's tab does. */
export const inTab = (served: Served): Served => ({
  ...served,
  get: (path) => served.get(path, { "sec-fetch-site": "same-origin" })
})
