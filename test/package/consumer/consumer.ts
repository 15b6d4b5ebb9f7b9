// `npm run check:package` compiles and runs this where only the packed package and `effect` are installed.
import assert from "node:assert/strict"
import { createRequire } from "node:module"
import * as Troupe from "effect-troupe"
import * as Agent from "effect-troupe/Agent"
import { Durable } from "effect-troupe/durable"
import { EffectAi } from "effect-troupe/effect-ai"
import { defineModelTools } from "effect-troupe/support"
import * as Tool from "effect-troupe/Tool"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"

for (const sdk of ["openai", "@anthropic-ai/sdk", "@langchain/core", "@effect/sql-libsql", "@effect/sql-pg"]) {
  await assert.rejects(import(sdk), { code: "ERR_MODULE_NOT_FOUND" }, `${sdk} must not be installed`)
}

const fromRoot = new Map(Object.entries(Troupe))
const entryPoints = Object.keys(createRequire(import.meta.url)("effect-troupe/package.json").exports)
for (const name of entryPoints.map((key) => key.slice(2)).filter((name) => /^[A-Z]/.test(name))) {
  const alone = await import(`effect-troupe/${name}`)
  assert.equal(alone, fromRoot.get(name), `${name} is the same module from the root and alone`)
}
assert.equal(defineModelTools, Troupe.Support.defineModelTools)

const inputSchema = Schema.Struct({ a: Schema.Finite, b: Schema.Finite })
const server = Troupe.createAgentServer({
  agentId: "maths",
  name: "Maths",
  description: "Does sums",
  version: "1.0.0",
  address: "a2a://127.0.0.1:0",
  skills: [Troupe.defineSkill("add", ({ a, b }) => a + b, { description: "Adds", inputSchema })]
})
const card = await Troupe.createAgentClient({ address: `a2a://127.0.0.1:${await server.start()}` }).getAgentCard()
const { tools } = Troupe.buildAgentTools([card])

const [offered] = Troupe.toOpenAITools(tools)
assert.equal(offered?.type, "function")
assert.equal(offered.function.name, "maths_add")
assert.deepEqual(offered.function.parameters.required, ["a", "b"])

const add = (input: object): Promise<string> =>
  Troupe.executeOpenAIToolCall(tools, { id: "1", function: { name: "maths_add", arguments: JSON.stringify(input) } })
assert.equal(await add({ a: 19, b: 23 }), "42")
await assert.rejects(add({ a: 19 }), Troupe.ToolError)
assert.throws(() => Troupe.toLangChainTools(tools), /npm install @langchain\/core/)
await server.shutdown()

const multiply = Tool.make("multiply", {
  description: "Multiplies",
  inputSchema,
  execute: ({ a, b }) => Effect.succeed(a * b)
})
const local = Agent.fromTools("local", { description: "Does sums here", tools: [multiply] })
assert.equal(await Effect.runPromise(Agent.call(local, "multiply", { a: 6, b: 7 })), "42")

const toolbox = await Effect.runPromise(Troupe.Toolbox.make([multiply]))
assert.deepEqual(Object.keys(EffectAi.toToolkit(toolbox).tools), ["multiply"])

const embedded = Layer.build(Durable.layerSqlite({ filename: "runs.db", agents: [] }))
await assert.rejects(Effect.runPromise(Effect.scoped(embedded)), /npm install @effect\/sql-libsql/)

// @ts-expect-error The published types infer a handler's input from its schema.
Troupe.defineSkill("typo", ({ c }) => c, { inputSchema })
