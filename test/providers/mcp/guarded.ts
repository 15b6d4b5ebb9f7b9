import { Effect, Schema } from "effect"
import { Call, Tool, Toolbox } from "effect-troupe"
import { z } from "zod"

/** Tools with output schemas, and tools that need approval. */
export const guarded = Effect.suspend(() => {
  const log: Array<string> = []
  const note = (entry: string) => Effect.sync(() => (log.push(entry), entry))
  const giving = (id: string, outputSchema: Tool.SchemaSource, result: unknown) =>
    Tool.make(id, { description: id, outputSchema, idempotent: true, execute: () => Effect.succeed(result) })
  const Weather = Schema.Struct({ degrees: Schema.Finite }).annotate({ identifier: "Weather" })
  const pay = Tool.make("pay", {
    description: "Pays",
    inputSchema: Schema.Struct({ to: Schema.String, slowly: Schema.optionalKey(Schema.Boolean) }),
    needsApproval: true,
    execute: ({ slowly, to }) =>
      slowly
        ? Effect.andThen(Call.progress(`paying ${to}`), Effect.never).pipe(Effect.onInterrupt(() => note("stopped")))
        : note(`paid ${to}`)
  })
  const payAll = Effect.forEach(["ann", "bob"], (to) => Tool.call(pay, { to }), { concurrency: 2 })
  return Toolbox.make([
    giving("named", Weather, { degrees: 18 }),
    giving("asText", Weather, '{"degrees":18}'),
    giving("odd", z.object({ "first name": z.tuple([z.string(), z.number()]) }), { "first name": ["a", 1] }),
    giving("either", Schema.Union([Weather, Schema.Struct({ error: Schema.String })]), { error: "no" }),
    giving("list", Schema.Array(Schema.Finite), [1]),
    giving("wrong", Weather, { degrees: "warm" }),
    pay,
    Tool.make("payroll", { description: "Pays everyone", execute: () => Effect.andThen(note("began"), payAll) }),
    Tool.make("log", { description: "Empties the log", execute: () => Effect.sync(() => log.splice(0).sort().join()) })
  ])
})
