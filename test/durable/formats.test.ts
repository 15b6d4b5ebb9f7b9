import { readFileSync } from "node:fs"
import { LibsqlClient } from "@effect/sql-libsql"
import { assert, expect, it } from "@effect/vitest"
import { Effect, Layer, Stream } from "effect"
import { Agent, Conversation } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { SqlClient } from "effect/sql/SqlClient"
import { options, shop } from "../fixtures/formats/shop.ts"
import { depot } from "../fixtures/formats/inFlight/depot.ts"
import { reaching, scratchFile } from "./kit.ts"

const fixture = (name: string) => readFileSync(new URL(`../fixtures/formats/${name}`, import.meta.url), "utf8")

const approval = { kind: "approval", path: ["support", "billing"], tool: "refund", input: { order: "A-1" } }
const leftToDo = ["refund A-1", "model billing", "model support"]
const finished = {
  text: [
    '{"euros":30}',
    'Tool "notify" failed: the mail server is down',
    '{"context":{"plan":"pro"},"metadata":{"user":"7"}}'
  ].join("\n"),
  usage: { inputTokens: 50, outputTokens: 5 }
}

it.live("resumes a suspended state of format 1, and repeats none of its steps", () => {
  const log: Array<string> = []
  const { model, support } = shop(log)
  const [state, { context }] = [fixture("state-1.json"), options]
  return Effect.gen(function* () {
    const { reason } = yield* Effect.flip(Agent.resume(support, state, {}, { context }))
    assert(reason._tag === "Suspended")
    expect(reason.pending).toMatchObject([approval])

    expect(yield* Agent.resume(support, state, { [reason.pending[0]!.id]: true }, { context })).toMatchObject(finished)
    assert.deepStrictEqual(log, leftToDo)
  }).pipe(Effect.provide(model))
})

/** A new file that holds the dump. */
const fileOf = (dump: string) => {
  const filename = scratchFile()
  // The driver takes one statement at a time, and makes its own transactions.
  const statements = dump.split(";\n").filter((statement) => /^(CREATE|INSERT|DELETE)/.test(statement))
  const load = SqlClient.use((sql) => sql.withTransaction(Effect.forEach(statements, (each) => sql.unsafe(each))))
  return Effect.as(Effect.provide(load, LibsqlClient.layer({ url: `file:${filename}` })), filename)
}

const restored = (dump: string, { greeter, hasty, model, support }: ReturnType<typeof shop>) =>
  Layer.unwrap(
    Effect.map(fileOf(dump), (filename) =>
      Layer.provide(Durable.layerSqlite({ filename, agents: [greeter, hasty, support] }), model)
    )
  )

it.live("reads the ended runs in a database of format 1, and runs nothing", () => {
  const log: Array<string> = []
  const agents = shop(log)
  return Effect.gen(function* () {
    const runs = yield* Durable.list()
    expect(runs.map(({ status }) => status)).toEqual(["waiting", "failed", "completed"])
    expect(yield* Durable.run(agents.greeter, "Hi", { runId: "completed" })).toMatchObject({
      output: "Hello, Zoë.",
      usage: { inputTokens: 10 }
    })
    expect(yield* Effect.flip(Durable.run(agents.hasty, "Hi", { runId: "failed" }))).toMatchObject({
      _tag: "RunError",
      reason: { _tag: "MaxSteps", maxSteps: 1 }
    })
    assert.strictEqual(yield* Durable.prune({ olderThan: 0 }), 2)
    assert.isEmpty(log)
  }).pipe(Effect.provide(restored(fixture("database-1.sql"), agents)))
})

