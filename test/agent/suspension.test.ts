import { assert, describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Agent, type AgentEvent, Call, type CatalogError, type RunError, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { z } from "zod"
import { ask, inTime, report, spending, tool } from "./kit.ts"

const { call } = TestModel

/** The state as it comes back from a database that sorts keys. */
const stored = (state: unknown) =>
  JSON.parse(JSON.stringify(state), (_, value) =>
    value?.constructor === Object
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => a.length - b.length))
      : value
  )

const suspended = <A, R>(run: Effect.Effect<A, RunError | CatalogError, R>) =>
  Effect.map(inTime(Effect.flip(run)), ({ message, reason }) => {
    assert(reason._tag === "Suspended", message)
    return { pending: reason.pending, id: reason.pending[0]!.id, state: stored(reason.state) }
  })

const shop = (options: { authorize?: () => boolean; more?: Array<Tool.Tool>; without?: string } = {}) => {
  const log: Array<string> = []
  const refund = Tool.fromPromise("refund", {
    description: "Refunds",
    inputSchema: z.object({ order: z.number() }),
    needsApproval: true,
    authorize: options.authorize,
    execute: ({ order }) => (log.push(`refund ${order}`), `refunded ${order}`)
  })
  const mail = tool(
    "mail",
    Effect.delay(
      Effect.sync(() => (log.push("mail"), "sent")),
      "1 minute"
    )
  )
  const clerk = Agent.make("clerk", {
    tools: [refund, ...(options.more ?? [])].filter(({ id }) => id !== options.without)
  })
  return { log, lead: Agent.make("lead", { tools: [clerk, Agent.make("mailer", { tools: [mail] })] }) }
}

const scripted = (clerk: Array<TestModel.Entry> = [spending(10, call("refund", { order: 7 })), report]) =>
  Effect.provide(
    TestModel.layer({ lead: [[ask("clerk"), ask("mailer")], report], clerk, mailer: [call("mail"), report] })
  )

