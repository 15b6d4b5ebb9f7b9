import { Effect, Layer } from "effect"
import { Durable } from "effect-troupe/durable"
import type { NewSite } from "../operating/kit.ts"
import { freePort, newDatabase, postgres } from "./kit.ts"

export const onPostgres: NewSite = Effect.promise(async () => {
  const [db, port] = [await newDatabase(), await freePort()]
  return {
    db,
    runner: (agents) => Layer.provide(Durable.layerCluster({ host: "127.0.0.1", port, agents }), postgres(db)),
    client: Layer.provide(Durable.layerClient({}), postgres(db)),
    sql: postgres(db),
    messages: "troupe_engine_messages"
  }
})
