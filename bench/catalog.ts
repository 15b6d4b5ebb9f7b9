// How a catalog's costs grow from 1,000 tools to 10,000. Run it with `npx tsx bench/catalog.ts`.
import assert from "node:assert/strict"
import { Effect, Schema } from "effect"
import { Catalog, Tool, Toolbox } from "effect-troupe"
import { compare, printMachine, type Workload } from "./measure.ts"

const verbs = ["create", "delete", "list", "update", "export", "archive", "restore", "approve", "share", "merge"]
const nouns = ["invoice", "customer", "ticket", "order", "report", "contract", "shipment", "payment", "refund", "quote"]

/** Each tool has a schema of its own, so that no cache of schemas hides their cost. */
const makeModule = (region: number): Tool.Module => ({
  id: `region${region}`,
  description: `The business records of region ${region}`,
  tools: verbs.flatMap((verb) =>
    nouns.map((noun) =>
      Tool.make(`${verb}_${noun}_${region}`, {
        description: `Use it to ${verb} one ${noun} in region ${region}`,
        inputSchema: Schema.Struct({ id: Schema.String, note: Schema.optionalKey(Schema.String) }),
        execute: ({ id }) => Effect.succeed(`${verb} ${noun} ${id}`)
      })
    )
  )
})

const build = async (size: number): Promise<Toolbox.Toolbox> => {
  const modules = Array.from({ length: size / 100 }, (_, region) => makeModule(region))
  const ids = modules.map(({ id }) => id)
  const toolbox = await Effect.runPromise(Effect.provide(Toolbox.make(ids), Catalog.layer(modules)))
  const last = toolbox.call(`merge_quote_${modules.length - 1}`, { id: "7" })
  assert.equal(await Effect.runPromise(last), "merge quote 7")
  return toolbox
}

/** The query's words match a fixed share of the catalog, so ten times the tools are ten times the matches to rank. */
const search = async (toolbox: Toolbox.Toolbox): Promise<void> => {
  const found = await Effect.runPromise(toolbox.call("find_tools", { query: "archive shipment 7" }))
  assert.equal(JSON.parse(found)[0].name, "archive_shipment_7")
}

const call = async (toolbox: Toolbox.Toolbox): Promise<void> => {
  const request = '{"name":"export_report_3","arguments":{"id":"7"}}'
  assert.equal(await Effect.runPromise(toolbox.call("call_tool", request)), "export report 7")
}

const scaling = (name: string, atMost: number, workload: (size: number) => Workload): Promise<void> =>
  compare({ name, atMost, baseline: workload(1000), subject: workload(10_000) })

printMachine()
// A sample handles as many tools on either side, so that both make as much garbage.
await scaling("build", 12, (size) => ({ repeat: 10_000 / size, run: () => build(size) }))
await scaling("build, index and search", 12, (size) => ({ repeat: 10_000 / size, run: () => build(size).then(search) }))

const [small, large] = [await build(1000), await build(10_000)]
const built = (size: number): Toolbox.Toolbox => (size === 1000 ? small : large)
await scaling("search again", 12, (size) => ({ repeat: 200_000 / size, run: () => search(built(size)) }))
await scaling("call", 1.25, (size) => ({ repeat: 3000, run: () => call(built(size)) }))
