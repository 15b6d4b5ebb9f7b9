import { Effect } from "effect"
import { Agent, Catalog, Supervision, type Tool, Toolbox } from "effect-troupe"
import { Mcp } from "effect-troupe/mcp"
import { TestModel } from "effect-troupe/testing"
import { describe, expect, it } from "vitest"
import { ways } from "./clients.ts"
import { idsOf, logInto, run, scripted, sound } from "./scripted.ts"

const nested = (depth: number): object => (depth === 0 ? {} : { type: "object", properties: { a: nested(depth - 1) } })

const mendable = [
  { name: "empty", inputSchema: {} },
  { name: "absent" },
  { name: "nulls", description: null, inputSchema: null, outputSchema: null, annotations: null },
  { name: "untyped", inputSchema: { properties: { a: { type: "string" } }, required: null } },
  { name: "php", inputSchema: { type: "object", properties: [] }, annotations: [] },
  { ...sound("odd"), description: 5, outputSchema: { $ref: "#/gone" }, annotations: { readOnlyHint: "yes" }, icons: 1 }
]
const unusable = [
  null,
  "a name",
  { description: "It has no name" },
  { ...sound(""), name: 7 },
  { name: "text", inputSchema: { type: "string" } },
  { name: "quoted", inputSchema: "{}" },
  { name: "deep", inputSchema: nested(200) },
  { ...sound("task"), execution: { taskSupport: "required" } },
  { name: "act", inputSchema: 5 }
]

describe.each(ways)("through %s", (_, open) => {
  it("a bad entry is mended, or skipped with a warning, and the other tools work", async () => {
    const server = scripted({ tools: [sound("act"), ...unusable, ...mendable], page: { nextCursor: null } })
    const warnings: Array<string> = []
    await Effect.gen(function* () {
      const module = yield* open(server.target)
      const toolbox = yield* Toolbox.make([module])
      expect(idsOf(module)).toEqual(["act", ...mendable.map(({ name }) => name)].map((name) => `peer_${name}`))
      for (const { id } of module.tools) expect(yield* toolbox.call(id)).toMatch(/^\d+$/)
      expect((yield* Effect.flip(toolbox.call("peer_untyped", { a: {} }))).reason._tag).toBe("SchemaMismatch")
    }).pipe(logInto(warnings), run)
    expect(warnings).toHaveLength(unusable.length)
    expect(warnings.join("\n")).toMatch(/"text" of the MCP server "peer".*not describe an object[^]*"task".*task/)
  })

  it.each(["given to the agent", "in a catalog"])("a module %s has a changed list in the next run", async (where) => {
    const server = scripted({ tools: [sound("act"), sound("old")] })
    const change = () => (
      server.set({ tools: [sound("act"), sound("new")] }),
      TestModel.call("peer_act", { notify: 1 })
    )
    const offered = await Effect.gen(function* () {
      const module = yield* open(server.target)
      const agent = Agent.make("lead", { description: "Leads", tools: [where === "in a catalog" ? "peer" : module] })
      yield* Effect.provide(Effect.andThen(Agent.run(agent, "One"), Agent.run(agent, "Two")), Catalog.layer([module]))
      return (yield* TestModel.requests).map(({ tools }) => tools.map(({ name }) => name).join())
    }).pipe(Effect.provide(TestModel.layer({ lead: [change, "Done"] })), run)
    expect(offered).toEqual(["peer_act,peer_old", "peer_act,peer_old", "peer_act,peer_new", "peer_act,peer_new"])
  })
})

