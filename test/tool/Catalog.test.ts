import { describe, expect, it } from "@effect/vitest"
import { Clock, Context, Deferred, Effect, Fiber, Layer } from "effect"
import { Agent, AgentClient, AgentServer, Catalog, Support, Tool, Toolbox } from "effect-troupe"
import { TestClock } from "effect/testing"
import { faultsOf, module, namesOf, reasonOf, tool, untyped } from "./catalogs.ts"

class Region extends Context.Service<Region, string>()("Region") {}

const moduleIds = Catalog.Catalog.use(({ modules }) => Effect.map(modules, (catalog) => catalog.ids()))
const layerOf = (id: string, toolId = `${id}_tool`) => Catalog.layer([module(id, tool(toolId))])
const offered = (...ids: Array<string>) => Effect.map(Toolbox.make(ids), namesOf)
const listModules = Tool.make("list", { description: "Lists modules", execute: () => moduleIds })

describe("catalog layers", () => {
  it.effect("keep the order of their declaration, whichever is ready first", () =>
    Effect.gen(function* () {
      const slow = (id: string) => Effect.delay(Effect.succeed(module(id)), "1 second")
      const siblings = Layer.mergeAll(Catalog.layer([slow("a"), module("b")]), layerOf("c"))
      const layers = Layer.provideMerge(siblings, layerOf("base"))
      const fiber = yield* Effect.forkChild(Effect.provide(moduleIds, layers))
      yield* TestClock.adjust("1 second")
      expect(yield* Fiber.join(fiber)).toEqual(["base", "a", "b", "c"])
    })
  )

  it.effect("shadow an outer module of the same id, whole and only inside", () =>
    Effect.gen(function* () {
      const inner = layerOf("ops", "fake")
      expect(yield* Effect.provide(offered("ops", "web"), inner)).toEqual(["fake", "web_tool"])
      expect(yield* faultsOf(Effect.provide(offered("real"), inner))).toEqual([
        expect.stringMatching(/^real: it is not in the catalog/)
      ])
      expect(yield* offered("ops")).toEqual(["real"])
    }).pipe(Effect.provide([layerOf("ops", "real"), layerOf("web")]))
  )

  it.effect("shadow through Layer.provideMerge, where the innermost of three wins", () =>
    Effect.gen(function* () {
      const layers = layerOf("ops", "c").pipe(
        Layer.provideMerge(layerOf("ops", "b")),
        Layer.provideMerge(layerOf("ops", "a"))
      )
      expect(yield* Effect.provide(offered("ops"), layers)).toEqual(["c"])
    })
  )

  it.effect("refuse a duplicate between siblings, however the catalog is reached", () =>
    Effect.gen(function* () {
      const expected = ["ops: duplicate module id", 'b: duplicate tool id, in the modules "ops" and "web"']
      expect(yield* faultsOf(offered("ops"))).toEqual(expected)
      expect(yield* faultsOf(moduleIds)).toEqual(expected)
      expect(yield* faultsOf(Toolbox.make([tool("owner", { modelTools: ["b"] })]))).toEqual(expected)
      expect(namesOf(yield* Toolbox.make([tool("alone")]))).toEqual(["alone"])
    }).pipe(Effect.provide([layerOf("ops", "a"), layerOf("ops", "b"), layerOf("web", "b")]))
  )

  it.effect("count one layer that is listed twice once", () => {
    const ops = layerOf("ops")
    return Effect.provide(moduleIds, [ops, ops]).pipe(Effect.map((ids) => expect(ids).toEqual(["ops"])))
  })

  it.effect("list all the faults of one layer together", () =>
    Effect.gen(function* () {
      const references = [{ id: "skill", requiredToolIds: ["raed"] }]
      const layer = Catalog.layer([{ ...module("files", tool("read")), references }, module("files"), module(" ")])
      expect(yield* faultsOf(Layer.build(layer))).toEqual([
        "files: duplicate module id",
        " : the module at position 2 has a blank id",
        'files: its reference "skill" names the unknown tool "raed"; did you mean "read"?'
      ])
    })
  )
})

