import { Schema } from "effect"
import * as Support from "effect-troupe/support"
import { describe, expect, it } from "vitest"
import { z } from "zod"

const { defineAssociatedCatalog, defineCapabilityCatalog, defineModelTools, defineRegistrationCatalog } = Support

const inputSchema = Support.schemaAdapter({ type: "object" })
const tool = (id: string, fields: Partial<Support.ModelToolRegistration> = {}) => ({
  id,
  description: `About ${id}`,
  inputSchema,
  ...fields
})
const module = (id: string, ...toolIds: Array<string>) => ({
  id,
  description: `About ${id}`,
  tools: toolIds.map((id) => ({ id }))
})
const owner = (id: string, modelTools?: Array<Support.ToolAssociation>) => ({
  id,
  description: `Owns ${id}`,
  modelTools
})
const stage = { stageId: "plan" }
/** A value as a JavaScript caller could pass it, whatever the types say. */
const untyped = (value: unknown) => value as never

const faultsOf = (define: () => unknown) => {
  try {
    define()
  } catch (error) {
    if (!(error instanceof TypeError && "faults" in error && Array.isArray(error.faults))) throw error
    for (const { id, message } of error.faults) expect(error.message).toContain(`"${id}": ${message}`)
    return error.faults.map(({ id, message }) => `${id}: ${message}`)
  }
  throw new Error("The declaration was accepted")
}

describe.each([
  ["a capability catalog", (ids: Array<string>) => defineCapabilityCatalog(ids.map((id) => module(id)))],
  ["a model-tool catalog", (ids: Array<string>) => defineModelTools(ids.map((id) => tool(id)))],
  ["an associated catalog", (ids: Array<string>) => defineAssociatedCatalog(ids.map((id) => owner(id)))],
  [
    "a registration catalog",
    (ids: Array<string>) => defineRegistrationCatalog(ids.map((id) => ({ id, register: () => {} })))
  ]
])("%s", (_, define) => {
  const ids = ["zebra", "10", "__proto__", "2"]

  it("keeps the order of its declaration in every view", () => {
    const catalog = define(ids)
    expect(catalog.ids()).toEqual(ids)
    expect(catalog.definitions.map(({ id }) => id)).toEqual(ids)
    expect(catalog.values()).toEqual(catalog.definitions)
    expect(catalog.entries()).toEqual(catalog.definitions.map((definition) => [definition.id, definition]))
  })

  it("is frozen, and no list that it hands out can change it", () => {
    const catalog = define(ids)
    for (const list of [catalog.ids(), catalog.values(), catalog.entries()]) list.length = 0
    expect([catalog, catalog.definitions].map(Object.isFrozen)).toEqual([true, true])
    expect([catalog.ids().length, catalog.values().length, catalog.entries().length]).toEqual([4, 4, 4])
  })

  it("looks ids up, and require throws with the nearest one", () => {
    const catalog = define(ids)
    expect([catalog.has("zebra"), catalog.has("toString"), catalog.get("toString")]).toEqual([true, false, undefined])
    expect(catalog.get("zebra")).toBe(catalog.definitions[0])
    expect(catalog.require("zebra")).toBe(catalog.definitions[0])
    expect(() => catalog.require("zerba")).toThrow('did you mean "zebra"?')
    expect(() => catalog.require("giraffe")).toThrow("(known: zebra, 10, __proto__, 2)")
  })

  it("refuses blank and duplicate ids together", () => {
    expect(faultsOf(() => define(["a", " ", "a"]))).toEqual([
      expect.stringMatching(/at position 1 has a blank id/),
      expect.stringMatching(/^a: duplicate/)
    ])
  })
})