describe("a list that changes", () => {
  const connect = Effect.gen(function* () {
    const server = scripted({ tools: [sound("act"), sound("old")] })
    const module = yield* Mcp.connect("peer", server.target)
    const toolbox = yield* Toolbox.make([module])
    const change = (script: object = { tools: [sound("act"), sound("new")] }) =>
      Effect.suspend(() => (server.set(script), toolbox.call("peer_act", { notify: true })))
    return { server, module, toolbox, change }
  })
  const lead = (...tools: Array<Tool.Tool | Tool.Module>) => Agent.make("lead", { description: "Leads", tools })
  const offered = Effect.map(TestModel.requests, (all) => all.map(({ tools }) => tools.map(({ name }) => name).join()))
  const answering = Effect.provide(TestModel.layer({ lead: "Done" }))

  it("reaches a new toolbox, and leaves an old one as it was", () =>
    Effect.gen(function* () {
      const { change, module, toolbox } = yield* connect
      yield* change()
      const fresh = yield* Toolbox.make([module])
      expect([toolbox, fresh].map(({ tools }) => tools[1]?.name)).toEqual(["peer_old", "peer_new"])
    }).pipe(run))

  it("is read from a child only after a notice, and only for an agent that uses it", () =>
    Effect.gen(function* () {
      const { change, module, server } = yield* connect
      yield* Agent.run(lead(module), "Hi")
      yield* change()
      yield* Effect.provide(Agent.run(lead(), "Hi"), Catalog.layer([module]))
      expect(server.count("tools/list")).toBe(1)
      yield* Effect.all([Agent.run(lead(module), "Hi"), Agent.run(lead(module), "Hi")], { concurrency: 2 })
      expect(server.count("tools/list")).toBe(2)
    }).pipe(answering, run))

  it("never widens a copy of the module that keeps only some tools", () =>
    Effect.gen(function* () {
      const { change, module } = yield* connect
      const narrow = { ...module, tools: module.tools.slice(0, 1) }
      yield* change()
      yield* Agent.run(lead(module), "Hi")
      yield* Agent.run(lead(narrow), "Hi")
      expect(yield* offered).toEqual(["peer_act,peer_new", "peer_act"])
    }).pipe(answering, run))

  it("mends a team whose member names a tool that was missing", () =>
    Effect.gen(function* () {
      const { change, module } = yield* connect
      const member = Agent.make("member", { description: "Helps", tools: ["peer_new"] })
      const team = Agent.make("lead", { description: "Leads", tools: [member] })
      yield* Effect.gen(function* () {
        expect((yield* Effect.flip(Agent.run(team, "Hi")))._tag).toBe("CatalogError")
        yield* change()
        expect((yield* Agent.run(team, "Hi")).text).toBe("Done")
      }).pipe(Effect.provide(Catalog.layer([module])))
    }).pipe(answering, run))

  it("stays as it was, with a warning, while it cannot be read", () => {
    const warnings: Array<string> = []
    return Effect.gen(function* () {
      const { change, module, server } = yield* connect
      yield* change({ tools: "broken" })
      yield* Agent.run(lead(module), "Hi")
      server.set({})
      yield* Agent.run(lead(module), "Hi")
      expect(yield* offered).toEqual(["peer_act,peer_old", "peer_act"])
      expect(warnings).toEqual([expect.stringContaining("keeps its last tools")])
    }).pipe(answering, logInto(warnings), run)
  })

  it("stays the same for a suspended run, though a tool has gone", () =>
    Effect.gen(function* () {
      const { change, module } = yield* connect
      const agent = lead(module, { ...module.tools[0]!, id: "ask", needsApproval: true })
      const { reason } = yield* Effect.flip(Agent.run(agent, "Hi", { onInput: "suspend" }))
      if (reason._tag !== "Suspended") throw new Error(reason.message)
      yield* change()
      yield* Agent.resume(agent, reason.state, Object.fromEntries(reason.pending.map(({ id }) => [id, true])))
      expect(yield* offered).toEqual(["peer_act,peer_old,ask", "peer_act,peer_old,ask"])
    }).pipe(Effect.provide(TestModel.layer({ lead: [TestModel.call("ask"), "Done"] })), run))

  it("stays the same for an agent that its supervisor restarts", () =>
    Effect.gen(function* () {
      const { change, module } = yield* connect
      const member = Agent.make("member", { description: "Helps", tools: [module] })
      const team = Agent.make("lead", { description: "Leads", tools: [member], onFailure: Supervision.restart() })
      const model = TestModel.layer({
        lead: [TestModel.call("member_ask", { message: "Go" }), "Done"],
        member: [Effect.as(change(), new Error("It broke")), "Done"]
      })
      const lists = yield* Effect.provide(Effect.andThen(Agent.run(team, "Hi"), offered), model)
      expect(lists).toEqual(["member_ask", "peer_act,peer_old", "peer_act,peer_old", "member_ask"])
    }).pipe(run))
})