it.live("finishes the waiting run in a database of format 1, and repeats no step or event", () => {
  const log: Array<string> = []
  const agents = shop(log)
  const runId = "waiting"
  return Effect.gen(function* () {
    const { pending } = yield* Durable.status(runId)
    expect(pending).toMatchObject([approval])
    yield* Durable.answer(runId, pending[0]!.id, true)

    expect(yield* Durable.run(agents.support, "Refund A-1", { ...options, runId })).toMatchObject(finished)
    assert.deepStrictEqual(log, leftToDo)
    const tags = (yield* Stream.runCollect(Durable.events(runId))).map(({ _tag }) => _tag)
    const count = (tag: string) => tags.filter((each) => each === tag).length
    expect(["AgentStarted", "StepFinished", "ToolFinished", "Progress", "InputRequested"].map(count)).toEqual([
      2, 5, 4, 1, 1
    ])
  }).pipe(Effect.provide(restored(fixture("database-1.sql"), agents)))
})

it.live("takes up the runs that were at work in a database of format 1, each at the step that was cut off", () =>
  Effect.gen(function* () {
    const log: Array<string> = []
    const { agent, model } = depot((runId, step) => Effect.sync(() => void log.push(`${runId}: ${step}`)))
    const filename = yield* fileOf(fixture("inFlight/database-1.sql"))
    const ended = yield* Effect.all([
      reaching("model", "completed"),
      reaching("count", "completed"),
      reaching("ship", "completed"),
      reaching("deadline", "failed")
    ]).pipe(Effect.provide(Layer.provide(Durable.layerSqlite({ filename, agents: [agent] }), model)))

    expect(ended).toMatchObject([
      { result: { text: "pack done | count done | ship done" } },
      { result: { text: "pack done | count done | ship done" } },
      { result: { text: expect.stringMatching(/^pack done \| count done \| .*outcome is unknown/) } },
      { error: { reason: { _tag: "TimedOut" } } }
    ])
    assert.sameMembers(log, [
      "model: model",
      "count: count",
      "count: before ship",
      "count: ship",
      "count: model",
      "ship: model"
    ])
  })
)

it.live.each([
  ["execution id", /\b[0-9a-f]{32}\b/g, (id: string) => id.slice(1) + id[0]],
  ["key", /\/run\/'/g, () => "/run/0'"],
  ["shard", /(?<='default:)\d+/g, (shard: string) => String((Number(shard) % 300) + 1)]
] as const)(
  "finishes an open run, and repeats no step, though the installed effect derives its %s otherwise",
  ([, ours, other]) => {
    const log: Array<string> = []
    const agents = shop(log)
    return Effect.gen(function* () {
      const { pending } = yield* Durable.status("waiting")
      yield* Durable.answer("waiting", pending[0]!.id, true)

      expect((yield* reaching("waiting", "completed")).result).toMatchObject(finished)
      assert.deepStrictEqual(log, leftToDo)
    }).pipe(Effect.provide(restored(fixture("database-1.sql").replace(ours, other), agents)))
  }
)

it.live("passes over the kinds of event that a later release has added, but not over a damaged one", () => {
  const dump = fixture("database-1.sql")
    .replace('{"_tag":"TextDelta"', '{"_tag":"Hummed"')
    .replace('{"_tag":"ToolStarted","name":"lookup"', '{"_tag":"ToolStarted","name":7')
  return Effect.gen(function* () {
    const events = yield* Stream.runCollect(Durable.events("completed"))
    expect(events.map(({ offset }) => offset)).toEqual([0, 2, 3])
    expect(yield* Effect.flip(Stream.runDrain(Durable.events("failed")))).toMatchObject({ reason: { _tag: "Damaged" } })
  }).pipe(Effect.provide(restored(dump, shop())))
})

it.effect("gives a model a stored conversation as it was, with every kind of part and its providerData", () =>
  Effect.gen(function* () {
    const stored = JSON.parse(fixture("conversation.json"))
    yield* Agent.run(Agent.make("analyst"), "And then?", { conversation: Conversation.make(stored) })

    const { messages } = (yield* TestModel.requests)[0]!
    assert.deepStrictEqual(messages.slice(0, -1), stored)
    expect(new Set(messages.flatMap(({ parts }) => parts.map(({ type }) => type)))).toEqual(
      new Set(["text", "data", "file"])
    )
    expect(messages[1]).toMatchObject({ providerData: { test: [{ signature: "c2lnbmVk" }] } })
  }).pipe(Effect.provide(TestModel.layer({ analyst: "They fell." })))
)