describe("defineModelTools", () => {
  it("resolves by parsing, which may convert, and then mapping with the stage", () => {
    const counted = Support.schemaAdapter(Schema.Struct({ n: Schema.FiniteFromString }))
    const tools = defineModelTools([
      tool("plain", { inputSchema: counted }),
      tool("mapped", { inputSchema: counted, resolve: ({ n }, { stageId }) => [n + 1, stageId] })
    ])
    expect(tools.resolve({ toolId: "plain", input: { n: "2" } }, stage)).toEqual({ n: 2 })
    expect(tools.resolve({ toolId: "mapped", input: { n: "2" } }, stage)).toEqual([3, "plan"])
    expect(() => tools.resolve({ toolId: "mapped", input: {} }, stage)).toThrow(/Invalid input: .*n/)
    expect(() => tools.resolve({ toolId: "maped", input: {} }, stage)).toThrow('did you mean "mapped"?')
  })

  it.each([
    ["zod", z.object({ n: z.number() })],
    ["Effect Schema", Schema.Struct({ n: Schema.Finite })],
    ["JSON Schema", { type: "object", properties: { n: { type: "number" } } }]
  ])("takes an adapter made from %s", (_, schema) => {
    const adapter = Support.schemaAdapter(schema)
    const tools = defineModelTools([tool("t", { inputSchema: adapter })])
    expect(adapter.jsonSchema).toMatchObject({ type: "object", properties: { n: { type: "number" } } })
    expect(tools.resolve({ toolId: "t", input: { n: 1 } }, stage)).toEqual({ n: 1 })
    expect(() => tools.resolve({ toolId: "t", input: { n: "one" } }, stage)).toThrow("Invalid input")
  })

  it("narrows to a catalog of the same kind, which cannot resolve what it left out", () => {
    const tools = defineModelTools([tool("a"), tool("b"), tool("c")])
    const narrowed = tools.select(["c", "a"])
    expect([narrowed.ids(), Object.isFrozen(narrowed)]).toEqual([["a", "c"], true])
    expect(narrowed.select({ ids: ["c"] }).ids()).toEqual(["c"])
    expect(tools.select([]).ids()).toEqual([])
    expect(() => narrowed.resolve({ toolId: "b", input: {} }, stage)).toThrow('Unknown tool "b"')
    expect(faultsOf(() => tools.select({ ids: ["aa"], include: ["cc"] }))).toEqual([
      'aa: unknown tool; did you mean "a"?',
      'cc: unknown tool; did you mean "c"?'
    ])
  })

  it("filters by active when given a context, and asks again at resolve", () => {
    const tools = defineModelTools([
      tool("on"),
      tool("off", { active: false }),
      tool("open", { active: (c) => c.open })
    ])
    const context = { open: true }
    const selected = tools.select({}, context)
    expect(tools.select({}).ids()).toEqual(["on", "open"])
    expect(tools.select({ include: ["off", "open"] }, { open: false }).ids()).toEqual(["on"])
    expect(selected.resolve({ toolId: "open", input: {} }, stage)).toEqual({})

    context.open = false
    expect(() => selected.resolve({ toolId: "open", input: {} }, stage)).toThrow("not active")
    expect(selected.select({}).ids()).toEqual(["on"])
    expect(() => tools.resolve({ toolId: "off", input: {} }, stage)).toThrow("not active")
  })

  it("keeps each form of intent under its own description, and others only if included", () => {
    const tools = defineModelTools([
      tool("plain"),
      tool("always", { asIntent: true }),
      tool("worded", { asIntent: "Start here" }),
      tool("asked", { asIntent: (c) => c.fresh }),
      tool("both", { asIntent: { description: "Or here", when: (c) => c.fresh } }),
      tool("off", { asIntent: true, active: false })
    ])
    expect(tools.withIntent({ fresh: true }).definitions.map(({ description }) => description)).toEqual([
      "About always",
      "Start here",
      "About asked",
      "Or here"
    ])
    expect(tools.withIntent({ fresh: false }).ids()).toEqual(["always", "worded"])
    expect(tools.select({ intent: true, include: ["plain"] }, { fresh: false }).ids()).toEqual([
      "plain",
      "always",
      "worded"
    ])
    expect(tools.require("worded").description).toBe("About worded")
  })

  it("lists every fault of its registrations, each by id", () => {
    const faults = faultsOf(() =>
      defineModelTools([
        tool("mute", { description: " " }),
        tool("list", { inputSchema: Support.schemaAdapter(z.array(z.string())) }),
        tool("bare", { inputSchema: untyped(z.object({})) }),
        tool("late", { resolve: async () => 1 }),
        tool("odd", { active: untyped("yes"), asIntent: "" })
      ])
    )
    expect(faults).toEqual([
      "mute: its description is blank",
      "list: the root of its inputSchema must be an object",
      expect.stringMatching(/^bare: .*schemaAdapter/),
      "late: its resolve returns a promise, but it must be synchronous",
      "odd: its active must be a function",
      "odd: its intent's description is blank"
    ])
  })
})

