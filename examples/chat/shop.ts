/** The shop's own SQLite database. A run reaches it only through `Orders`, which is confined to one tenant. */
import { mkdirSync } from "node:fs"
import { dirname } from "node:path"
import { pathToFileURL } from "node:url"
import { LibsqlClient } from "@effect/sql-libsql"
import { Context, Effect, Layer } from "effect"
import { SqlClient } from "effect/sql"
import type { Order } from "./order.ts"

export class Orders extends Context.Service<
  Orders,
  {
    readonly list: Effect.Effect<ReadonlyArray<Order>>
    /**
     * Refunds an order, unless it has been. It gives `true` if the order's one refund is that of `key`, so a call that
     * is repeated after a crash gets the same answer and pays nothing more.
     */
    readonly refund: (number: string, key: string) => Effect.Effect<boolean>
  }
>()("Orders") {}

export const ordersOf = (tenant: string): Layer.Layer<Orders, never, SqlClient.SqlClient> =>
  Layer.effect(
    Orders,
    Effect.map(SqlClient.SqlClient, (sql) => ({
      list: Effect.orDie(sql<Order>`
        select number, item, cents, iif(key is null, status, 'refunded') as status
        from orders left join refunds using (tenant, number) where tenant = ${tenant} order by number`),
      refund: (number, key) =>
        sql`insert or ignore into refunds values (${tenant}, ${number}, ${key})`.pipe(
          Effect.andThen(sql`select 1 from refunds where tenant = ${tenant} and number = ${number} and key = ${key}`),
          Effect.map((rows) => rows.length > 0),
          Effect.orDie
        )
    }))
  )

const migrate = Effect.gen(function* () {
  const sql = yield* SqlClient.SqlClient
  yield* sql`pragma journal_mode = wal`
  yield* sql`create table if not exists orders (tenant, number, item, cents integer, status, primary key (tenant, number))`
  // This primary key is what stops a second refund, whichever chat, tab or process asks for it.
  yield* sql`create table if not exists refunds (tenant, number, key, primary key (tenant, number))`
  yield* sql`insert or ignore into orders values
    ('acme', '1041', 'Desk lamp', 4900, 'delivered'),
    ('acme', '1042', 'Office chair', 28900, 'delivered'),
    ('acme', '1043', 'Monitor stand', 6450, 'on its way'),
    ('globex', '2071', 'Whiteboard', 12000, 'delivered'),
    ('globex', '2072', 'Coffee grinder', 8500, 'on its way')`
})

/** Opens the file, which is made and stocked with the demo's orders if need be. */
export const database = (filename: string): Layer.Layer<SqlClient.SqlClient> => {
  mkdirSync(dirname(filename), { recursive: true })
  const client = LibsqlClient.layer({ url: pathToFileURL(filename).href })
  const failure = (cause: unknown) =>
    new Error(`The shop's database ${JSON.stringify(filename)} cannot be opened`, { cause })
  return Layer.effectDiscard(Effect.mapError(migrate, failure)).pipe(Layer.provideMerge(client), Layer.orDie)
}
