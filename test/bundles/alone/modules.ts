import assert from "node:assert/strict"
import { Effect, Schema } from "effect"
import * as Agent from "effect-troupe/Agent"
import * as AgentCard from "effect-troupe/AgentCard"
import * as AgentClient from "effect-troupe/AgentClient"
import { AgentEvent } from "effect-troupe/AgentEvent"
import * as AgentServer from "effect-troupe/AgentServer"
import * as Call from "effect-troupe/Call"
import * as Catalog from "effect-troupe/Catalog"
import * as Conversation from "effect-troupe/Conversation"
import * as Executor from "effect-troupe/Executor"
import * as Message from "effect-troupe/Message"
import * as Model from "effect-troupe/Model"
import * as Supervision from "effect-troupe/Supervision"
import * as Support from "effect-troupe/Support"
import { schemaAdapter } from "effect-troupe/support"
import { TestModel } from "effect-troupe/testing"
import * as Tool from "effect-troupe/Tool"
import * as Toolbox from "effect-troupe/Toolbox"

const ping = Tool.make("ping", { description: "Answers", execute: () => Effect.as(Call.progress("on it"), "pong") })

const team = Effect.gen(function* () {
  const { address } = yield* AgentServer.make(Agent.fromTools("far", { tools: [ping] }))
  const lead = Agent.make("lead", { tools: [yield* AgentClient.connect(address)] })
  const conversation = Conversation.make()
  const events: Array<AgentEvent> = []
  const steps: Array<string> = []
  const run = Agent.run(lead, "Go", { conversation, onEvent: (event) => void events.push(event) })
  yield* Effect.provide(Supervision.group([run]), [
    Executor.layer((step, work) => Effect.tap(work, () => Effect.sync(() => steps.push(step.kind)))),
    TestModel.layer({ lead: [TestModel.call("far_ping"), "Done"] })
  ])

  assert.deepEqual(
    conversation.messages.map(({ parts }) => Message.toText(parts)),
    ["Go", "", "pong", "Done"]
  )
  assert.ok(events.every(Schema.is(AgentEvent)))
  assert.ok(events.some(({ _tag }) => _tag === "Progress"))
  assert.ok(steps.includes("model"))
})

const parts = Effect.gen(function* () {
  const toolbox = yield* Toolbox.make(["ops"])
  const model = Model.make({ name: "own", provider: "own", generate: () => Effect.succeed({ text: "Hi" }) })

  assert.deepEqual(
    toolbox.tools.map(({ name }) => name),
    ["ping"]
  )
  assert.equal((yield* Agent.run(Agent.make("a", { model }), "Go")).text, "Hi")
  assert.equal(AgentCard.make({ agentId: "desk" }).agentId, "desk")
  assert.equal(Support.schemaAdapter, schemaAdapter)
  assert.equal(schemaAdapter(Schema.FiniteFromString).parse("4"), 4)
}).pipe(Effect.provide(Catalog.layer([{ id: "ops", description: "Operations", tools: [ping] }])))

export default () => Effect.runPromise(Effect.andThen(Effect.scoped(team), parts))
