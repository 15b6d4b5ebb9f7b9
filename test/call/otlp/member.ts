// One process of a team: `member <collector> <id> <serve|run> [peer] [record]`. A server ends when stdin does.
import { once } from "node:events"
import { Effect, Layer, Schema } from "effect"
import { FetchHttpClient } from "effect/http"
import { Otlp } from "effect/observability"
import { Agent, AgentClient, AgentServer, Call, Model, Tool } from "effect-troupe"

const [baseUrl = "", id = "", role, peer, record] = process.argv.slice(2)

const lookUp = Tool.make("lookUp", {
  description: "Looks a word up",
  inputSchema: Schema.Struct({ message: Schema.String }),
  execute: () => Effect.succeed("secret result")
})

const model = Model.make({
  name: `model-${id}`,
  provider: "acme",
  generate: ({ messages, tools }) =>
    Effect.succeed({
      usage: { inputTokens: 100, outputTokens: 3 },
      ...(messages.length > 1
        ? { text: "secret answer" }
        : { toolCalls: tools.map(({ name }) => ({ id: "1", name, arguments: '{"message":"secret argument"}' })) })
    })
})

const program = Effect.gen(function* () {
  const tool = peer ? yield* AgentClient.connect(peer) : lookUp
  const agent = Agent.make(id, { model, instructions: "secret instructions", tools: [tool] })
  if (role === "run") return yield* Effect.asVoid(Agent.run(agent, "secret task"))
  console.log(`at ${(yield* AgentServer.make(agent)).address}`)
  yield* Effect.promise(() => once(process.stdin.resume(), "end"))
})

const Telemetry = Otlp.layerJson({ baseUrl, resource: { serviceName: id } }).pipe(Layer.provide(FetchHttpClient.layer))

await program.pipe(
  Effect.scoped,
  Effect.provide([Telemetry, record ? Call.recordContent : Layer.empty]),
  Effect.runPromise
)
process.exit()
