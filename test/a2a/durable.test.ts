import { createClient } from "@libsql/client"
import { Effect, Layer, type Scope } from "effect"
import { Agent, AgentServer, type ConnectError } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { expect, expectTypeOf, it } from "vitest"
import { scratchFile } from "../durable/kit.ts"
import { durableSuite } from "./durableSuite.ts"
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
