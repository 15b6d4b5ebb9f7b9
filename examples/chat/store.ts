/** The application's own SQLite database. Every query is confined to the request's `Tenant`. */
import { LibsqlClient } from "@effect/sql-libsql"
import { Context, Effect, Layer, Schema } from "effect"
import { Call, type Conversation, Message } from "effect-troupe"
import { SqlClient } from "effect/sql"

export class Tenant extends Context.Service<Tenant, { readonly id: string; readonly mayRefund: boolean }>()("Tenant") {}

export type Database = SqlClient.SqlClient
type Query<A> = Effect.Effect<A, never, Database | Tenant>

const Order = Schema.Struct({ id: Schema.String, item: Schema.String, refunds: Schema.Int })

const Waiting = Schema.Struct({ pending: Schema.Array(Call.InputRequest), state: Schema.Json })
/** A suspended run. */
export type Waiting = typeof Waiting.Type

const Chat = Schema.Struct({
  messages: Schema.fromJsonString(Schema.Array(Message.Message)),
  waiting: Schema.fromJsonString(Schema.NullOr(Waiting)),
  tokens: Schema.Int
})

const query = <A>(
  row: Schema.Decoder<A>,
  statement: (sql: Database, tenant: string) => Effect.Effect<unknown, unknown>
): Query<ReadonlyArray<A>> =>
  Effect.gen(function* () {
    const rows = yield* statement(yield* SqlClient.SqlClient, (yield* Tenant).id)
    return yield* Schema.decodeUnknownEffect(Schema.Array(row))(rows)
  }).pipe(Effect.orDie)

export const orders: Query<ReadonlyArray<typeof Order.Type>> = query(
  Order,
  (sql, tenant) => sql`select * from orders where tenant = ${tenant}`
)

/** Counts the refunds of an order, so that a double refund would show. Gives false if there is no such order. */
export const refund = (id: string): Query<boolean> =>
  query(
    Order,
    (sql, tenant) => sql`update orders set refunds = refunds + 1 where tenant = ${tenant} and id = ${id} returning *`
  ).pipe(Effect.map((rows) => rows.length > 0))

export const load = (id: string): Query<typeof Chat.Type> =>
  query(Chat, (sql, tenant) => sql`select * from chats where tenant = ${tenant} and id = ${id}`).pipe(
    Effect.map(([chat]) => chat ?? { messages: [], waiting: null, tokens: 0 })
  )

/** Adds the conversation's `usage` to the chat's tokens, so save each conversation once. */
export const save = (
  id: string,
  { messages, usage }: Conversation.Conversation,
  waiting: Waiting | null
): Query<void> =>
  query(Schema.Unknown, (sql, tenant) => {
    const tokens = usage.inputTokens + usage.outputTokens
    const chat = { tenant, id, messages: JSON.stringify(messages), waiting: JSON.stringify(waiting), tokens }
    return sql`insert into chats ${sql.insert(chat)} on conflict do update
      set messages = excluded.messages, waiting = excluded.waiting, tokens = tokens + excluded.tokens`
  }).pipe(Effect.asVoid)

export const forgetWaiting = (id: string): Query<void> =>
  query(
    Schema.Unknown,
    (sql, tenant) => sql`update chats set waiting = 'null' where tenant = ${tenant} and id = ${id}`
  ).pipe(Effect.asVoid)

const migrate = Effect.gen(function* () {
  const sql = yield* SqlClient.SqlClient
  yield* sql`create table if not exists orders (tenant, id, item, refunds, primary key (tenant, id))`
  yield* sql`create table if not exists chats (tenant, id, messages, waiting, tokens, primary key (tenant, id))`
  yield* sql`insert or ignore into orders values ('acme', 'A-1', 'anvil', 0), ('globex', 'G-1', 'globe', 0)`
})

export const layer = (filename: string): Layer.Layer<Database> =>
  Layer.effectDiscard(migrate).pipe(Layer.provideMerge(LibsqlClient.layer({ url: `file:${filename}` })), Layer.orDie)
