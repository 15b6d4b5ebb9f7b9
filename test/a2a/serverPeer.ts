import { randomUUID } from "node:crypto"
import { Clock, Deferred, Effect, Exit, Layer, Scope } from "effect"
import { TestClock } from "effect/testing"
import { Agent, Tool } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { onTestFinished } from "vitest"
import * as AgentServer from "../../src/a2a/AgentServer.ts"
import { extensionUri, type UpdateParams } from "../../src/a2a/extension.ts"
import type * as Wire from "../../src/a2a/protocol.ts"
import { scratchFile } from "../durable/kit.ts"

export interface Reply {
  readonly result: Wire.StreamEvent & Wire.Task & { tasks: Array<Wire.Task>; nextPageToken: string; totalSize: number }
  readonly error: { code: number; message: string; data: Array<{ reason: string }> }
}

export const message = (content: string | object, extra: Partial<Wire.Message> = {}) => ({
  messageId: randomUUID(),
  role: "ROLE_USER",
  parts: [typeof content === "string" ? { text: content } : { data: content }],
  ...extra
})

export const extended = (params: object) => ({ metadata: { [extensionUri]: params } })

export const paramsOf = (holder: { metadata?: Wire.Task["metadata"] } | null | undefined) =>
  (holder?.metadata?.[extensionUri] ?? {}) as UpdateParams

export const textOf = (task: Wire.Task | null | undefined) =>
  task?.artifacts?.[0]?.parts[0]?.text ?? task?.status.message?.parts[0]?.text

export const dataOf = (task: Wire.Task | null | undefined) => task?.artifacts?.[0]?.parts[0]?.data

export const eventsOf = async (response: Response) =>
  (await response.text())
    .split("\n\n")
    .filter((frame) => frame.startsWith("data: "))
    .map((frame) => (JSON.parse(frame.slice("data: ".length)) as Reply).result)

export const json = { "content-type": "application/json" }

/** Speaks raw JSON-RPC to `url`. */
export const peer = (url: string, headers: Record<string, string> = {}) => {
  const post = (method: string, params: unknown, init: RequestInit = {}) =>
    fetch(url, {
      method: "POST",
      body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }),
      ...init,
      headers: { ...json, ...headers, ...Object.fromEntries(new Headers(init.headers)) }
    })
  const rpc = async (method: string, params: unknown, init?: RequestInit) =>
    (await (await post(method, params, init)).json()) as Reply
  return {
    url,
    post,
    rpc,
    send: async (sent: object, init?: RequestInit) => (await rpc("SendMessage", { message: sent }, init)).result.task!,
    begin: async (sent: object) =>
      (await rpc("SendMessage", { message: sent, configuration: { returnImmediately: true } })).result.task!,
    stream: async (sent: object) => eventsOf(await post("SendStreamingMessage", { message: sent })),
    get: async (id: string) => (await rpc("GetTask", { id })).result
  }
}

/** Serves an agent until the test ends. */
export const serve = async (
  skills: ReadonlyArray<Tool.Tool> | Agent.Agent,
  options?: AgentServer.Options,
  around: <A, E>(effect: Effect.Effect<A, E>) => Effect.Effect<A, E> = (effect) => effect
) => {
  const agent = "card" in skills ? skills : Agent.fromTools("worker", { tools: skills })
  const scope = Scope.makeUnsafe()
  const server = await Effect.runPromise(around(Scope.provide(AgentServer.make(agent, options), scope)))
  onTestFinished(() =>
    Effect.runPromise(Effect.andThen(server.shutdown({ timeout: 0 }), Scope.close(scope, Exit.void)))
  )
  return { server, ...peer(server.address.replace("a2a", "http")) }
}

/** `serve` with `durable: true`, on a SQLite file of its own. */
export const serveDurable: typeof serve = (skills, options, around = (effect) => effect) => {
  const layer = Durable.layerSqlite({ filename: scratchFile(), agents: [], drainTimeout: 0 })
  const scope = Scope.makeUnsafe()
  onTestFinished(() => Effect.runPromise(Scope.close(scope, Exit.void)))
  // The layer that `durable` requires is provided below.
  return serve(skills, { ...options, durable: true as never }, (effect) =>
    around(Effect.flatMap(Effect.orDie(Layer.buildWithScope(layer, scope)), (it) => Effect.provideContext(effect, it)))
  )
}

/** Each kind of task record, with the `serve` that uses it. */
export const records = [
  { kept: "in memory", serve, isDurable: false },
  { kept: "in a database", serve: serveDurable, isDurable: true }
]

export const skill = (work: Effect.Effect<unknown, unknown>) => [
  Tool.make("work", { description: "Works", execute: () => work })
]

/** A skill that works until it is released. */
export const gated = () => {
  const gate = Deferred.makeUnsafe<string>()
  const seen = { started: 0, interrupted: 0 }
  const work = Effect.suspend(() => (seen.started++, Deferred.await(gate))).pipe(
    Effect.onInterrupt(() => Effect.sync(() => seen.interrupted++))
  )
  return { seen, tools: skill(work), release: () => Deferred.doneUnsafe(gate, Effect.succeed("done")) }
}

export const serveOnTestClock = async (tools: ReadonlyArray<Tool.Tool>, options?: AgentServer.Options) => {
  const clock = await Effect.runPromise(Scope.provide(TestClock.make({ warningDelay: "1 hour" }), Scope.makeUnsafe()))
  const served = await serve(tools, options, (effect) => Effect.provideService(effect, Clock.Clock, clock))
  return { ...served, pass: (millis: number) => Effect.runPromise(clock.adjust(millis)) }
}
