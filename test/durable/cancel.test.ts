import { assert, describe, expect, it } from "@effect/vitest"
import { Clock, Effect, Logger } from "effect"
import { Agent, AgentClient, AgentServer, Call, Executor, Message, Tool } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { ask, tokens, tool } from "../agent/kit.ts"
import { asyncSchema, delegating, handling, type Lead, scripted, ship, subjectOf } from "../agent/teams.ts"
import { reaching } from "./kit.ts"
import { database, runId } from "./storedRuns.ts"

const { call } = TestModel

/** Serves the agent "far", which spends 10 tokens and then asks a question. */
const serveFar = Effect.gen(function* () {
  const log: Array<string> = []
  /** The `authorization` header of each request. */
  const credentials: Array<string | undefined> = []
  const work = Effect.onInterrupt(Call.ask("Colour?"), () => Effect.sync(() => log.push("cancelled")))
  const server = yield* AgentServer.make(handling(work, "far"), {
    authenticate: ({ headers }) => (credentials.push(headers.authorization), "anyone")
  })
  yield* Effect.addFinalizer(() => server.shutdown({ timeout: 0 }))
  const connect = (authorization = "Bearer first") =>
    AgentClient.connect(server.address, { headers: { authorization } })
  return { server, connect, credentials, log }
})

/** The real clock, which `skipADay` puts forward. A runner polls, so it cannot work under `TestClock`. */
const skippingClock = Effect.map(Clock.Clock, (real) => {
  let skipped = 0
  const now = () => real.currentTimeMillisUnsafe() + skipped
  const clock: Clock.Clock = Object.create(real, {
    currentTimeMillisUnsafe: { value: now },
    currentTimeMillis: { value: Effect.sync(now) }
  })
  return { onClock: Effect.provideService(Clock.Clock, clock), skipADay: Effect.sync(() => (skipped += 86_400_000)) }
})

const endings = [
  ["a cancel", "cancelled", "Cancelled"],
  ["its deadline", "failed", "TimedOut"]
] as const

