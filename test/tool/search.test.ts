import { describe, expect, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { type AgentEvent, Call, Tool, Toolbox } from "effect-troupe"
import { faultsOf, module, namesOf, reasonOf, tool } from "./catalogs.ts"

const described = (id: string, description: string) => tool(id, { description })
const many = (count: number) => Array.from({ length: count }, (_, n) => described(`filler_${n}`, "Does a chore"))
const searching = (items: ReadonlyArray<Tool.Tool | Tool.Module>, context?: unknown) =>
  Toolbox.make(items, { toolSearch: true, context })
const find = ({ call }: Toolbox.Toolbox, query: string, limit?: number) =>
  Effect.map(call("find_tools", JSON.stringify({ query, limit })), (found): Array<string> =>
    JSON.parse(found).map(({ name }: { name: string }) => name)
  )

describe("tool search", () => {
  it.effect("starts past 128 active tools, unless toolSearch decides", () =>
    Effect.gen(function* () {
      const count = (tools: Array<Tool.Tool>, toolSearch?: boolean) =>
        Effect.map(Toolbox.make(tools, { toolSearch }), ({ tools }) => tools.length)
      expect(yield* count([...many(128), tool("off", { active: false })])).toBe(128)
      expect(namesOf(yield* Toolbox.make(many(129)))).toEqual(["find_tools", "call_tool"])
      expect([yield* count(many(129), false), yield* count(many(5), true)]).toEqual([129, 2])
    })
  )

  it.effect("lists the intents that hold, under their own descriptions", () =>
    Effect.gen(function* () {
      const tools = [
        tool("plain"),
        tool("always", { asIntent: true }),
        tool("fresh", { asIntent: { description: "Start here", when: (c) => c.fresh } }),
        tool("stale", { asIntent: (c) => !c.fresh }),
        tool("off", { asIntent: true, active: false }),
        tool("owner", { modelTools: [{}, { id: "view", asIntent: "Or here" }] })
      ]
      const toolbox = yield* searching(tools, { fresh: true })
      expect(namesOf(toolbox)).toEqual(["always", "fresh", "view", "find_tools", "call_tool"])
      expect(toolbox.tools.slice(0, 3).map((t) => t.description)).toEqual(["About always", "Start here", "Or here"])
      expect(yield* toolbox.call("view")).toBe("owner")
    })
  )

  it.effect("claims its two names only while it is on", () =>
    Effect.gen(function* () {
      const own = [tool("find_tools"), tool("call_tool")]
      expect(yield* faultsOf(searching(own))).toEqual(
        own.map(({ id }) => `${id}: tool search needs this name; choose another`)
      )
      expect(yield* (yield* Toolbox.make(own)).call("call_tool")).toBe("call_tool")
    })
  )
})

describe("find_tools", () => {
  it.effect("ranks a match in the id over one in the description, and that over one in the module", () =>
    Effect.gen(function* () {
      const toolbox = yield* searching([
        module("invoice", described("send_mail", "Posts a letter")),
        module("sales", described("make_bill", "Drafts an invoice"), described("void_invoice", "Cancels a bill")),
        module("chores", ...many(20))
      ])
      expect(yield* find(toolbox, "invoice")).toEqual(["void_invoice", "make_bill", "send_mail"])
    })
  )

  const library = [
    module("misc", ...many(200)),
    described("getHTTPStatus", "Probes a URL"),
    described("open_issue", "Files a ticket on GitHub"),
    described("resize", "Scales an image"),
    described("t1", "查询城市的天气预报"),
    described("t2", "查询订单的物流状态"),
    described("t3", "重启Nginx服务"),
    { id: "hr", description: "员工请假管理", tools: [described("t4", "提交申请")] }
  ]

  it.effect.each([
    ["status", "getHTTPStatus"],
    ["github", "open_issue"],
    ["scale my images", "resize"],
    ["resise", "resize"],
    ["filler_17", "filler_17"],
    ["明天北京天气怎么样", "t1"],
    ["查询物流", "t2"],
    ["nginx", "t3"],
    ["我想请假", "t4"]
  ] as const)("puts the right tool first for %j", ([query, name]) =>
    Effect.gen(function* () {
      expect((yield* find(yield* searching(library), query))[0]).toBe(name)
    })
  )

  it.effect("gives eight tools or its limit, and none for words that match nothing", () =>
    Effect.gen(function* () {
      const toolbox = yield* searching(many(60))
      expect(yield* find(toolbox, "chore")).toHaveLength(8)
      expect(yield* find(toolbox, "chore", 3)).toHaveLength(3)
      for (const query of ["zebra", "", "(*", "__proto__"]) expect(yield* find(toolbox, query)).toEqual([])
      expect(yield* reasonOf(toolbox.call("find_tools", { query: "chore", limit: 0 }))).toBe("SchemaMismatch")
    })
  )

  it.effect("leaves out tools that are inactive, or have become so, even when asked by name", () =>
    Effect.gen(function* () {
      const context = { open: true }
      const tools = [tool("door_a", { active: false }), tool("door_b", { active: (c) => c.open }), tool("door_c")]
      const toolbox = yield* searching(tools, context)
      expect((yield* find(toolbox, "door_a")).toSorted()).toEqual(["door_b", "door_c"])
      context.open = false
      expect(yield* find(toolbox, "door_b")).toEqual(["door_c"])
    })
  )
})

describe("call_tool", () => {
  const double = Tool.fromPromise("math.double", {
    description: "Doubles a number",
    inputSchema: Schema.Finite,
    needsApproval: (n) => n > 100,
    execute: (n) => n * 2
  })

  it.effect("takes the name and schema that find_tools gave, and is one call in the events", () =>
    Effect.gen(function* () {
      const { call } = yield* searching([double])
      const [found] = JSON.parse(yield* call("find_tools", { query: "double" }))
      expect(found).toMatchObject({ description: "Doubles a number", inputSchema: { required: ["input"] } })

      const events: Array<AgentEvent> = []
      const result = yield* call("call_tool", JSON.stringify({ name: found.name, arguments: { input: 21 } })).pipe(
        Call.within({ onEvent: (event) => events.push(event) })
      )
      expect(result).toBe("42")
      expect(events).toMatchObject([
        { _tag: "ToolStarted", name: found.name },
        { _tag: "ToolFinished", name: found.name }
      ])
    })
  )

  it.effect.each([
    [{ name: "math_double", arguments: { input: "many" } }, "SchemaMismatch"],
    [{ name: "math_double", arguments: { input: 101 } }, "Denied"],
    [{ name: "math_double", input: 1 }, "SchemaMismatch"],
    [{ name: "math_triple" }, "NotFound"],
    [{ name: "call_tool", arguments: { name: "math_double", arguments: { input: 1 } } }, "NotFound"],
    ['{"name":', "InvalidJson"]
  ] as const)("answers %j with an error that a model can read", ([raw, reason]) =>
    Effect.gen(function* () {
      expect(yield* reasonOf((yield* searching([double])).call("call_tool", raw))).toBe(reason)
    })
  )

  it.effect("does not exist while search is off", () =>
    Effect.gen(function* () {
      const { call } = yield* Toolbox.make([tool("a")])
      expect(yield* reasonOf(call("call_tool", { name: "a" }))).toBe("NotFound")
    })
  )
})
