import { assert, describe, it } from "@effect/vitest"
import { Context, Effect, Layer, Option, Stream } from "effect"
import { Agent, AgentClient, AgentServer, type AgentEvent, Call, Executor, Tool } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { suspended, tool } from "../agent/kit.ts"
import { delegating, handling, type Lead, scripted, ship } from "../agent/teams.ts"
import { firstRequest, scratchFile } from "../durable/kit.ts"

class Audit extends Context.Service<Audit, Array<string>>()("Audit") {}
class Inbox extends Context.Service<Inbox, string>()("Inbox") {}

const note = (text: string) => Audit.useSync((lines) => void lines.push(text))
const onEvent = (event: AgentEvent) => (event._tag === "Progress" ? note(event.text) : undefined)
const onInput = () => Inbox.useSync((answer) => answer)
const audited = Executor.layer((step, run) => (step.kind === "tool" ? Effect.andThen(note(step.name), run) : run))

const work = Effect.andThen(Call.progress("working"), Call.ask("Where?"))
const promised = Tool.fromPromise("promised", {
  description: "Asks",
  execute: (_, { ask, progress }) => progress("working").then(() => ask("Where?"))
})

describe("onEvent and onInput get the run's services", () => {
  const check = Effect.fnUntraced(function* (lead: Lead) {
    const lines: Array<string> = []
    const { text } = yield* Agent.run(lead, "Go", { onEvent, onInput }).pipe(
      Effect.provideService(Audit, lines),
      Effect.provideService(Inbox, "Oslo")
    )
    assert.deepStrictEqual([text, lines], ["Oslo", ["working"]])
  })

  it.live.each<[string, Lead]>([
    ["a sub-agent's tool", delegating(handling(work, "clerk"))],
    ["a Promise tool", scripted("lead", [promised], [TestModel.call("promised")])],
    ["a run inside a tool", handling(Effect.map(Agent.run(handling(work, "clerk"), "Go"), ({ text }) => text))]
  ])("from %s", ([, lead]) => check(lead))

  it.live("from a remote agent", () =>
    Effect.gen(function* () {
      const { address } = yield* AgentServer.make(handling(work, "clerk"))
      const clerk = yield* AgentClient.connect(address)
      yield* check(scripted("lead", [clerk], [TestModel.call("clerk_ask", { message: "Go" })]))
    })
  )

  it.effect("in a stream", () =>
    Effect.gen(function* () {
      yield* Stream.runDrain(Agent.stream(handling(work), "Go", { onEvent, onInput }))
      assert.deepStrictEqual(yield* Audit, ["working"])
    }).pipe(Effect.provideService(Audit, []), Effect.provideService(Inbox, "Oslo"))
  )

  it.effect("before and after a suspension", () =>
    Effect.gen(function* () {
      const lead = delegating(handling(Effect.andThen(work, Call.progress("answered")), "clerk"))
      const [before, after] = [new Array<string>(), new Array<string>()]
      const run = Agent.run(lead, "Go", { onEvent, onInput: "suspend" })
      const { state, yes } = yield* suspended(Effect.provideService(run, Audit, before))
      yield* Effect.provideService(Agent.resume(lead, state, yes, { onEvent }), Audit, after)

      assert.deepStrictEqual([before, after], [["working"], ["answered"]])
    })
  )
})

describe("an executor layer gets the services that it was built with", () => {
  const into = (lines: Array<string>) => Layer.provide(audited, Layer.succeed(Audit, lines))
  const look = tool("look", Effect.succeed("seen"))
  const lead = delegating(scripted("clerk", [look, ship], [TestModel.call("look"), TestModel.call("ship")]))

  it.effect("at any depth, before and after a suspension", () =>
    Effect.gen(function* () {
      const [before, after] = [new Array<string>(), new Array<string>()]
      const run = Agent.run(lead, "Go", { onInput: "suspend" })
      const { state, yes } = yield* suspended(Effect.provide(run, into(before)))
      yield* Effect.provide(Agent.resume(lead, state, yes), into(after))

      assert.deepStrictEqual([before, after], [["look"], ["ship"]])
    })
  )

  it.live("in a durable run", () => {
    const lines: Array<string> = []
    return Effect.gen(function* () {
      const runId = yield* Durable.start(lead, "Go")
      yield* Durable.answer(runId, yield* firstRequest(runId), true)
      yield* Durable.run(lead, "Go", { runId })

      assert.deepStrictEqual(lines, ["look", "ship"])
    }).pipe(
      Effect.provide(Layer.provide(Durable.layerSqlite({ filename: scratchFile(), agents: [lead] }), into(lines)))
    )
  })

  it.live("in a server", () =>
    Effect.gen(function* () {
      const lines: Array<string> = []
      const { address } = yield* Effect.provide(AgentServer.make(handling(Effect.void)), into(lines))
      yield* Agent.call(yield* AgentClient.connect(address), "ask", { message: "Go" })

      assert.deepStrictEqual(lines, ["handle"])
    })
  )

  it.effect("and passes on to the step only what it provides itself", () =>
    Effect.gen(function* () {
      const seen = Effect.map(Effect.all([Effect.serviceOption(Audit), Effect.serviceOption(Inbox)]), (found) =>
        found.map(Option.getOrNull<unknown>)
      )
      const providing = Executor.layer((_, run) => Effect.provideService(run, Inbox, "for the step"))
      const layer = Layer.provide(providing, [Layer.succeed(Audit, []), Layer.succeed(Inbox, "for the layer")])

      assert.deepStrictEqual(yield* Effect.provide(Tool.call(tool("look", seen), {}), layer), [null, "for the step"])
    })
  )

  it.effect("unless the step's caller has its own", () =>
    Effect.gen(function* () {
      const [layers, callers] = [new Array<string>(), new Array<string>()]
      yield* Tool.call(look, {}).pipe(Effect.provideService(Audit, callers), Effect.provide(into(layers)))

      assert.deepStrictEqual([layers, callers], [[], ["look"]])
    })
  )
})