describe("callbacks", () => {
  const promise = untyped(() => Promise.reject(new Error("never awaited")))
  const truthy = untyped(() => 1)
  const one = (fields: Partial<Support.ModelToolRegistration>) => defineModelTools([tool("t", fields)])
  const call = { toolId: "t", input: {} }
  const predicates = (callback: never): Record<string, () => unknown> => ({
    active: () => one({ active: callback }).select({}, {}),
    asIntent: () => one({ asIntent: callback }).withIntent({}),
    "asIntent.when": () => one({ asIntent: { when: callback } }).withIntent({}),
    when: () => defineRegistrationCatalog([{ id: "t", when: callback, register: () => {} }]).install({})
  })

  it.each(
    Object.entries({
      ...predicates(promise),
      resolve: () => one({ resolve: promise }).resolve(call, stage),
      parse: () => one({ inputSchema: { jsonSchema: { type: "object" }, parse: promise } }).resolve(call, stage),
      register: () => defineRegistrationCatalog([{ id: "t", register: promise }]).install({}),
      toolDefaults: () => defineAssociatedCatalog([owner("t")], { toolDefaults: promise }),
      toolReferences: () => defineCapabilityCatalog([module("t")], { toolReferences: promise })
    })
  )("a promise from %s is a TypeError that names the id", (_, run) => {
    expect(run).toThrow(TypeError)
    expect(run).toThrow(/"t".* returned a promise/)
  })

  it.each(Object.entries(predicates(truthy)))("a non-boolean from %s is a TypeError", (_, run) => {
    expect(run).toThrow(TypeError)
    expect(run).toThrow("must return a boolean, not number")
  })

  it("keep their this, through intents and overrides too", () => {
    const seen: Array<unknown> = []
    const noting = <A>(result: A) =>
      function (this: unknown) {
        seen.push(this)
        return result
      }
    const adapter = { jsonSchema: { type: "object" }, parse: noting({}) }
    const asIntent = { description: "Start here", when: noting(true) }
    const defaults = { inputSchema: adapter, active: noting(true), asIntent }
    const inline = { resolve: noting(1) }
    const associating = { toolDefaults: noting(defaults) }
    const referring = { toolReferences: noting([]) }
    const step = { id: "s", when: noting(true), register: noting(undefined) }

    defineAssociatedCatalog([owner("t", [inline])], associating)
      .tools.withIntent({})
      .resolve(call, stage)
    defineCapabilityCatalog([module("m")], referring)
    defineRegistrationCatalog([step]).install({})

    const expected = [associating, defaults, asIntent, defaults, adapter, inline, referring, step, step]
    expect(seen.map((holder, at) => holder === expected[at])).toEqual(expected.map(() => true))
  })
})

describe("defineAssociatedCatalog", () => {
  const resolve = () => "by default"
  const toolDefaults = ({ id }: { id: string }) =>
    id === "bare" ? undefined : { id: `use_${id}`, inputSchema, resolve, asIntent: true }

  it("gives an owner its default tool if it has one, the same for {}, and none for []", () => {
    const owners = [owner("a"), owner("b", [{}]), owner("c", []), owner("bare")]
    const { bindings, tools } = defineAssociatedCatalog(owners, { toolDefaults })
    expect(bindings.values()).toEqual([
      { id: "a", toolIds: ["use_a"] },
      { id: "b", toolIds: ["use_b"] },
      { id: "c", toolIds: [] },
      { id: "bare", toolIds: [] }
    ])
    expect(tools.withIntent().definitions.map(({ description }) => description)).toEqual(["Owns a", "Owns b"])
    expect(tools.resolve({ toolId: "use_b", input: {} }, stage)).toBe("by default")
  })

  it("takes each field from the override, else the default, else only id and description from the owner", () => {
    const bare = { ...owner("bare", [{ inputSchema }]), active: false }
    const overriding = owner("a", [{ id: "other", description: undefined, asIntent: false }])
    const { tools } = defineAssociatedCatalog([overriding, bare], { toolDefaults })
    expect(tools.require("other")).toMatchObject({ description: "Owns a", inputSchema, asIntent: false })
    expect(tools.resolve({ toolId: "other", input: {} }, stage)).toBe("by default")
    expect(tools.require("bare")).toEqual({ id: "bare", description: "Owns bare", inputSchema })
  })

  it.each([
    ["a list", (tools: Array<Support.ModelToolRegistration>) => tools],
    ["a catalog", defineModelTools]
  ])("shares the tools of %s unchanged, lists them first, and says who uses each", (_, give) => {
    const shared = tool("shared")
    const owners = [owner("a", [{}, "shared"]), owner("b", ["shared"]), owner("c")]
    const catalog = defineAssociatedCatalog(owners, { tools: give([shared, tool("idle")]), toolDefaults })
    expect(catalog.require("a")).toBe(owners[0])
    expect(catalog.tools.require("shared")).toBe(shared)
    expect(catalog.tools.ids()).toEqual(["shared", "idle", "use_a", "use_c"])
    expect(catalog.bindings.require("a").toolIds).toEqual(["use_a", "shared"])
    expect(catalog.sources.values()).toEqual([
      { id: "shared", kind: "shared", ownerIds: ["a", "b"] },
      { id: "idle", kind: "shared", ownerIds: [] },
      { id: "use_a", kind: "inline", ownerIds: ["a"] },
      { id: "use_c", kind: "default", ownerIds: ["c"] }
    ])
  })

  it("lists duplicates, repeated and dangling references, and one to another owner's inline tool", () => {
    const owners = [
      owner("a", [{ id: "private" }, { id: "shared" }]),
      owner("b", ["shared", "shared", "shraed", "private"]),
      owner("bare", [{}])
    ]
    expect(faultsOf(() => defineAssociatedCatalog(owners, { tools: [tool("shared")], toolDefaults }))).toEqual([
      'b: it refers to "shared" twice',
      'b: it refers to the unknown tool "shraed"; did you mean "shared"?',
      'b: it refers to the unknown tool "private" (known: shared)',
      "shared: duplicate tool id",
      expect.stringMatching(/^bare: its inputSchema must be/)
    ])
  })
})

