/** Serves durable tasks from the SQLite file that the first argument names, with its own service, until it is killed. */
import { Context, Effect } from "effect"
import { Agent, AgentServer, Tool } from "effect-troupe"
import { Durable } from "effect-troupe/durable"

const [filename = "", life = ""] = process.argv.slice(2)
const Life = Context.Service<"Life", string>("Life")

/** In its first life it never ends. */
const work = Life.use((life) => (life === "first" ? Effect.never : Effect.succeed(`done in the ${life}`)))
const skill = (id: string, idempotent: boolean) =>
  Tool.make(id, {
    description: id,
    idempotent,
    execute: () =>
      Effect.andThen(
        Effect.sync(() => console.log(`began ${id}`)),
        work
      )
  })
const agent = Agent.fromTools("worker", { tools: [skill("safe", true), skill("unsafe", false)] })

const server = AgentServer.make(agent, { durable: true, push: { allow: (url) => url.hostname === "127.0.0.1" } })
await Effect.provideService(server, Life, life).pipe(
  Effect.map(({ port }) => console.log(`port ${port}`)),
  Effect.andThen(Effect.never),
  Effect.scoped,
  Effect.provide(Durable.layerSqlite({ filename, agents: [] })),
  Effect.runPromise
)
