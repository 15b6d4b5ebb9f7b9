// `npm run check` is what judges this file: its assertions are about types.
import { Context, Effect, Layer, Schema, type Scope } from "effect"
import { Agent, Catalog, type CatalogError, Support, Tool, Toolbox, type ToolError } from "effect-troupe"
import { describe, expect, expectTypeOf, it } from "vitest"
import { z } from "zod"
import { module, tool } from "./catalogs.ts"

class Db extends Context.Service<Db, { readonly rows: number }>()("Db") {}
class Mail extends Context.Service<Mail, { readonly sent: number }>()("Mail") {}
class Acl extends Context.Service<Acl, { readonly open: boolean }>()("Acl") {}

const description = "A tool"
const query = Tool.make("query", { description, execute: () => Db.useSync(({ rows }) => rows) })
const send = Tool.make("send", { description, execute: () => Mail.useSync(({ sent }) => sent) })
const gated = Tool.fromPromise("gated", {
  description,
  authorize: () => Acl.useSync((acl) => acl.open),
  execute: () => 1
})

describe("input", () => {
  it("is inferred from an Effect Schema, as decoded", () => {
    Tool.make("t", {
      description,
      inputSchema: Schema.Struct({ n: Schema.FiniteFromString }),
      authorize: (input) => (expectTypeOf(input).toEqualTypeOf<{ readonly n: number }>(), true),
      execute: (input) => Effect.succeed(expectTypeOf(input).toEqualTypeOf<{ readonly n: number }>())
    })
  })

  it("is inferred from zod, as transformed", () => {
    const inputSchema = z.object({ n: z.string().transform(Number), unit: z.enum(["m", "s"]).default("m") })
    Tool.fromPromise("t", {
      description,
      inputSchema,
      execute: (input) => expectTypeOf(input).toEqualTypeOf<{ n: number; unit: "m" | "s" }>()
    })
    // @ts-expect-error the schema has no such key
    Tool.fromPromise("t", { description, inputSchema, execute: ({ size }) => size })
    expectTypeOf(Support.schemaAdapter(inputSchema).parse({ n: "1" }).n).toEqualTypeOf<number>()
  })

  it("is what resolve made of it", () => {
    Tool.fromPromise("t", {
      description,
      inputSchema: z.object({ text: z.string() }),
      resolve: ({ text }) => text.length,
      execute: (input) => expectTypeOf(input).toEqualTypeOf<number>()
    })
  })
})

describe("Tool.view", () => {
  const inputSchema = Schema.Struct({ mode: Schema.Literals(["soft", "hard"]) })
  const force = z.object({ force: z.boolean() })

  it("infers its own input and must resolve to its owner's", () => {
    Tool.fromPromise("restart", {
      description,
      inputSchema,
      modelTools: [
        "another",
        { id: "inline" },
        Tool.view({ id: "renamed" }),
        Tool.view({ id: "softly", resolve: () => ({ mode: "soft" }) }),
        Tool.view({ inputSchema: z.object({ mode: z.literal("soft") }) }),
        Tool.view({
          inputSchema: force,
          resolve: (input) => {
            expectTypeOf(input).toEqualTypeOf<{ force: boolean }>()
            return { mode: input.force ? "hard" : "soft" }
          }
        }),
        // @ts-expect-error the owner has no such mode
        Tool.view({ inputSchema: force, resolve: () => ({ mode: "gentle" }) }),
        // @ts-expect-error another input needs a resolve
        Tool.view({ inputSchema: force })
      ],
      execute: ({ mode }) => expectTypeOf(mode).toEqualTypeOf<"soft" | "hard">()
    })
  })
})

describe("Tool.call", () => {
  const double = Tool.make("double", {
    description,
    inputSchema: Schema.Struct({ n: Schema.FiniteFromString }),
    outputSchema: Schema.Struct({ at: Schema.Date }),
    execute: () => Effect.andThen(Db, Effect.fail("refused" as const))
  })
  const measure = Tool.fromPromise("measure", {
    description,
    inputSchema: z.object({ text: z.string(), unit: z.enum(["m", "s"]).default("m") }),
    outputSchema: z.string().transform(Number),
    resolve: ({ text }) => text.length,
    execute: (length) => String(length)
  })

  it("takes the schema's input, and gives the decoded output, a ToolError and the tool's requirements", () => {
    expectTypeOf(Tool.call(double, { n: "1" })).toEqualTypeOf<Effect.Effect<{ readonly at: Date }, ToolError, Db>>()
    expectTypeOf(Tool.call(measure, { text: "a" })).toEqualTypeOf<Effect.Effect<number, ToolError>>()
    // @ts-expect-error the input is still to be decoded
    Tool.call(double, { n: 1 })
    // @ts-expect-error the input is still to be resolved
    Tool.call(measure, 1)
    // @ts-expect-error the schema has no such unit
    Tool.call(measure, { text: "a", unit: "kg" })
  })

  it("gives unknown without an outputSchema, whatever execute returns", () => {
    const held: Tool.Tool = measure
    const options: Tool.Options<typeof Schema.String, string> = { description }
    const shared = Tool.fromPromise("t", { ...options, execute: () => 1 })
    expectTypeOf(Tool.call(query, {})).toEqualTypeOf<Effect.Effect<unknown, ToolError, Db>>()
    expectTypeOf(Tool.call(held, "anything")).toEqualTypeOf<Effect.Effect<unknown, ToolError>>()
    expectTypeOf(Tool.call({ ...measure, timeout: 5 }, "anything")).toEqualTypeOf<Effect.Effect<unknown, ToolError>>()
    expectTypeOf(Tool.call(shared, "a")).toEqualTypeOf<Effect.Effect<unknown, ToolError>>()
  })

  it("follows a declared type", () => {
    const declared: Tool.Tool<never, { text: string }, number> = measure
    expectTypeOf(Tool.call(declared, { text: "a" })).toEqualTypeOf<Effect.Effect<number, ToolError>>()
  })

  it("leaves tools with different schemas free to share a list, a map or a variable", () => {
    const other = Tool.fromPromise("other", {
      description,
      inputSchema: Schema.Finite,
      outputSchema: Schema.Boolean,
      execute: () => true
    })
    const list = [measure]
    list.push(other)
    const byName = new Map([
      ["measure", measure],
      ["other", other]
    ])
    const chosen: typeof measure = other
    expect([list[1], byName.get("other")]).toEqual([chosen, chosen])
  })

  it("leaves explicit type arguments free to go with an outputSchema", () => {
    const inputSchema = Schema.String
    const options = { description, inputSchema, outputSchema: Schema.Finite, execute: () => Effect.succeed(1) }
    const explicit = Tool.make<typeof inputSchema, string, never, never>("t", options)
    expectTypeOf(Tool.call(explicit, "a")).toEqualTypeOf<Effect.Effect<unknown, ToolError>>()
  })
})