describe("a run that needs a person", () => {
  it.effect("lets its other branches finish, and resumes with no step or event twice", () =>
    Effect.gen(function* () {
      const [whole, parts] = [new Array<AgentEvent>(), new Array<AgentEvent>()]
      const { lead, log } = shop()
      const { id, pending, state } = yield* suspended(
        Agent.run(lead, "Hi", { onInput: "suspend", onEvent: (event) => parts.push(event) })
      ).pipe(scripted())
      expect(pending).toMatchObject([
        { kind: "approval", tool: "refund", input: { order: 7 }, path: ["lead", "clerk"] }
      ])
      assert.deepStrictEqual(log, ["mail"])

      const [result, requests] = yield* Effect.all([
        Agent.resume(lead, state, { [id]: true }, { onEvent: (event) => parts.push(event) }),
        TestModel.requests
      ]).pipe(scripted([call("refund", { order: 999 }), report]))
      assert.deepStrictEqual(log, ["mail", "refund 7"])
      assert.deepStrictEqual(
        requests.map(({ agentId }) => agentId),
        ["clerk", "lead"]
      )

      const unbroken = yield* inTime(
        Agent.run(shop().lead, "Hi", { onInput: () => true, onEvent: (event) => whole.push(event) })
      ).pipe(scripted())
      const names = (events: Array<AgentEvent>) => events.map(({ _tag, key }) => `${key} ${_tag}`).sort()
      assert.deepStrictEqual(result, unbroken)
      assert.deepStrictEqual(names(parts), names(whole))
    })
  )

  it.effect("lists every request, and suspends again until all are answered", () =>
    Effect.gen(function* () {
      const { lead, log } = shop()
      const first = yield* suspended(Agent.run(lead, "Hi", { onInput: "suspend", concurrency: 1 }))
      assert.lengthOf(first.pending, 2)
      const second = yield* suspended(Agent.resume(lead, first.state, { [first.id]: true }))
      assert.deepStrictEqual(second.pending, first.pending.slice(1))

      const again = yield* Effect.flip(Agent.resume(lead, second.state, { [first.id]: false }))
      assert.include(again.message, "answered already")
      assert.match(
        (yield* Agent.resume(lead, second.state, { [second.id]: "too old" })).text,
        /refunded 1 \| .*denied \(too old\)/
      )
      assert.deepStrictEqual(log, ["mail", "refund 1"])
    }).pipe(scripted([[call("refund", { order: 1 }), call("refund", { order: 2 })], report]))
  )

  it.effect("asks `authorize` again for a call that has not run, and not for one that has", () =>
    Effect.gen(function* () {
      let allowed = true
      const { lead, log } = shop({ authorize: () => allowed })
      const first = yield* suspended(Agent.run(lead, "Hi", { onInput: "suspend" }))
      const second = yield* suspended(Agent.resume(lead, first.state, { [first.id]: true }))
      allowed = false

      assert.match(
        (yield* Agent.resume(lead, second.state, { [second.id]: true })).text,
        /refunded 1 \| .*not authorized/
      )
      assert.deepStrictEqual(log, ["mail", "refund 1"])
    }).pipe(scripted([call("refund", { order: 1 }), call("refund", { order: 2 }), report]))
  )

  it.effect("runs a tool that asked again from its start, without repeating the calls that it had finished", () =>
    Effect.gen(function* () {
      let charges = 0
      const bank = Agent.fromTools("bank", {
        tools: [
          tool(
            "charge",
            Effect.sync(() => `charge ${++charges}`)
          )
        ]
      })
      const checkout = tool("checkout", Effect.all([Agent.call(bank, "charge"), Call.ask("Where to?")]))
      const { lead } = shop({ more: [checkout] })
      const { id, state } = yield* suspended(Agent.run(lead, "Hi", { onInput: "suspend" }))

      assert.include((yield* Agent.resume(lead, state, { [id]: "Oslo" })).text, '["charge 1","Oslo"]')
    }).pipe(scripted([call("checkout"), report]))
  )

  it.effect("keeps its budget and metadata, but neither credentials nor its context", () =>
    Effect.gen(function* () {
      const { lead } = shop({ more: [tool("where", Call.current)] })
      const metadata = { user: "7", authorization: "Bearer hush" }
      const { id, state } = yield* suspended(
        Agent.run(lead, "Hi", { onInput: "suspend", tokenBudget: 100, metadata, context: { key: "hush" } })
      )
      assert.notInclude(JSON.stringify(state), "hush")
      assert.include((yield* Effect.flip(Agent.resume(lead, state, { [id]: true }))).message, "pass it again")

      const { text } = yield* Agent.resume(lead, JSON.stringify(state), { [id]: true }, { context: "new" })
      assert.match(text, /"tokensLeft":90.*"metadata":\{"user":"7"\},"context":"new"/)
    }).pipe(scripted([spending(10, call("refund", { order: 7 })), call("where"), report]))
  )

  it.effect("goes on with the tool list that it began with", () =>
    Effect.gen(function* () {
      const { id, state } = yield* suspended(Agent.run(shop().lead, "Hi", { onInput: "suspend" }))
      yield* Agent.resume(shop({ more: [tool("added", Effect.void)] }).lead, state, { [id]: true })

      expect((yield* TestModel.requests).findLast(({ agentId }) => agentId === "clerk")?.tools).toMatchObject([
        { name: "refund" }
      ])
    }).pipe(scripted())
  )
})

describe("a resume is refused, and runs nothing, given", () => {
  type Parts = {
    lead: ReturnType<typeof shop>["lead"]
    state: Record<string, unknown>
    answers: Record<string, boolean>
  }

  it.effect.each<[string, (parts: Parts) => Partial<Parts>, RegExp]>([
    ["a newer format", ({ state }) => ({ state: { ...state, version: 3 } }), /format 3.*upgrade/],
    [
      "an edited state",
      ({ state }) => ({ state: JSON.parse(JSON.stringify(state).replaceAll(":7", ":8")) }),
      /damaged/
    ],
    ["something else", () => ({ state: {} }), /damaged \(it has no version; pass the `state`/],
    ["an unknown request", () => ({ answers: { nope: true } }), /no request "nope" \(pending: /],
    ["another agent", () => ({ lead: Agent.make("other") }), /of the agent "lead"/],
    [
      "an agent that has lost a tool",
      () => ({ lead: shop({ without: "refund" }).lead }),
      /no longer fits.*gone: refund/
    ]
  ])("%s", ([, change, message]) =>
    Effect.gen(function* () {
      const { lead, log } = shop()
      const { id, state } = yield* suspended(Agent.run(lead, "Hi", { onInput: "suspend" }))
      const asked = (yield* TestModel.requests).length
      const parts = { lead, state, answers: { [id]: true } }
      const changed = { ...parts, ...change(parts) }
      const error = yield* Effect.flip(Agent.resume(changed.lead, changed.state, changed.answers))

      assert.strictEqual(error.reason._tag, "CannotResume")
      assert.match(error.message, message)
      assert.deepStrictEqual([log, (yield* TestModel.requests).length], [["mail"], asked])
    }).pipe(scripted())
  )
})