describe.each(endings)("when %s ends a durable run that waits,", (_, status, reason) => {
  /** Starts a run in a process that stops once the run waits. `end` then ends it, in a runner from `withRunner`. */
  const waitingRun = Effect.fnUntraced(function* (lead: Lead) {
    const db = database()
    const { onClock, skipADay } = yield* skippingClock
    const start = Durable.start(lead, "Go", { runId, timeout: "1 hour" })
    const { pending } = yield* db.withRunner(lead)(Effect.andThen(start, db.stopped))
    assert.isNotEmpty(pending)

    const end = Effect.gen(function* () {
      yield* status === "cancelled" ? Durable.cancel(runId) : skipADay
      const { error, pending } = yield* reaching(runId, status)
      assert(error?._tag === "RunError")
      assert.deepStrictEqual([error.reason._tag, pending], [reason, []])
      return error
    })
    const withRunner =
      (agent: Lead) =>
      <A, E>(effect: Effect.Effect<A, E, Durable.Durable>) =>
        onClock(db.withRunner(agent)(effect))
    /** Ends the run in a later process, which has only `agent`. The deadline passes while no runner is up. */
    const endWith = (agent: Lead) =>
      Effect.andThen(status === "failed" ? skipADay : Effect.void, withRunner(agent)(end))
    /** Wakes the run by approving "ship", in a runner whose agent no longer fits it. */
    const block = Effect.gen(function* () {
      yield* Durable.answer(runId, pending.find((request) => subjectOf(request) === "ship")!.id, true)
      assert.strictEqual((yield* db.stopped).status, "blocked")
    })
    return { contents: db.contents, block, end, endWith, withRunner }
  })

  const stranger = scripted("stranger", [], [])
  const look = tool("look", Effect.succeed("looked"))
  const checked = Tool.make("checked", {
    description: "Has an async schema",
    inputSchema: asyncSchema,
    execute: () => Effect.succeed("checked")
  })
  /** Waits for both "far" and an approval. Without `look` it no longer fits its run. */
  const overFar = (far: Agent.Agent, tools = [look]) =>
    scripted("lead", [...tools, far, ship], [call("look"), [ask("far"), call("ship")]])

  describe("its remote task is cancelled", () => {
    const belowAsyncSchema = (far: Agent.Agent) => {
      const clerk = scripted("clerk", [far], [ask("far")])
      const { inputSchema } = checked
      return scripted(
        "lead",
        [{ ...clerk, tools: clerk.tools.map((skill) => ({ ...skill, inputSchema })) }],
        [ask("clerk")]
      )
    }
    const leads: Array<readonly [string, (far: Agent.Agent) => Lead]> = [
      ["below a sub-agent", (far) => delegating(scripted("clerk", [far], [ask("far")]))],
      ["below an async schema", belowAsyncSchema],
      ["after a call with an async schema", (far) => scripted("lead", [checked, far], [call("checked"), ask("far")])],
      ["inside a hand-written tool", (far) => handling(Agent.call(far, "ask", { message: "Go" }))],
      ["below an agent that a tool runs", (far) => handling(Agent.run(scripted("clerk", [far], [ask("far")]), "Go"))]
    ]

    it.live.each(leads)("%s", ([, leadOver]) =>
      Effect.gen(function* () {
        const { connect, log } = yield* serveFar
        const lead = leadOver(yield* connect())
        const { endWith } = yield* waitingRun(lead)
        assert.isEmpty(log)
        yield* endWith(lead)

        assert.deepStrictEqual(log, ["cancelled"])
      })
    )

    it.live("by a runner that was up meanwhile, and its tokens are counted", () =>
      Effect.gen(function* () {
        const { connect, log } = yield* serveFar
        const lead = overFar(yield* connect())
        const { end, withRunner } = yield* waitingRun(lead)
        const error = yield* withRunner(lead)(end)

        assert.deepStrictEqual(log, ["cancelled"])
        assert.strictEqual(tokens(error), 30)
      })
    )

    it.live("though the run is blocked", () =>
      Effect.gen(function* () {
        const { connect, log } = yield* serveFar
        const far = yield* connect()
        const { block, end, withRunner } = yield* waitingRun(overFar(far))
        const error = yield* withRunner(overFar(far, []))(Effect.andThen(block, end))

        assert.deepStrictEqual(log, ["cancelled"])
        assert.strictEqual(tokens(error), 30)
      })
    )

    it.live("with the headers that the runner's agent has now", () =>
      Effect.gen(function* () {
        const { connect, credentials, log } = yield* serveFar
        const { endWith } = yield* waitingRun(overFar(yield* connect("Bearer first")))
        const rotated = overFar(yield* connect("Bearer second"))
        credentials.length = 0
        yield* endWith(rotated)

        assert.deepStrictEqual([log, [...new Set(credentials)]], [["cancelled"], ["Bearer second"]])
      })
    )

    it.live.each(["is gone", "now calls another origin"])("with no headers, if the run's agent %s", (change) =>
      Effect.gen(function* () {
        const [{ connect, credentials, log }, elsewhere] = [yield* serveFar, yield* serveFar]
        const { endWith } = yield* waitingRun(overFar(yield* connect()))
        credentials.length = 0
        yield* endWith(change === "is gone" ? stranger : overFar(yield* elsewhere.connect("Bearer elsewhere")))

        assert.deepStrictEqual([log, [...new Set(credentials)]], [["cancelled"], [undefined]])
        assert.isEmpty(elsewhere.credentials)
      })
    )

    it.live("though neither its headers nor the query of its URL were stored", () =>
      Effect.gen(function* () {
        const { log, server } = yield* serveFar
        const protocol = { ...server.card.protocol, url: `${server.card.protocol!.url}?signature=hush-query` }
        const headers = { authorization: "Bearer hush-header", "x-tenant": "hush-tenant" }
        const lead = overFar(yield* AgentClient.fromCard({ ...server.card, protocol }, { headers }))
        const { contents, endWith } = yield* waitingRun(lead)
        const whileWaiting = yield* contents
        yield* endWith(lead)

        assert.deepStrictEqual(log, ["cancelled"])
        assert.isNull(/hush-\w+/.exec(whileWaiting + (yield* contents))?.[0] ?? null)
      })
    )

    it.live("or, if its server is down, is logged as left to expire, and the run's error says so", () =>
      Effect.gen(function* () {
        const { connect, server } = yield* serveFar
        const lead = overFar(yield* connect())
        const { endWith } = yield* waitingRun(lead)
        yield* server.shutdown({ timeout: 0 })
        const lines: Array<string> = []
        const { message } = yield* Effect.provide(
          endWith(lead),
          Logger.layer([Logger.map(Logger.formatLogFmt, (line) => lines.push(line))])
        )

        assert.match(message, /its cancel was not acknowledged \(the task ".+" on "far"/)
        assert.lengthOf(
          lines.filter((line) => line.includes("far")),
          1
        )
      })
    )
  })

  describe("its error holds all its messages and tokens", () => {
    const waitsAfter = (first: Tool.Tool, id = "lead") => scripted(id, [first, ship], [call(first.id), call("ship")])
    const textsOf = (messages: ReadonlyArray<Message.Message>) =>
      messages.map(({ parts, role }) => `${role}: ${Message.toText(parts)}`)
    const cancelled = expect.stringMatching(/^tool: .*cancelled/)
    const after = (result: string) => ["user: Go", "assistant: ", `tool: ${result}`, "assistant: ", cancelled]
    const inOneCall = ["user: Go", "assistant: ", cancelled]
    const clerk = waitsAfter(checked, "clerk")

    it.live.each([
      ["after a call with an async schema", waitsAfter(checked), after("checked"), 20],
      ["with those of a sub-agent that waits", delegating(clerk), inOneCall, 30],
      ["with those of an agent that a tool runs", handling(Agent.run(clerk, "Go")), inOneCall, 30],
      [
        "with the result of a call that had finished beside the one that waits",
        scripted("lead", [ship, checked], [[call("ship"), call("checked")]]),
        [...inOneCall, "tool: checked"],
        10
      ]
    ] as const)("%s", ([, lead, messages, spent]) =>
      Effect.gen(function* () {
        const error = yield* (yield* waitingRun(lead)).endWith(lead)

        expect(textsOf(error.messages)).toEqual(messages)
        assert.strictEqual(tokens(error), spent)
      })
    )

    it.live("though its agent is gone", () =>
      Effect.gen(function* () {
        const error = yield* (yield* waitingRun(waitsAfter(look))).endWith(stranger)

        expect(textsOf(error.messages)).toEqual(after("looked"))
        assert.strictEqual(tokens(error), 20)
      })
    )

    it.live("though it is blocked", () =>
      Effect.gen(function* () {
        const { block, end, withRunner } = yield* waitingRun(waitsAfter(look))
        const error = yield* withRunner(scripted("lead", [ship], []))(Effect.andThen(block, end))

        expect(textsOf(error.messages)).toEqual(after("looked"))
        assert.strictEqual(tokens(error), 20)
      })
    )
  })

  it.live("no model, handler, schema, gate or middleware runs", () =>
    Effect.gen(function* () {
      const ran: Array<string> = []
      const noting = <A>(what: string, value: A) => (ran.push(what), value)
      const watched = (id: string, work: Effect.Effect<unknown, unknown>) =>
        Tool.make(id, {
          description: id,
          inputSchema: { jsonSchema: { type: "object" }, parse: (input: unknown) => noting("schema", input) },
          active: () => noting("active", true),
          resolve: (input) => noting("resolve", input),
          authorize: () => noting("authorize", true),
          needsApproval: () => noting("needsApproval", false),
          execute: () => noting("handler", work)
        })
      const tools = [watched("done", Effect.void), watched("open", Call.ask("Sure?"))]
      const lead = delegating(scripted("clerk", tools, [call("done"), call("open")], { asked: ran }))
      const { endWith } = yield* waitingRun(lead)
      assert.includeMembers(ran, ["clerk", "schema", "active", "resolve", "authorize", "needsApproval", "handler"])
      ran.length = 0
      yield* Effect.provide(
        endWith(lead),
        Executor.layer((_, run) => noting("middleware", run))
      )

      assert.deepStrictEqual(ran, [])
    })
  )
})