describe("defineCapabilityCatalog", () => {
  it("keeps modules by identity, lists their tools flat and finds a tool's owner", () => {
    const modules = [module("files", "read", "write"), module("web", "fetch")].map((m) => ({ ...m, team: "core" }))
    const catalog = defineCapabilityCatalog(modules)
    expect(catalog.tools.map(({ id }) => id)).toEqual(["read", "write", "fetch"])
    expect(catalog.findToolOwner("fetch")).toBe(modules[1])
    expect(catalog.findToolOwner("web")).toBeUndefined()
    expect(catalog.require("files").team).toBe("core")
    expect([Object.isFrozen(catalog.tools), Object.isFrozen(modules[0])]).toEqual([true, false])
  })

  it("accepts references to any module's tools, and lists every fault, dangling optional references too", () => {
    const uses = [{ id: "sync", requiredToolIds: ["fetch", "raed"], optionalToolIds: ["wriet"] }]
    const modules = [module("files", "read", "write"), { ...module("web", "fetch", "read", ""), description: "" }]
    const toolReferences = ({ id }: { id: string }) => (id === "files" ? uses : [])
    expect(faultsOf(() => defineCapabilityCatalog(modules, { toolReferences }))).toEqual([
      "web: its description is blank",
      'read: duplicate tool id, in the modules "files" and "web"',
      expect.stringMatching(/has a blank id/),
      'files: its reference "sync" names the unknown tool "raed"; did you mean "read"?',
      'files: its reference "sync" names the unknown tool "wriet"; did you mean "write"?'
    ])
  })

  it("names the module whose references have the wrong shape", () => {
    const toolReferences = ({ id }: { id: string }) => untyped(id === "a" ? {} : [{ id: "r", requiredToolIds: "read" }])
    expect(faultsOf(() => defineCapabilityCatalog([module("a"), module("b", "read")], { toolReferences }))).toEqual([
      "a: Expected an array of reference definitions",
      'b: its reference "r" must list ids in arrays'
    ])
  })
})

describe("defineRegistrationCatalog", () => {
  const step = (id: string, after?: string) => ({
    id,
    when: (app: Array<string>) => after === undefined || app.includes(after),
    register: (app: Array<string>) => app.push(id)
  })

  it("installs in order, and each when sees what the earlier steps did", () => {
    const app: Array<string> = []
    defineRegistrationCatalog([step("early", "base"), step("base"), step("late", "base")]).install(app)
    expect(app).toEqual(["base", "late"])
  })

  it("stops at the first throw", () => {
    const app: Array<string> = []
    const broken = { id: "broken", register: () => JSON.parse("{") }
    expect(() => defineRegistrationCatalog([step("a"), broken, step("b")]).install(app)).toThrow(SyntaxError)
    expect(app).toEqual(["a"])
  })

  it("refuses an async or missing register at definition", () => {
    const steps = [{ id: "late", register: async () => {} }, untyped({ id: "empty" })]
    expect(faultsOf(() => defineRegistrationCatalog(steps))).toEqual([
      "late: its register returns a promise, but it must be synchronous",
      "empty: its register must be a function"
    ])
  })
})
