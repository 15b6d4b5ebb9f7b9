import { assert, describe, it } from "@effect/vitest"
import { Deferred, Effect, Stream } from "effect"
import { Agent, AgentClient, type AgentEvent, AgentServer, Call, Executor, Model, Tool } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { ask, tool } from "../agent/kit.ts"
import { type Lead, places, scripted, ship } from "../agent/teams.ts"
import { database, eventsSoFar, runId } from "./storedRuns.ts"

describe("a request can be answered as soon as its event is read,", () => {
  /** Runs an agent with a person who answers from the events alone, and gives its reply. */
  const answeredFromEvents = (lead: Lead) =>
    Effect.gen(function* () {
      yield* Durable.start(lead, "Go", { runId })
      yield* Stream.runForEach(Durable.events(runId), (event) =>
        event._tag === "InputRequested"
          ? Durable.answer(runId, event.request.id, event.request.kind === "approval" || "red")
          : Effect.void
      )
      return (yield* Durable.run(lead, "Go", { runId })).text
    }).pipe(database().withRunner(lead))

  const pick = tool("pick", Call.ask("Colour?"))

  it.live.each(places)("when %s made the call", ([, place]) =>
    Effect.map(answeredFromEvents(place([ship, pick])), (text) => assert.strictEqual(text, "shipped | red"))
  )

  it.live("when Promise tools ask side by side", () => {
    const asking = Tool.fromPromise("pick", { description: "Asks", execute: (_, { ask }) => ask("Colour?") })
    const lead = scripted("lead", [asking], [Array.from({ length: 3 }, () => TestModel.call("pick"))])
    return Effect.map(answeredFromEvents(lead), (text) => assert.strictEqual(text, "red | red | red"))
  })

  it.live("when a remote agent asks", () =>
    Effect.gen(function* () {
      const server = yield* AgentServer.make(
        scripted("far", [ship, pick], [TestModel.call("ship"), TestModel.call("pick")])
      )
      yield* Effect.addFinalizer(() => server.shutdown({ timeout: 0 }))
      const lead = scripted("lead", [yield* AgentClient.connect(server.address)], [ask("far")])

      assert.strictEqual(yield* answeredFromEvents(lead), "shipped | red")
    })
  )

  it.live("when middleware takes its time before it passes the request on", () =>
    answeredFromEvents(scripted("lead", [ship], [TestModel.call("ship")])).pipe(
      Effect.provide(Executor.layer((step, run) => (step.kind === "input" ? Effect.delay(run, 30) : run))),
      Effect.map((text) => assert.strictEqual(text, "shipped"))
    )
  )
})

describe("the stored deltas of a reply", () => {
  const words = (stem: string) => Array.from({ length: 40 }, (_, at) => `${stem}${at} `)

  const streaming = (id: string, stream: (emit: Model.Request["emit"]) => Effect.Effect<unknown>, text: string) =>
    Agent.make(id, { model: Model.make({ name: id, generate: ({ emit }) => Effect.as(stream(emit), { text }) }) })

  /** Thinks 40 words and then says 40, each in a delta of its own. */
  const talker = (id: string) => {
    const thoughts = words("hm").map((text) => ({ _tag: "ReasoningDelta" as const, text }))
    return streaming(id, (emit) => Effect.forEach([...thoughts, ...words(id)], emit), words(id).join(""))
  }

  const deltas = (events: ReadonlyArray<AgentEvent>, tag: "TextDelta" | "ReasoningDelta", agentId: string) =>
    events.flatMap((event) => (event._tag === tag && event.path.at(-1) === agentId ? [event.text] : []))

  const eventsOf = (lead: Lead) =>
    database().withRunner(lead)(Effect.andThen(Durable.run(lead, "Go", { runId }), eventsSoFar))

  it.live("are fewer than the model sent, with the same text and the same order", () =>
    Effect.gen(function* () {
      const events = yield* eventsOf(talker("lead"))
      const [thought, said] = [deltas(events, "ReasoningDelta", "lead"), deltas(events, "TextDelta", "lead")]

      assert.deepStrictEqual([thought.join(""), said.join("")], [words("hm").join(""), words("lead").join("")])
      assert.deepStrictEqual(
        events.map(({ _tag }) => _tag).filter((tag, at, tags) => tag !== tags[at - 1]),
        ["AgentStarted", "ReasoningDelta", "TextDelta", "StepFinished", "AgentFinished"]
      )
      assert.deepStrictEqual(
        events.map(({ offset }) => offset),
        [...events.keys()]
      )
      assert.isBelow(Math.max(thought.length, said.length), 40)
    })
  )

  it.live("are never joined with those of an agent that speaks at the same time", () =>
    Effect.gen(function* () {
      const events = yield* eventsOf(scripted("lead", [talker("ann"), talker("bo")], [[ask("ann"), ask("bo")]]))

      for (const id of ["ann", "bo"]) assert.strictEqual(deltas(events, "TextDelta", id).join(""), words(id).join(""))
    })
  )

  it.live("reach a reader while the model is still writing, and do not change once read", () => {
    const read = Deferred.makeUnsafe<void>()
    const stream = (emit: Model.Request["emit"]) =>
      Effect.all([emit("Hel"), emit("lo"), Deferred.await(read), emit("!")])
    const lead = streaming("lead", stream, "Hello!")
    return Effect.gen(function* () {
      yield* Durable.start(lead, "Go", { runId })
      const followed: Array<AgentEvent> = []
      yield* Stream.runForEach(Durable.events(runId), (event) => {
        followed.push(event)
        return deltas(followed, "TextDelta", "lead").join("") === "Hello"
          ? Deferred.succeed(read, undefined)
          : Effect.void
      })

      assert.strictEqual(deltas(followed, "TextDelta", "lead").join(""), "Hello!")
      assert.deepStrictEqual(followed, yield* eventsSoFar)
    }).pipe(database().withRunner(lead))
  })
})
