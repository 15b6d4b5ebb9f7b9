import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { Durable } from "effect-troupe/durable"
import { SqlClient, Statement } from "effect/sql"
import { clerk } from "../thread/kit.ts"
import { freePort, newDatabase, postgres } from "./kit.ts"

// With no statistics, as with those of many short threads, the planner expects a thread to have a row or two.
it.live("reads only the end of a long thread for a turn, though PostgreSQL takes the thread for a short one", () =>
  Effect.gen(function* () {
    const { agent, thread } = clerk({ compaction: { at: 100, keep: 2 } })
    const [url, port] = yield* Effect.promise(() => Promise.all([newDatabase(), freePort()]))
    const statements = new Map<string, ReadonlyArray<unknown>>()
    const recorded = Layer.succeed(Statement.CurrentTransformer, (statement) =>
      Effect.sync(() => (statements.set(...statement.compile()), statement))
    )
    const runner = Durable.layerCluster({ host: "127.0.0.1", port, agents: [agent] })

    yield* Effect.gen(function* () {
      const sql = yield* SqlClient.SqlClient
      for (const table of ["troupe_history", "troupe_sent"]) {
        yield* sql`alter table ${sql(table)} set (autovacuum_enabled = false)`
      }
      for (let turn = 0; turn < 60; turn++) yield* thread.run("word ".repeat(100), { messageId: `m${turn}` })

      const reads = [...statements].filter(([text]) => /select[^]* from troupe_(history|sent)/.test(text))
      const long: Array<string> = []
      for (const [text, values] of reads) {
        const plan = JSON.stringify(yield* sql.unsafe(`explain analyze ${text}`, values))
        const counts = Array.from(plan.matchAll(/(?:actual \S+ rows=|Removed by Filter: )(\d+)/g), ([, n]) => Number(n))
        if (Math.max(...counts) > 20) long.push(plan)
      }
      expect(reads.length).toBeGreaterThan(4)
      expect(long).toEqual([])
    }).pipe(Effect.provide(runner.pipe(Layer.provideMerge([postgres(url), recorded]))))
  })
)
