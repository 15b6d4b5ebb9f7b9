import { LibsqlClient } from "@effect/sql-libsql"
import { assert, describe, it } from "@effect/vitest"
import { Effect } from "effect"
import { Agent, type AgentEvent, type Call } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { waiting } from "../fixtures/formats/journal/agents.ts"
import {
  answerTo,
  deploy,
  deploys,
  expectFinished,
  fixture,
  load,
  open,
  type Scenario,
  storedEvents,
  subjectOf,
  testDatabase
} from "./format1.ts"
import { scratchFile } from "./kit.ts"

const dump = fixture("sqlite-1.sql")
const states: Record<string, { run: { pending: Array<Call.InputRequest> } }> = JSON.parse(fixture("states-1.json"))

const labelOf = (request: Call.InputRequest) => `${subjectOf(request)} ${request.id}`

describe.each(deploys)("a suspended state of format 1, with %s", (_, changes) => {
  const setUp = Effect.fnUntraced(function* (scenario: Scenario) {
    const { agent, layer, ran, remote } = yield* deploy(changes)
    const stored = states[scenario]!
    const [first] = stored.run.pending
    const events: Array<AgentEvent.AgentEvent> = []
    const options = { context: scenario, onEvent: (event: AgentEvent.AgentEvent) => void events.push(event) }
    const resume = (state: unknown, request?: Call.InputRequest) =>
      Agent.resume(agent(scenario), state, request ? { [request.id]: answerTo(request) } : {}, options).pipe(
        Effect.catchReason("RunError", "Suspended", (reason) => Effect.succeed(reason)),
        Effect.provide(layer)
      )
    const finish = Effect.fnUntraced(function* (state: unknown) {
      let outcome = yield* resume(state, first)
      while ("pending" in outcome) outcome = yield* resume(outcome.state, outcome.pending[0])

      // A state holds no events. This scenario's durable run has had the same ones, but for the end of request ids.
      const before = storedEvents(dump.replace(/@[\w-]{8}"/g, `${first!.id.slice(-9)}"`), scenario)
      expectFinished(scenario, outcome, ran(scenario), [...before, ...events])
      assert.deepStrictEqual(remote.log, scenario.startsWith("remote") ? [`answer task-${scenario}`] : [])
    })
    return { stored, resume, finish, soFar: () => [...events, ...ran(scenario), ...remote.log] }
  })

  it.live.each(waiting)("%s finishes, and repeats no step or event", (scenario) =>
    Effect.flatMap(setUp(scenario), ({ finish, stored }) => finish(stored))
  )

  it.live.each(waiting)("%s, given no answer, waits for the same requests in a new state that finishes", (scenario) =>
    Effect.gen(function* () {
      const { finish, resume, soFar, stored } = yield* setUp(scenario)
      const again = yield* resume(stored)
      assert("pending" in again)
      assert.sameMembers(again.pending.map(subjectOf), [...open[scenario].pending])
      assert.sameMembers(again.pending.map(labelOf), stored.run.pending.map(labelOf))
      assert.isEmpty(soFar())
      yield* finish(again.state)
    })
  )
})

describe("a SQLite database of format 1", () =>
  testDatabase(
    dump,
    Effect.fnUntraced(function* (dump) {
      const filename = scratchFile()
      // The engine's ids do not fit in a number.
      const client = LibsqlClient.layer({ url: `file:${filename}`, intMode: "bigint" })
      yield* Effect.provide(load(dump), client)
      return { client, runner: (agents) => Durable.layerSqlite({ filename, agents, drainTimeout: 0 }) }
    })
  ))
