import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { type AddressInfo, connect, createServer, type Socket } from "node:net"
import { PgClient } from "@effect/sql-pg"
import { Effect, Redacted } from "effect"
import { SqlClient } from "effect/sql/SqlClient"
import { expect, onTestFinished, vi } from "vitest"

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
    const join = (from: Socket, to: Socket) => {
      sockets.add(from)
      from.on("error", () => to.destroy())
      from.on("close", () => (sockets.delete(from), to.destroy()))
      from.pipe(to)
    }
    join(near, far)
    join(far, near)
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
