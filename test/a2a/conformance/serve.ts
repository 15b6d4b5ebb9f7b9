/**
 * Serves the conformance agent on the loopback port that the first argument names. With a second, which names a SQLite
 * file, its tasks are durable.
 */
import { Effect } from "effect"
import { AgentServer } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { agent, options } from "./agent.ts"

const [port = "0", filename] = process.argv.slice(2)
const stay = ({ address }: AgentServer.AgentServer) => Effect.andThen(Effect.log(address), Effect.never)
const settings = { ...options, port: Number(port) }

if (filename === undefined) {
  await Effect.runPromise(Effect.scoped(Effect.flatMap(AgentServer.make(agent, settings), stay)))
} else {
  const program = Effect.scoped(Effect.flatMap(AgentServer.make(agent, { ...settings, durable: true }), stay))
  await Effect.runPromise(Effect.provide(program, Durable.layerSqlite({ filename, agents: [] })))
}
