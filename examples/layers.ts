// One toolbox from three layers: a local module, an agent behind a socket and an MCP server in a child process.
// It needs no model and no network: npx tsx examples/layers.ts
import { fileURLToPath } from "node:url"
import { Console, Context, Effect, Layer, Schema } from "effect"
import { Agent, AgentClient, AgentServer, Catalog, Tool, Toolbox } from "effect-troupe"
import { Mcp } from "effect-troupe/mcp"

const Item = Schema.Struct({ item: Schema.String })

// A local module. Its tool needs a service, which its layer provides.
const Prices = Context.Service<ReadonlyMap<string, string>>("Prices")
const price = Tool.make("price", {
  description: "Gives the price of an item",
  inputSchema: Item,
  execute: ({ item }) => Prices.useSync((prices) => prices.get(item) ?? "not for sale")
})
const ShopLive = Catalog.layer([{ id: "shop", description: "Prices", tools: [price] }]).pipe(
  Layer.provide(Layer.succeed(Prices, new Map([["kettle", "30 euros"]])))
)

// A remote agent. It is served here so that the example stands alone; a real one needs only its address.
const courier = Agent.fromTools("courier", {
  description: "Delivers orders",
  tools: [
    Tool.make("quote", {
      description: "Says when an item would arrive",
      inputSchema: Item,
      execute: ({ item }) => Effect.succeed(`the ${item} arrives in 2 days`)
    })
  ]
})
const CourierLive = Catalog.layer([
  Effect.flatMap(AgentServer.make(courier), ({ address }) => AgentClient.connect(address))
])

// An MCP server, which lives as long as its layer.
const stock = fileURLToPath(new URL("layers/stock.mjs", import.meta.url))
const StockLive = Catalog.layer([Mcp.connect("stock", { command: process.execPath, args: [stock] })])

const program = Effect.gen(function* () {
  const toolbox = yield* Toolbox.make(["shop", "courier", "stock"])
  for (const { name } of toolbox.tools) {
    yield* Console.log(`${name}: ${yield* toolbox.call(name, { item: "kettle" })}`)
  }
})

await Effect.runPromise(Effect.provide(program, Layer.mergeAll(ShopLive, CourierLive, StockLive)))
