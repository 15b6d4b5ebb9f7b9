import { execFile, spawn } from "node:child_process"
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { type AddressInfo, connect, createServer, type Socket } from "node:net"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { promisify } from "node:util"
import { PgClient } from "@effect/sql-pg"
import { Effect, Redacted } from "effect"
import { SqlClient } from "effect/sql/SqlClient"
import { expect, onTestFinished, vi } from "vitest"
import { root } from "../bundle.ts"

export { freePort } from "../../examples/shared/freePort.ts"

export const postgres = (url: string) => PgClient.layer({ url: Redacted.make(url) })

export const query = <Row extends object>(url: string, statement: string) =>
  Effect.runPromise(
    Effect.provide(
      SqlClient.use((sql) => sql.unsafe<Row>(statement)),
      postgres(url)
    )
  )

/** The URL of an empty database on the throw-away server. */
export const newDatabase = async () => {
  const server = process.env.TROUPE_POSTGRES_URL
  if (server === undefined) throw new Error("These tests need a server. Run: npm run test:cluster")
  const name = `test_${randomUUID().replaceAll("-", "")}`
  await query(server, `create database ${name}`)
  return new URL(name, server).href
}

/** Has the server end every other connection to this database, as an administrator or a failover would. */
export const dropConnections = (url: string) =>
  query(
    url,
    "select pg_terminate_backend(pid) from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()"
  )

/** A server for this test alone, since to restart the shared one would disturb the tests that run beside it. */
export const ownServer = async () => {
  const script = join(root, "scripts/with-postgres.sh")
  // `cat` ends with its input, and the server with `cat`, even if this process is killed.
  const command = 'echo "$TROUPE_POSTGRES_URL $TROUPE_POSTGRES_FOLDER"; cat'
  const child = spawn(script, ["sh", "-c", command], { stdio: ["pipe", "pipe", "inherit"] })
  const ended = once(child, "exit")
  onTestFinished(async () => {
    child.stdin.end()
    await ended
  })

  for await (const line of createInterface(child.stdout)) {
    const [, url = "", folder = ""] = /^(\S+) (.+)$/.exec(line) ?? []
    const env = { ...process.env, TROUPE_POSTGRES_FOLDER: folder }
    /** `"immediate"` is a crash, from which the server recovers. This returns once it takes connections again. */
    const restart = (mode: "fast" | "immediate") => promisify(execFile)(script, ["--restart", mode], { env })
    return { url, restart }
  }
  throw new Error("The PostgreSQL server did not start")
}

export const eventually = <A>(check: () => A | Promise<A>) => vi.waitFor(check, { timeout: 45_000, interval: 100 })

/** Waits until so many runners share all 64 shards, after which a run stays where it begins. */
export const sharing = (url: string, runners: number) =>
  eventually(async () => {
    const locks = `select count(distinct pid)::int as runners, count(*)::int as shards from pg_locks
      where locktype = 'advisory' and database = (select oid from pg_database where datname = current_database())`
    expect(await query(url, locks)).toEqual([{ runners, shards: 64 }])
  })

/** A way to the database that can be cut, which resets every connection, and mended. */
export const cable = async (database: string) => {
  const url = new URL(database)
  const target = { host: url.hostname, port: Number(url.port), noDelay: true }
  const sockets = new Set<Socket>()
  let isCut = false
  const server = createServer({ noDelay: true }, (near) => {
    if (isCut) return void near.destroy()
    const far = connect(target)
    const forward = (from: Socket, to: Socket) => {
      sockets.add(from)
      from.on("error", () => to.destroy())
      from.on("close", () => (sockets.delete(from), to.destroy()))
      from.pipe(to)
    }
    forward(near, far)
    forward(far, near)
  }).listen(0, "127.0.0.1")
  await once(server, "listening")
  const cut = () => {
    isCut = true
    sockets.forEach((socket) => socket.destroy())
  }
  onTestFinished(() => (cut(), void server.close()))
  url.port = String((server.address() as AddressInfo).port)
  return { url: url.href, cut, mend: () => void (isCut = false) }
}
