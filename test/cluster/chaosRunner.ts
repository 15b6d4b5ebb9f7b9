/**
 * A runner of the chaos workload on PostgreSQL. Given a pattern, it prints "frozen" and stops itself with SIGSTOP, once,
 * just before it would commit a transaction in which a statement matched.
 */
import { connect, type Socket } from "node:net"
import { PgClient } from "@effect/sql-pg"
import { Layer, Redacted } from "effect"
import { Durable } from "effect-troupe/durable"
import { serve } from "../durable/chaos/serve.ts"
import { leadWith, services } from "../durable/chaos/workload.ts"

const [log = "", url = "", port = "", freezeAfter] = process.argv.slice(2)
let hasFrozen = false

const watchedSocket = (pattern: RegExp): Socket => {
  const database = new URL(url)
  const socket = connect({ host: database.hostname, port: Number(database.port), noDelay: true })
  const write = socket.write.bind(socket)
  let sinceBegin = ""
  socket.write = (bytes: Uint8Array) => {
    const sent = Buffer.from(bytes).toString("latin1")
    sinceBegin = sent.includes("BEGIN") ? sent : sinceBegin + sent
    if (!hasFrozen && sent.includes("COMMIT") && pattern.test(sinceBegin)) {
      hasFrozen = true
      console.log("frozen")
      process.kill(process.pid, "SIGSTOP")
    }
    return write(bytes)
  }
  return socket
}

// A prepared statement is sent by its name, which would hide its text from the socket.
const watching = freezeAfter && { prepare: false, stream: () => watchedSocket(new RegExp(freezeAfter, "i")) }
const lead = leadWith(log)

// After each outage a runner waits this long for its old work before it takes shards again, so the default is slow.
const drainTimeout = "2 seconds"

await serve(
  lead,
  Layer.provide(Durable.layerCluster({ host: "127.0.0.1", port: Number(port), agents: [lead], drainTimeout }), [
    PgClient.layer({ url: Redacted.make(url), ...watching }),
    services
  ])
)