describe("concurrent tenants over one base", () => {
  it.effect.each(["before", "after", "under"])("never see each other's modules, with the base %s theirs", (place) =>
    Effect.gen(function* () {
      let builds = 0
      let waiting = 2
      const bothBuilt = yield* Deferred.make<void>()
      const base = Catalog.layer([Effect.sync(() => (builds++, module("base", listModules)))])
      const memoMap = yield* Layer.makeMemoMap

      const tenant = Effect.fnUntraced(function* (id: string, other: string) {
        const own = Catalog.layer([module(id), module("crm", tool(`crm_of_${id}`))])
        const siblings = place === "before" ? Layer.mergeAll(base, own) : Layer.mergeAll(own, base)
        const layer = place === "under" ? Layer.provideMerge(own, base) : siblings
        const context = yield* Layer.buildWithMemoMap(layer, memoMap, yield* Effect.scope)
        if (--waiting === 0) yield* Deferred.succeed(bothBuilt, undefined)
        yield* Deferred.await(bothBuilt)

        const round = Effect.gen(function* () {
          const toolbox = yield* Toolbox.make(["base", "crm"])
          yield* Effect.yieldNow
          expect(namesOf(toolbox)).toEqual(["list", `crm_of_${id}`])
          expect(JSON.parse(yield* toolbox.call("list")).toSorted()).toEqual(["base", "crm", id])
          expect(yield* faultsOf(offered(other))).toEqual([expect.stringContaining("not in the catalog")])
        })
        yield* Effect.provideContext(Effect.replicateEffect(round, 3), context)
      })
      yield* Effect.all([tenant("north", "south"), tenant("south", "north")], { concurrency: 2 })
      expect(builds).toBe(1)
    })
  )

  it.effect("share one toolbox, whose tools see each caller's catalog", () =>
    Effect.gen(function* () {
      const toolbox = yield* Toolbox.make(["list"])
      const as = (id: string) => Effect.provide(toolbox.call("list"), layerOf(id))
      expect(yield* Effect.all([as("north"), as("south")], { concurrency: 2 })).toEqual([
        '["base","north"]',
        '["base","south"]'
      ])
    }).pipe(Effect.provide(Catalog.layer([module("base", listModules)])))
  )
})

describe("a tool in a catalog", () => {
  it.effect("keeps its layer's services, in its gates too, and takes its caller's clock", () =>
    Effect.gen(function* () {
      const where = Tool.make("where", {
        description: "Says where and when",
        authorize: () => Region.useSync((region) => region === "built"),
        execute: () => Effect.all([Region.useSync(String), Clock.currentTimeMillis])
      })
      const services = Layer.mergeAll(Layer.succeed(Region, "built"), Layer.fresh(TestClock.layer()))
      yield* TestClock.setTime(42)
      const result = yield* Effect.flatMap(Toolbox.make(["geo"]), ({ call }) => call("where")).pipe(
        Effect.provideService(Region, "caller"),
        Effect.provide(Layer.provide(Catalog.layer([module("geo", where)]), services))
      )
      expect(result).toBe('["built",42]')
    })
  )

  it.effect("reads the catalog of its toolbox when its caller has none", () =>
    Effect.gen(function* () {
      const layer = Layer.provide(Toolbox.layer(["list"]), Catalog.layer([module("base", listModules)]))
      const called = Toolbox.Toolbox.use(({ call }) => call("list"))
      expect(yield* Effect.provide(called, layer)).toBe('["base"]')
    })
  )
})

describe("acquired modules", () => {
  const held = (log: Array<string>, id: string) =>
    Effect.acquireRelease(
      Effect.sync(() => (log.push(`open ${id}`), module(id))),
      () => Effect.sync(() => log.push(`close ${id}`))
    )
  const refused = Effect.andThen(Effect.yieldNow, Effect.fail("refused"))

  it.effect("live as long as their layer", () =>
    Effect.gen(function* () {
      const log: Array<string> = []
      const use = Effect.map(moduleIds, (ids) => log.push(`use ${ids.join()}`))
      yield* Effect.provide(use, Catalog.layer([held(log, "db")]))
      expect(log).toEqual(["open db", "use db", "close db"])
    })
  )

  it.effect("are released when an entry or a sibling layer fails, even if still starting", () =>
    Effect.gen(function* () {
      for (const together of [true, false]) {
        const log: Array<string> = []
        const entries = [held(log, "db"), Effect.andThen(held(log, "slow"), Effect.never)]
        const layer = together
          ? Catalog.layer([...entries, refused])
          : Layer.mergeAll(Catalog.layer(entries), Catalog.layer([refused]))
        expect(yield* Effect.flip(Effect.provide(moduleIds, layer))).toBe("refused")
        expect(log.toSorted()).toEqual(["close db", "close slow", "open db", "open slow"])
      }
    })
  )

  it.effect("are released when their declaration is faulty", () =>
    Effect.gen(function* () {
      const log: Array<string> = []
      const layer = Catalog.layer([held(log, "db"), module("db")])
      expect(yield* faultsOf(Effect.provide(moduleIds, layer))).toEqual(["db: duplicate module id"])
      expect(log).toEqual(["open db", "close db"])
    })
  )
})

const serve = AgentServer.make(Agent.fromTools("billing", { description: "Bills", tools: [tool("refund")] }))

