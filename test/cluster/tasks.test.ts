import { Layer } from "effect"
import { Durable } from "effect-troupe/durable"
import { durableSuite } from "../a2a/durableSuite.ts"
import { freePort, newDatabase, postgres, query } from "./kit.ts"

durableSuite(async () => {
  const url = await newDatabase()
  const ours = "select tablename from pg_tables where tablename like 'troupe%' and tablename not like 'troupe_engine%'"
  const dump = async () => {
    const tables = await query<{ tablename: string }>(url, ours)
    return JSON.stringify(
      await query(url, tables.map((it) => `select t::text from ${it.tablename} t`).join(" union all "))
    )
  }
  return {
    isShared: true,
    dump,
    layer: async (agents) =>
      Layer.provide(
        Durable.layerCluster({ host: "127.0.0.1", port: await freePort(), agents }),
        Layer.orDie(postgres(url))
      )
  }
})
