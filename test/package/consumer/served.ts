// What `troupe serve` loads in command.ts.
import * as Agent from "effect-troupe/Agent"
import * as Tool from "effect-troupe/Tool"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"

const add = Tool.make("add", {
  description: "Adds",
  inputSchema: Schema.Struct({ a: Schema.Finite, b: Schema.Finite }),
  execute: ({ a, b }) => Effect.succeed(a + b)
})

export default Agent.fromTools("maths", { description: "Does sums", tools: [add] })