/** An optional agent at the address of a server that has just stopped. */
const down = Effect.gen(function* () {
  const { address } = yield* Effect.scoped(serve)
  return yield* AgentClient.connect(address, { id: "billing", optional: true })
})

describe("an optional agent", () => {
  it.live("is called like any other while it is up", () =>
    Effect.gen(function* () {
      const { address } = yield* serve
      const layer = Catalog.layer([AgentClient.connect(address, { optional: true })])
      const toolbox = yield* Effect.provide(Toolbox.make(["billing"]), layer)
      expect([toolbox.skipped, yield* toolbox.call("billing_refund")]).toEqual([[], "refund"])
    })
  )

  it.live("is skipped when it is down, whether it, its tool or a reference to that is named", () =>
    Effect.gen(function* () {
      const references = [{ id: "checkout", requiredToolIds: [], optionalToolIds: ["billing_refund"] }]
      const owner = tool("owner", { modelTools: ["billing_refund"] })
      for (const item of ["billing", "billing_refund", owner, { ...module("shop"), references }]) {
        const toolbox = yield* Toolbox.make([item, tool("local")])
        expect(namesOf(toolbox)).toEqual(["local"])
        expect(toolbox.skipped).toEqual([{ agentId: "billing", reason: expect.stringContaining("127.0.0.1") }])
        expect(yield* reasonOf(toolbox.call("billing_refund"))).toBe("NotFound")
      }
      expect((yield* Toolbox.make([tool("local")])).skipped).toEqual([])
    }).pipe(Effect.provide(Catalog.layer([down])))
  )

  it.live("is a fault when it is down and a module requires its tool", () =>
    Effect.gen(function* () {
      const shop = { ...module("shop"), references: [{ id: "checkout", requiredToolIds: ["billing_refund"] }] }
      expect(yield* faultsOf(Toolbox.make([shop, yield* down]))).toEqual([
        'shop: it requires the tool "billing_refund", whose agent is down'
      ])
    })
  )

  it.live("fails the layer if it is not optional after all, or if its address is malformed", () =>
    Effect.gen(function* () {
      const { address } = yield* Effect.scoped(serve)
      const failure = (agent: ReturnType<typeof AgentClient.connect>) =>
        Effect.map(Effect.flip(Layer.build(Catalog.layer([agent]))), ({ reason }) => reason._tag)
      expect(yield* failure(AgentClient.connect(address))).toBe("Unreachable")
      expect(yield* failure(AgentClient.connect("a2a://", { optional: true }))).toBe("InvalidAddress")
    })
  )
})

describe("Catalog.layerRegistration", () => {
  it.live("installs in order, where each when sees what is really there", () =>
    Effect.gen(function* () {
      const steps = Support.defineRegistrationCatalog<Catalog.Installer<unknown>>([
        { id: "early", when: (app) => app.has("db"), register: (app) => app.add(module("early")) },
        { id: "base", register: (app) => app.add(Effect.succeed(module("db")), down) },
        { id: "reports", when: (app) => app.has("db"), register: (app) => app.add(module("reports")) },
        { id: "refunds", when: (app) => app.has("billing"), register: (app) => app.add(module("refunds")) }
      ])
      expect(yield* Effect.provide(moduleIds, Catalog.layerRegistration(steps))).toEqual(["db", "billing", "reports"])
    })
  )

  it.effect.each([
    ["throws", () => JSON.parse("{"), /^broken: .*JSON/],
    ["returns a promise", () => Promise.resolve(), /^broken: .*returned a promise/]
  ] as const)("stops at a step that %s, and releases what the earlier ones acquired", ([, register, fault]) =>
    Effect.gen(function* () {
      const log: Array<string> = []
      const db = Effect.acquireRelease(Effect.succeed(module("db")), () => Effect.sync(() => log.push("closed")))
      const steps = Support.defineRegistrationCatalog<Catalog.Installer>([
        { id: "db", register: (app) => app.add(db) },
        { id: "broken", register },
        { id: "last", register: () => log.push("ran on") }
      ])
      const faults = yield* faultsOf(Effect.provide(moduleIds, Catalog.layerRegistration(steps)))
      expect([faults, log]).toEqual([[expect.stringMatching(fault)], ["closed"]])
    })
  )

  it.effect("reports what was added but is no module", () =>
    Effect.gen(function* () {
      const steps = Support.defineRegistrationCatalog<Catalog.Installer>([
        { id: "slip", register: (app) => app.add(untyped(tool("read")), untyped(undefined)) }
      ])
      expect(yield* faultsOf(Layer.build(Catalog.layerRegistration(steps)))).toContain(
        "read: its tools must be an array"
      )
    })
  )
})
