import assert from "node:assert/strict"
import { Effect, Layer } from "effect"
import { Agent } from "effect-troupe"
import { Durable, DurableError } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { Reactivity } from "effect/reactivity"
import { SqlClient, SqlError, Statement } from "effect/sql"

const clerk = Agent.make("clerk", {})

const runOnce = (answer: string) => {
  const runner = Durable.layerSqlite({ filename: "runs.db", agents: [clerk] })
  const layer = Layer.provide(runner, TestModel.layer({ clerk: answer }))
  return Effect.runPromise(Effect.provide(Durable.run(clerk, "Go", { runId: "r" }), layer))
}

const reason = new SqlError.ConnectionError({ cause: new Error("it is down"), message: "it is down" })
const noDatabase = SqlClient.make({
  driver: "none",
  acquirer: Effect.fail(new SqlError.SqlError({ reason })),
  compiler: Statement.makeCompilerSqlite(),
  spanAttributes: []
})

export default async () => {
  assert.equal((await runOnce("Stored")).text, "Stored")
  assert.equal((await runOnce("Asked again")).text, "Stored")

  // A runner of a cluster loads its sockets first, so it gets as far as asking its database.
  const runner = Durable.layerCluster({ host: "127.0.0.1", port: 34_431, agents: [] }).pipe(
    Layer.provide(Layer.effect(SqlClient.SqlClient, noDatabase)),
    Layer.provide(Reactivity.layer)
  )
  await assert.rejects(Effect.runPromise(Effect.scoped(Layer.build(runner))), DurableError)
}
