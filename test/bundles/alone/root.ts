import assert from "node:assert/strict"
import { Schema } from "effect"
import * as Troupe from "effect-troupe"

export default async () => {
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
  const add = (input: object) =>
    Troupe.executeOpenAIToolCall(tools, { id: "1", function: { name: "maths_add", arguments: JSON.stringify(input) } })

  assert.equal(await add({ a: 19, b: 23 }), "42")
  await assert.rejects(add({ a: 19 }), { name: "ToolError", message: /\bb\b/ })
  assert.throws(() => Troupe.toLangChainTools(tools), /npm install @langchain\/core/)
  await server.shutdown()
}
