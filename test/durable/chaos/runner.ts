/** A runner of the chaos workload on a SQLite file. */
import { Layer } from "effect"
import { Durable } from "effect-troupe/durable"
import { serve } from "./serve.ts"
import { leadWith, services } from "./workload.ts"

const [log = "", filename = ""] = process.argv.slice(2)
const lead = leadWith(log)

await serve(lead, Layer.provide(Durable.layerSqlite({ filename, agents: [lead] }), services))