describe("requirements", () => {
  it("come from execute and the gates, without the call's own Scope", () => {
    const scoped = Tool.make("scoped", { description, execute: () => Effect.addFinalizer(() => Effect.void) })
    expectTypeOf(query).toEqualTypeOf<Tool.Tool<Db>>()
    expectTypeOf(gated).toEqualTypeOf<Tool.Tool<Acl>>()
    expectTypeOf(scoped).toEqualTypeOf<Tool.Tool>()
  })

  it("reach the program from every kind of item, and an id adds Catalog", () => {
    type Making<R> = Effect.Effect<Toolbox.Toolbox, CatalogError, R>
    const agent = Agent.fromTools("bot", { description, tools: [gated, tool("plain")] })
    const both = { id: "both", description, tools: [query, send] }
    expectTypeOf(Toolbox.make([])).toEqualTypeOf<Making<never>>()
    expectTypeOf(Toolbox.make([tool("plain")])).toEqualTypeOf<Making<never>>()
    expectTypeOf(Toolbox.make([{ id: "empty", description, tools: [] }])).toEqualTypeOf<Making<never>>()
    expectTypeOf(Toolbox.make([query, send])).toEqualTypeOf<Making<Db | Mail>>()
    expectTypeOf(Toolbox.make([both])).toEqualTypeOf<Making<Db | Mail>>()
    expectTypeOf(Toolbox.make(["ops"])).toEqualTypeOf<Making<Catalog.Catalog>>()
    expectTypeOf(Toolbox.make([query, module("mail", send), agent, "ops"])).toEqualTypeOf<
      Making<Db | Mail | Acl | Catalog.Catalog>
    >()
    expectTypeOf(Toolbox.layer([query, "ops"])).toEqualTypeOf<
      Layer.Layer<Toolbox.Toolbox, CatalogError, Db | Catalog.Catalog>
    >()
  })

  it("reach a catalog layer from modules and their acquisition, but never Catalog or Scope", () => {
    const acquired: Effect.Effect<Tool.Module<Mail>, "refused", Acl | Scope.Scope> = Effect.fail("refused" as const)
    const delegate = Tool.make("delegate", { description, execute: () => Toolbox.make(["ops"]) })
    expectTypeOf(Catalog.layer([{ id: "m", description, tools: [query, send, delegate] }])).toEqualTypeOf<
      Layer.Layer<Catalog.Catalog, CatalogError, Db | Mail>
    >()
    expectTypeOf(Catalog.layer([module("db", query), acquired])).toEqualTypeOf<
      Layer.Layer<Catalog.Catalog, CatalogError | "refused", Db | Mail | Acl>
    >()
    expectTypeOf(Catalog.layer([{ id: "empty", description, tools: [] }])).toEqualTypeOf<
      Layer.Layer<Catalog.Catalog, CatalogError>
    >()
  })

  it("must all be provided before a program compiles", async () => {
    const run = (program: Effect.Effect<string, unknown>) => () => Effect.runPromise(program)
    const program = Effect.flatMap(Toolbox.make(["db", send]), ({ call }) => call("query"))
    const catalog = Catalog.layer([module("db", query)])
    const [db, mail] = [Layer.succeed(Db, { rows: 3 }), Layer.succeed(Mail, { sent: 0 })]

    // @ts-expect-error the catalog is missing
    run(Effect.provide(program, mail))
    // @ts-expect-error the catalog's tools lack Db
    run(Effect.provide(program, [mail, catalog]))
    // @ts-expect-error the listed tool lacks Mail
    run(Effect.provide(program, Layer.provide(catalog, db)))
    expect(await run(Effect.provide(program, [mail, Layer.provide(catalog, db)]))()).toBe("3")
  })
})

it("a capability catalog keeps the type of its modules", () => {
  const catalog = Support.defineCapabilityCatalog([{ id: "m", description, tools: [{ id: "t", cost: 1 }], team: "a" }])
  expectTypeOf(catalog.require("m").team).toEqualTypeOf<string>()
  expectTypeOf(catalog.tools).toEqualTypeOf<ReadonlyArray<{ id: string; cost: number }>>()
})
