/**
 * Serves the conformance agent on the loopback port that the first argument names.
 */
import { Effect } from "effect"
import { AgentServer } from "effect-troupe"
import { agent, options } from "./agent.ts"

const server = AgentServer.make(agent, { ...options, port: Number(process.argv[2] ?? 0) })
const program = Effect.flatMap(server, ({ address }) => Effect.andThen(Effect.log(address), Effect.never))
await Effect.runPromise(Effect.scoped(program))
