// What the runs in test/fixtures/formats/journal must do, whether a state, SQLite or PostgreSQL holds them.
import { readFileSync } from "node:fs"
import { assert, expect, it } from "@effect/vitest"
import { Effect, Layer, Stream } from "effect"
import { type AgentEvent, type Call, Message, type Model } from "effect-troupe"
import { Durable, type DurableError } from "effect-troupe/durable"
import { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { type Options, scenarios } from "../fixtures/formats/journal/agents.ts"
import { remoteAgent } from "../fixtures/formats/journal/remote.ts"
import { reaching } from "./kit.ts"

export const fixture = (name: string) =>
  readFileSync(new URL(`../fixtures/formats/journal/${name}`, import.meta.url), "utf8")

interface OpenRun {
  /** What it waits for: questions, and the tools that need approval. */
  readonly pending: ReadonlyArray<string>
  /** The model calls and tool calls that are left, without its last model call. */
  readonly left: ReadonlyArray<string>
  /** The steps of its root agent's model that call a tool. */
  readonly turns: number
  readonly text: string | RegExp
  /** The input tokens of the whole run: 10 for each model call, and 200 for a remote task. */
  readonly tokens: number
}

const run = (pending: OpenRun["pending"], text: OpenRun["text"], rest: Partial<OpenRun> = {}): OpenRun => {
  const { turns = 1 } = rest
  return { pending, text, turns, left: [], tokens: 10 * (turns + 1), ...rest }
}

const shipped = "charged a #1 | shipped"

/** The runs that go on to complete. */
export const open = {
  sideBySide: run(["Sure?"], "a: charged a #1, b: charged b #1, sure"),
  sameCallTwice: run(["Sure?"], "charged a #1, charged a #2, sure"),
  twoQuestions: run(["Colour?", "Size?"], "a: red, b: large"),
  secondQuestion: run(["Size?"], "red, large"),
  nestedRun: run(["Sure?"], "charged a #1, sure", { tokens: 40 }),
  nestedApproval: run(["ship"], shipped, { left: ["ship", "model shipper 2"], tokens: 50 }),
  restartedAgent: run(["ship"], shipped, { left: ["ship", "model shaky 2"], tokens: 50 }),
  restartedTool: run(["Sure?"], "charged a #2, charged b #1, sure"),
  redactedCall: run(["ship"], "the code is redacted [checked] | shipped | shipped", {
    turns: 3,
    left: ["ship", "model redactedCall 2", "ship"]
  }),
  redactedNested: run(["Sure?"], "the code is redacted [checked], sure, large"),
  resolved: run(["transfer"], "sent 500", { left: ["transfer 500"] }),
  refused: run(["ship"], /^[^|]*"forbidden"[^|]*not authorized[^|]* \| shipped$/, { turns: 2, left: ["ship"] }),
  remoteWaiting: run(["Colour?"], "charged a #1 | painted red", { turns: 2, tokens: 230 }),
  remoteNested: run(["Colour?"], "painted red", { tokens: 220 }),
  remoteWorking: run([], "charged a #1 | built", { turns: 2, tokens: 230 }),
  killedUnsafe: run([], /^charged a #1 \| .*outcome is unknown/, { turns: 2 }),
  killedIdempotent: run([], "charged a #1 | counted", { turns: 2, left: ["count"] }),
  killedNested: run([], "charged a #1, OutcomeUnknown"),
  killedStreaming: run([], "charged a #1"),
  blocked: run([], shipped, { turns: 2, left: ["ship"] }),
  unseenAnswer: run([], shipped, { turns: 2, left: ["ship"] })
}
export type Scenario = keyof typeof open
const names = Object.keys(open) as Array<Scenario>

type Changes = Omit<Options, "remote" | "reach">

/** How the agents may have changed since the runs were stored, with no effect on them. */
export const deploys: Array<readonly [string, Changes]> = [
  ["the same agents", {}],
  ["calls and questions that start in another order", { reversed: true }],
  ["new instructions for the agents that tools run", { nestedInstructions: "Pay the bill, and say thank you." }]
]

export const subjectOf = (request: Call.InputRequest) => (request.kind === "approval" ? request.tool : request.question)

const answers: Record<string, string> = { "Colour?": "red", "Size?": "large", "Sure?": "sure" }
export const answerTo = (request: Call.InputRequest) => request.kind === "approval" || answers[request.question]!

/** The agents, their remote agent, and what really runs. With `hold`, every step that starts stays at work. */
export const deploy = Effect.fnUntraced(function* (changes: Changes = {}, hold = false) {
  const remote = yield* remoteAgent
  const log: Array<readonly [scenario: string, step: string]> = []
  const reach = (scenario: string, step: string) =>
    hold ? Effect.never : Effect.sync(() => void log.push([scenario, step]))
  // A handler that has not finished runs from the top at each replay, so it does not count.
  const ran = (scenario: string) => log.flatMap(([of, step]) => (of === scenario && step !== "handle" ? [step] : []))
  return { ...scenarios({ ...changes, remote: remote.agent, reach }), remote, ran }
})

const rowsOf = (dump: string, table: string, values: string) =>
  Array.from(dump.matchAll(new RegExp(`^INSERT INTO (?:public\\.)?${table} VALUES ?\\(${values}\\);$`, "gm")))

/** A run's events, read from the text of a dump. */
export const storedEvents = (dump: string, runId: string): Array<AgentEvent.AgentEvent & { offset: number }> =>
  rowsOf(dump, "troupe_events", `'${runId}', ?(\\d+), ?'[^']*', ?'(.*)'`)
    .map(([, offset, json]) => ({ ...JSON.parse(json!.replaceAll("''", "'")), offset: Number(offset) }))
    .sort((a, b) => a.offset - b.offset)

const storedRequestIds = (dump: string, runId: string) =>
  rowsOf(dump, "troupe_requests", `'${runId}', ?'([^']*)',.*NULL`).map(([, id]) => id)

/** Checks a run's result, what ran to get it, and all its events: those from before it was stored, and those since. */
export const expectFinished = (
  scenario: Scenario,
  result: Pick<NonNullable<Durable.Status["result"]>, "text" | "usage">,
  ran: ReadonlyArray<string>,
  events: ReadonlyArray<AgentEvent.AgentEvent>
) => {
  const { left, text, tokens, turns } = open[scenario]
  expect({ text: result.text, usage: result.usage, ran }, scenario).toMatchObject({
    text: typeof text === "string" ? text : expect.stringMatching(text),
    usage: { inputTokens: tokens, outputTokens: tokens / 10 },
    ran: [...left, `model ${scenario} ${turns}`]
  })

  const labels = events.flatMap((event) => {
    if (event._tag === "TextDelta") return []
    if (event._tag === "InputRequested") return [`InputRequested ${event.request.id}`]
    return [`${event._tag} ${event._tag === "InputAnswered" ? event.requestId : event.key}`]
  })
  // An agent that is restarted does start twice.
  const repeats = scenario === "restartedAgent" ? ["AgentStarted 0/0.0.0"] : []
  expect(
    labels.filter((label, at) => labels.indexOf(label) < at),
    scenario
  ).toEqual(repeats)

  const keysOf = (tag: string) =>
    labels.flatMap((label) => (label.startsWith(`${tag} `) ? [label.slice(tag.length)] : []))
  assert.sameMembers(keysOf("ToolFinished"), keysOf("ToolStarted"), scenario)
  assert.sameMembers(keysOf("InputAnswered"), keysOf("InputRequested"), scenario)
  assert.strictEqual(labels.at(-1), "AgentFinished 0", scenario)

  // What a reader of the last reply is left with, since `Retrying` voids what came before it.
  const streamed = events
    .filter(({ key }) => key === `0/0.${turns}`)
    .reduce((sum, event) => (event._tag === "Retrying" ? "" : event._tag === "TextDelta" ? sum + event.text : sum), "")
  assert.strictEqual(streamed, result.text, scenario)
}

/** Sends a dump one statement at a time, in a transaction of the client's own. */
export const load = (dump: string) => {
  const statements = dump.split(";\n").filter((statement) => /^(CREATE|ALTER|INSERT|DELETE|SELECT)/.test(statement))
  return SqlClient.use((sql) => sql.withTransaction(Effect.forEach(statements, (each) => sql.unsafe(each))))
}

type Agents = ReturnType<typeof scenarios>["agents"]

/** Puts a dump in a new database, and gives the ways to start a runner on that and to query it. */
type Restore = (dump: string) => Effect.Effect<
  {
    readonly runner: (agents: Agents) => Layer.Layer<Durable.Durable, DurableError | SqlError, Model.Model>
    readonly client: Layer.Layer<SqlClient, unknown>
  },
  unknown
>

/** Every table's name, with its rows. */
const contents = Effect.gen(function* () {
  const sql = yield* SqlClient
  const tables = yield* sql.onDialectOrElse({
    pg: () =>
      sql<{ name: string }>`select tablename::text as name from pg_tables where schemaname = 'public' order by 1`,
    orElse: () => sql<{ name: string }>`select name from sqlite_master where type = 'table' order by 1`
  })
  const withRows = ({ name }: { name: string }) =>
    Effect.map(sql`select * from ${sql(name)}`, (rows) => [name, rows] as const)
  return Object.fromEntries(yield* Effect.forEach(tables, withRows))
})

const eventsOf = (runId: string, offset = 0) => Stream.runCollect(Durable.events(runId, { offset, follow: false }))

/** Adds the tests that every kind of database must pass. */
export const testDatabase = (dump: string, restore: Restore) => {
  const setUp = Effect.fnUntraced(function* (changes?: Changes, hold?: boolean) {
    const deployed = yield* deploy(changes, hold)
    const runner = Layer.provide((yield* restore(dump)).runner(deployed.agents), deployed.layer)
    return { ...deployed, withRunner: Effect.provide(runner) }
  })

  it.live("lists every run with its status, its pending requests and its events at their offsets", () =>
    Effect.gen(function* () {
      const { withRunner } = yield* setUp({ lostTool: true }, true)
      yield* Effect.gen(function* () {
        // A runner that starts tries these three again at once.
        yield* reaching("blocked", "blocked")
        yield* reaching("cancelling", "cancelled")
        yield* reaching("badConversation", "failed")

        const runs = yield* Durable.list()
        const listed = runs.map(({ pending, runId, status }) => [runId, [status, ...pending.map(subjectOf)]])
        const waits = ({ pending }: OpenRun) => [pending.length > 0 ? "waiting" : "running", ...pending]
        expect(Object.fromEntries(listed)).toEqual({
          ...Object.fromEntries(names.map((name) => [name, waits(open[name])])),
          blocked: ["blocked"],
          completed: ["completed"],
          failed: ["failed"],
          cancelled: ["cancelled"],
          cancelling: ["cancelled"],
          badConversation: ["failed"]
        })

        for (const { agentId, pending, runId, status } of runs) {
          assert.strictEqual(agentId, runId)
          if (status === "waiting")
            assert.sameMembers(
              pending.map(({ id }) => id),
              storedRequestIds(dump, runId)
            )
          const stored = storedEvents(dump, runId)
          if (runId !== "badConversation") assert.isNotEmpty(stored, runId)
          // A run that was at work may have added more by now.
          const end = status === "running" || runId === "cancelling" ? stored.length : undefined
          expect((yield* eventsOf(runId)).slice(0, end), runId).toEqual(stored)
          expect((yield* eventsOf(runId, 2)).slice(0, 1), runId).toEqual(stored.slice(2, 3))
        }
      }).pipe(withRunner)
    })
  )

  it.live("gives the results of the runs that had ended, and runs nothing of them", () =>
    Effect.gen(function* () {
      const { ran, withRunner } = yield* setUp()
      const ended = ["completed", "failed", "cancelled"]
      expect(yield* withRunner(Effect.forEach(ended, Durable.status))).toMatchObject([
        { result: { text: "charged a #1", usage: { inputTokens: 20 }, messages: { length: 4 } } },
        { error: { reason: { _tag: "MaxSteps", maxSteps: 2 }, usage: { inputTokens: 20 } } },
        { error: { reason: { _tag: "Cancelled" }, usage: { inputTokens: 20 }, messages: { length: 5 } } }
      ])
      assert.isEmpty(ended.flatMap(ran))
    })
  )

  it.live("fails a run whose conversation can never be used, and says why", () =>
    Effect.gen(function* () {
      const { ran, withRunner } = yield* setUp()
      const { error } = yield* withRunner(reaching("badConversation", "failed"))

      assert.include(error?.message, "follows no open call")
      assert.isEmpty(ran("badConversation"))
    })
  )

  it.live("is refused as damaged, and left as it was, if the steps of an open run cannot be found", () =>
    Effect.gen(function* () {
      const { agents, layer, ran } = yield* deploy()
      const damaged = dump.replace(/^INSERT INTO \S+_messages .*'run', ?'\{"runId":"nestedRun".*\n/m, "")
      assert.isBelow(damaged.length, dump.length)
      const { client, runner } = yield* restore(damaged)
      const before = yield* Effect.provide(contents, client)
      const started = yield* Effect.result(Effect.provide(Effect.void, Layer.provide(runner(agents), layer)))

      expect(started).toMatchObject({ failure: { reason: { _tag: "Damaged", runId: "nestedRun" } } })
      const after = yield* Effect.provide(contents, client)
      expect(after).toEqual(before)
      expect(after.troupe_format?.map(({ version }) => Number(version))).toEqual([1])
      assert.isEmpty(names.flatMap(ran))
    })
  )

  it.live.each(deploys)("finishes every open run with %s, and repeats no step or event", ([, changes]) =>
    Effect.gen(function* () {
      const { ran, remote, withRunner } = yield* setUp(changes)
      remote.finish()
      const answerOnce = Effect.fnUntraced(function* (runId: string) {
        const { pending } = yield* Durable.status(runId)
        for (const request of pending) yield* Durable.answer(runId, request.id, answerTo(request))
        yield* Effect.repeat(Effect.delay(Durable.status(runId), 10), { while: ({ status }) => status === "running" })
      })
      // Two of the runs wait again. The second runner replays what the first has made of their old records.
      yield* withRunner(Effect.andThen(reaching("cancelling", "cancelled"), Effect.forEach(names, answerOnce)))
      yield* Effect.gen(function* () {
        for (const runId of names) {
          yield* answerOnce(runId)
          const { error, result, status } = yield* Durable.status(runId)
          assert(result, `"${runId}" is ${status}: ${error?.message}`)
          const [stored, events] = [storedEvents(dump, runId), yield* eventsOf(runId)]
          expect(events.slice(0, stored.length), runId).toEqual(stored)
          expectFinished(runId, result, ran(runId), events)
        }
      }).pipe(withRunner)
      assert.sameMembers(remote.log, [
        "answer task-remoteWaiting",
        "answer task-remoteNested",
        "cancel task-cancelling"
      ])
    })
  )

  it.live.each([
    ["a waiting run that is cancelled now", "remoteWaiting"],
    ["a run whose cancel was stored just before the kill", "cancelling"]
  ] as const)("cancels the remote task of %s, and gives its messages and usage so far", ([, runId]) =>
    Effect.gen(function* () {
      const { ran, remote, withRunner } = yield* setUp()
      const cancel = runId === "cancelling" ? Effect.void : Durable.cancel(runId)
      const { error, pending } = yield* withRunner(Effect.andThen(cancel, reaching(runId, "cancelled")))

      assert(error?._tag === "RunError")
      expect(error).toMatchObject({ reason: { _tag: "Cancelled" }, usage: { inputTokens: 120, outputTokens: 12 } })
      expect(error.messages.map(({ parts, role }) => [role, Message.toText(parts)])).toEqual([
        ["user", "Go"],
        ["assistant", ""],
        ["tool", "charged a #1"],
        ["assistant", ""],
        ["tool", expect.stringMatching(/cancelled/i)]
      ])
      expect(remote.log.filter((line) => line.endsWith(runId))).toEqual([`cancel task-${runId}`])
      assert.isEmpty([...pending, ...ran(runId)])
    })
  )
}
