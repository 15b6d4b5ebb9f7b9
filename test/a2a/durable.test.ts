import { createClient } from "@libsql/client"
import { Effect, Layer, type Scope } from "effect"
import { Agent, AgentServer, Call, type ConnectError } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { Statement } from "effect/sql"
import { build } from "esbuild"
import { expect, expectTypeOf, it, onTestFinished, vi } from "vitest"
import { root } from "../bundle.ts"
import { scratchFile } from "../durable/kit.ts"
import { durableSuite } from "./durableSuite.ts"
import { receiver } from "./receiver.ts"
import { message, paramsOf, peer, serveDurable, skill } from "./serverPeer.ts"

durableSuite(async () => {
  const filename = scratchFile()
  const dump = async () => {
    const client = createClient({ url: `file:${filename}` })
    const { rows } = await client.execute("select name from sqlite_master where type = 'table' and name like 'troupe%'")
    const tables = await client.batch(
      rows.map(({ name }) => `select * from ${name as string}`),
      "read"
    )
    client.close()
    return JSON.stringify(tables.map((table) => table.rows))
  }
  return { isShared: false, dump, layer: async (agents) => Durable.layerSqlite({ filename, agents, drainTimeout: 0 }) }
})

const agent = Agent.fromTools("worker", { tools: skill(Effect.void) })

it("requires a durable layer only with durable: true", async () => {
  type Made<R> = Effect.Effect<AgentServer.AgentServer, ConnectError, R | Scope.Scope>
  const stored: AgentServer.Options = { port: 0 }
  expectTypeOf(AgentServer.make(agent, stored)).toEqualTypeOf<Made<never>>()
  expectTypeOf(AgentServer.make(agent, { durable: false })).toEqualTypeOf<Made<never>>()
  const durable = AgentServer.make(agent, { durable: true })
  expectTypeOf(durable).toEqualTypeOf<Made<Durable.Durable>>()
  await expect(Effect.runPromise(Effect.scoped(durable as Made<never>))).rejects.toThrow("needs a durable layer")
})

it("tells a caller nothing of why a run's services could not be built, and an operator all of it", async () => {
  const provide = () => Promise.reject<Layer.Layer<never>>(new Error("postgres://secret"))
  const layer = Durable.layerSqlite({ filename: scratchFile(), agents: [agent], provide })
  const program = Effect.gen(function* () {
    const { address } = yield* AgentServer.make(agent, { durable: true })
    const extension = { "a2a-extensions": "urn:effect-troupe:call:v1" }
    const events = yield* Effect.promise(() => peer(address.replace("a2a", "http"), extension).stream(message({})))
    const id = events[0]!.task!.id
    return { events, status: yield* Durable.status(id), retry: yield* Effect.flip(Durable.retry(id)) }
  })
  const { events, retry, status } = await Effect.runPromise(Effect.provide(Effect.scoped(program), layer))
  expect(paramsOf(events.at(-1)?.statusUpdate).error).toMatchObject({
    detail: expect.stringContaining("internal error")
  })
  expect(JSON.stringify(events)).not.toContain("secret")
  expect(status.error?.message).toContain("postgres://secret")
  expect(retry.message).toContain("A2A task")
})

it("refuses a contextId that cannot be stored, and finds nothing by such an id", async () => {
  const { rpc } = await serveDurable(agent)
  for (const id of ["a\0b", "x".repeat(256)]) {
    expect((await rpc("SendMessage", { message: message({}, { contextId: id }) })).error.message).toContain("255")
    expect((await rpc("GetTask", { id })).error.code).toBe(-32001)
    expect((await rpc("ListTasks", { contextId: id })).result.totalSize).toBe(0)
  }
})

it("reads no whole table to serve, list or push a task", async () => {
  const filename = scratchFile()
  const statements = new Map<string, ReadonlyArray<unknown>>()
  const recorded = Layer.succeed(Statement.CurrentTransformer, (statement) =>
    Effect.sync(() => (statements.set(...statement.compile()), statement))
  )
  const use = async ({ address }: AgentServer.AgentServer) => {
    const { get, rpc, stream } = peer(address.replace("a2a", "http"))
    const hook = await receiver()
    const configuration = { taskPushNotificationConfig: { url: hook.url } }
    const send = async () =>
      (await rpc("SendMessage", { message: message({}, { contextId: "c" }), configuration })).result.task!.id
    const [taskId] = [await send(), await send()]
    await stream(message("Ann", { taskId }))
    await get(taskId)
    const { nextPageToken: pageToken } = (await rpc("ListTasks", { pageSize: 1 })).result
    const filters = [
      { pageToken },
      { contextId: "c" },
      { status: "TASK_STATE_COMPLETED" },
      { statusTimestampAfter: "2020-01-01" }
    ]
    for (const filter of filters) expect((await rpc("ListTasks", filter)).result.tasks).not.toEqual([])
    await vi.waitFor(() => expect(hook.states()).toContain("COMPLETED"), 5000)
  }
  const asking = Agent.fromTools("worker", { tools: skill(Call.ask("who?")) })
  const server = AgentServer.make(asking, { durable: true, push: { allow: (url) => url.hostname === "127.0.0.1" } })
  const layer = Layer.provideMerge(Durable.layerSqlite({ filename, agents: [asking] }), recorded)
  await Effect.runPromise(
    Effect.provide(Effect.scoped(Effect.flatMap(server, (it) => Effect.promise(() => use(it)))), layer)
  )

  const client = createClient({ url: `file:${filename}` })
  onTestFinished(() => client.close())
  const ours = [...statements].filter(([text]) => /troupe_(task|push|webhook)/.test(text) && !text.startsWith("create"))
  const slow: Array<string> = []
  for (const [text, args] of ours) {
    const { rows } = await client.execute({ sql: `explain query plan ${text}`, args: args as Array<string> })
    const isSlow = (step: string) =>
      /^SCAN (?!.*(CONSTANT ROW|VALUES))/.test(step) || step.includes("B-TREE FOR ORDER BY")
    if (rows.some(({ detail }) => isSlow(detail as string))) slow.push(text)
  }
  expect(slow).toEqual([])
  expect(ours.filter(([text]) => text.includes("order by updated_at"))).toHaveLength(5)
})

it("leaves all the code of durable runs out of the root", async () => {
  const options = { bundle: true, write: false, metafile: true, packages: "external", format: "esm" } as const
  const { metafile } = await build({ ...options, absWorkingDir: root, entryPoints: ["src/index.ts"], platform: "node" })
  const files = Object.keys(metafile.inputs)
  expect(files).toContain("src/a2a/server/handler.ts")
  expect(files.filter((file) => file.startsWith("src/durable/"))).toEqual([])
})
