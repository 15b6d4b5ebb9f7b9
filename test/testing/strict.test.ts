import nodeAssert from "node:assert"
import { once } from "node:events"
import { mkdtempSync, rmSync } from "node:fs"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { assert, describe, expect, it, onTestFinished } from "@effect/vitest"
import { Cause, Effect, Exit, Fiber, Layer, Schema, Stream } from "effect"
import { Agent, AgentClient, Model, ModelError, Supervision, Tool } from "effect-troupe"
import { Durable, Thread } from "effect-troupe/durable"
import { Faults, MockAgent, TestModel } from "effect-troupe/testing"

const { call } = TestModel
const ask = (id: string) => call(`${id}_ask`, { message: "Hi" })
const strict = (scripts: TestModel.Scripts) => TestModel.layer(scripts, { strict: true })
const tool = (id: string, work: Effect.Effect<unknown, unknown>) =>
  Tool.make(id, { description: id, execute: () => work })

const stock = Tool.make("stock", {
  description: "Counts",
  inputSchema: Schema.Struct({ item: Schema.String }),
  execute: () => Effect.succeed(3)
})
const merge = tool("merge", Effect.die("a test reached the real repository"))
const judge = Agent.make("judge", { outputSchema: Schema.Struct({ score: Schema.Finite }) })
const lead = Agent.make("lead", { tools: [stock, merge, judge] })

/** The one defect that a program dies with. */
const defectOf = <A, E, R>(program: Effect.Effect<A, E, R>) =>
  Effect.map(Effect.exit(program), (exit) => {
    assert(Exit.isFailure(exit), "the program passed")
    const defects = new Set(exit.cause.reasons.filter(Cause.isDieReason).map(({ defect }) => defect))
    assert.strictEqual(defects.size, 1, Cause.pretty(exit.cause))
    const [defect] = defects
    assert(defect instanceof Error)
    return defect
  })

interface Wrong {
  readonly scripts: TestModel.Scripts
  readonly mocks?: () => ReadonlyArray<MockAgent.MockAgent>
  readonly onEvent?: () => unknown
  readonly message: RegExp
}

const wrongTests: Record<string, Wrong> = {
  "a failing expect in a mock": {
    scripts: { lead: [ask("judge"), "Done."] },
    mocks: () => [MockAgent.make("judge", { ask: ({ message }) => expect(message).toBe("Bye") })],
    message: /expected 'Hi' to be 'Bye'/
  },
  "a failing expect in onEvent": {
    scripts: { lead: ["Done."] },
    onEvent: () => expect(1).toBe(2),
    message: /expected 1 to be 2/
  },
  "a tool that dies": {
    scripts: { lead: [call("merge"), "Done."] },
    message: /the tool "merge" died: a test reached the real repository/
  },
  "a misspelt tool": {
    scripts: { lead: [call("stok", { item: "kettle" }), "Done."] },
    message: /"lead" calls "stok", but there is no such tool; use one of: stock/
  },
  "invalid arguments": {
    scripts: { lead: [call("stock", { item: 1 }), "Done."] },
    message: /"lead" calls "stock", but the input does not match its schema: item/
  },
  "broken JSON": { scripts: { lead: [call("stock", "{"), "Done."] }, message: /not valid JSON/ },
  "an unused entry": {
    scripts: { lead: ["Done.", call("stock")] },
    message: /"lead" has 1 of its 2 entries unused, starting with a call to "stock"/
  },
  "a script that nobody reads": { scripts: { lead: "Done.", jugde: "Fine." }, message: /"jugde" has 1 of its 1/ },
  "a missing script": { scripts: { lead: [ask("judge"), "Done."] }, message: /no script for "judge"/ },
  "a finished script": {
    scripts: { lead: [ask("judge"), "Done."], judge: ["no JSON"] },
    message: /the script of "judge" ended after 1 entries/
  },
  "a mock's answer that misfits the outputSchema": {
    scripts: { lead: [ask("judge"), "Done."] },
    mocks: () => [MockAgent.make("judge", { ask: { score: "high" } })],
    message: /mock "judge" to "ask" does not fit its outputSchema: score/
  },
  "a mock with no answer": {
    scripts: { lead: [ask("judge"), "Done."] },
    mocks: () => [MockAgent.make("judge", { aks: "Fine." })],
    message: /the mock "judge" has no answer for "ask"/
  },
  "a mock with a bug": {
    scripts: { lead: [ask("judge"), "Done."] },
    mocks: () => [MockAgent.make("judge", { ask: ({ mesage }) => mesage.length })],
    message: /the mock "judge" threw: Cannot read/
  },
  "a mock that is never matched": {
    scripts: { lead: ["Done."] },
    mocks: () => [MockAgent.make("jugde", { ask: "Fine." })],
    message: /the mock "jugde" was never matched/
  }
}

type Layers = readonly [Layer.Layer<Model.Model>, Layer.Layer<never>]
type Program = Effect.Effect<Agent.RunResult, unknown, Model.Model>
const orders: ReadonlyArray<(program: Program, layers: Layers) => Effect.Effect<Agent.RunResult, unknown>> = [
  (program, [model, mocks]) => Effect.provide(program, [model, mocks]),
  (program, [model, mocks]) => Effect.provide(program, [mocks, model]),
  (program, [model, mocks]) => Effect.provide(Effect.provide(program, model), mocks),
  (program, [model, mocks]) => Effect.provide(Effect.provide(program, mocks), model)
]

describe("a wrong test", () => {
  it.effect.each(Object.entries(wrongTests))(
    "with %s fails only if it is strict, in any order of layers",
    ([, wrong]) =>
      Effect.gen(function* () {
        const { message, mocks = () => [], onEvent, scripts } = wrong
        const program = Agent.run(lead, "Hi", { onEvent: () => void onEvent?.() })
        for (const provide of orders) {
          const { text } = yield* provide(program, [TestModel.layer(scripts), MockAgent.layer(mocks())])
          assert.strictEqual(text, "Done.")
          assert.match(
            (yield* defectOf(provide(program, [strict(scripts), MockAgent.layer(mocks())]))).message,
            message
          )
        }
      })
  )
})

describe("a failed assertion", () => {
  const thrownBy = (check: () => unknown) => Effect.runSync(Effect.flip(Effect.try(check))).cause
  const failures = [
    ["vitest's", thrownBy(() => expect({ a: 1 }).toEqual({ a: 2 }))],
    ["node:assert's", thrownBy(() => nodeAssert.strictEqual(1, 2))],
    ["one in the shape of Jest's", Object.assign(new Error("expect(received).toBe(expected)"), { matcherResult: {} })]
  ] as const

  it.effect.each(failures)("that is %s is itself the defect, wherever and however it is thrown", ([, failure]) =>
    Effect.gen(function* () {
      const raise = (): never => {
        throw failure
      }
      const rejects = async () => raise()
      const effects = [Effect.sync(raise), Effect.try(raise), Effect.tryPromise(rejects), Effect.promise(rejects)]
      const calling = (called: Tool.Tool) => Agent.make("lead", { tools: [called] })
      const scripts = { lead: [call("work"), "Done."] }
      const work = tool("work", Effect.void)
      const gated = Tool.make("work", { description: "Works", needsApproval: true, execute: () => Effect.void })
      const model = Model.make({ name: "real", generate: () => Effect.never })

      const programs: Array<Program> = [
        ...effects.map((effect) => Agent.run(calling(tool("work", effect)), "Hi")),
        ...[raise, rejects].map((execute) =>
          Agent.run(calling(Tool.fromPromise("work", { description: "Works", execute })), "Hi")
        )
      ]
      const callbacks: Array<() => Promise<never> | Effect.Effect<never, unknown>> = [
        raise,
        rejects,
        ...effects.map((effect) => () => effect)
      ]
      for (const callback of callbacks) {
        programs.push(
          Effect.provide(Agent.run(calling(work), "Hi"), MockAgent.layer([MockAgent.make("work", { work: callback })])),
          Agent.run(calling(work), "Hi", { onEvent: callback }),
          Agent.run(calling(gated), "Hi", { onInput: callback }),
          Agent.run(calling({ ...work, authorize: callback }), "Hi"),
          Agent.run(Agent.make("lead", { beforeStep: callback }), "Hi"),
          Agent.run(Agent.make("lead", { tools: [work], checkOutput: callback }), "Hi"),
          Agent.run(Agent.make("lead", { model: Model.wrap(model, callback) }), "Hi")
        )
        assert.strictEqual(yield* defectOf(Effect.provide(Agent.run(lead, "Hi"), strict({ lead: callback }))), failure)
      }
      for (const program of programs) {
        assert.strictEqual(yield* defectOf(Effect.provide(Effect.ignore(program), strict(scripts))), failure)
      }
    })
  )
})

describe("a mistake three levels down, beside a call that never ends", () => {
  const real = Model.make({ name: "real", generate: () => Effect.never })
  const team = (onFailure: "report" | "escalate" | Supervision.Restart = "report") => {
    const flaky = { ...merge, idempotent: true, retry: 3 }
    const low = Agent.make("low", { tools: [flaky], onFailure, model: Model.fallback([real, real]) })
    const middle = Agent.make("middle", { tools: [low, tool("hang", Effect.never)], onFailure })
    return Agent.make("top", { tools: [middle], onFailure })
  }
  const top = team()
  const scripted = (later: Array<string>, mistake: TestModel.Entry) => {
    const late = ({ agentId }: Model.Request) => (later.push(agentId), "Done.")
    return strict({ top: [ask("middle"), late], middle: [[call("hang"), ask("low")], late], low: [mistake, late] })
  }
  const mistakes: ReadonlyArray<readonly [TestModel.Entry, RegExp]> = [
    [call("merge"), /real repository/],
    [call("mrege"), /no such tool/],
    [() => assert.fail("not this request"), /not this request/]
  ]
  /** The program must die by itself, and not only when the layer closes. */
  const diesAtOnce = <R>(
    program: Effect.Effect<unknown, unknown, R>,
    layerOf: (model: Layer.Layer<Model.Model>) => Layer.Layer<R, unknown>
  ) =>
    Effect.forEach(mistakes, ([mistake, message]) =>
      Effect.gen(function* () {
        const later: Array<string> = []
        let inside: Error | undefined
        const caught = Effect.map(defectOf(Effect.ignore(program)), (defect) => (inside = defect))
        const atClose = yield* defectOf(Effect.provide(caught, layerOf(scripted(later, mistake))))
        assert.match(atClose.message, message)
        assert.strictEqual(inside, atClose)
        assert.deepStrictEqual(later, [])
      })
    )

  const inProcess: Record<string, Effect.Effect<unknown, unknown, Model.Model>> = {
    "a run": Agent.run(top, "Hi"),
    "a run that escalates": Agent.run(team("escalate"), "Hi"),
    "a run with restarts": Agent.run(team(Supervision.restart()), "Hi"),
    "a supervised group": Supervision.group([Agent.run(top, "Hi"), Effect.never]),
    "a stream": Stream.runDrain(Agent.stream(top, "Hi")),
    "a run that may suspend": Agent.run(top, "Hi", { onInput: "suspend" }),
    "a call": Agent.call(top, "ask", { message: "Hi" })
  }
  it.effect.each(Object.entries(inProcess))("kills %s, with no later model call", ([, program]) =>
    diesAtOnce(program, (model) => model)
  )

  const thread = Thread.make(top, { owner: "ann", id: "1" })
  const stored: Record<string, Effect.Effect<unknown, unknown, Durable.Durable>> = {
    "a durable run": Durable.run(top, "Hi"),
    "a thread's turn": thread.run("Hi"),
    "a thread's events": Effect.andThen(thread.send("Hi"), Stream.runDrain(thread.events({ follow: true })))
  }
  it.live.each(Object.entries(stored))("kills whoever waits for %s", ([, program]) =>
    diesAtOnce(program, (model) => {
      const folder = mkdtempSync(join(tmpdir(), "strict-"))
      onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
      return Layer.provide(Durable.layerSqlite({ agents: [top], filename: join(folder, "runs.db") }), model)
    })
  )
})

describe("a strict test", () => {
  it.live("dies at an assertion in a mock that is served outside its scope", () =>
    Effect.gen(function* () {
      const server = yield* MockAgent.serve(MockAgent.make("far", { ask: () => assert.fail("wrong question") }))
      const agent = Agent.make("lead", { tools: [yield* AgentClient.connect(server.address)] })
      const defect = yield* defectOf(Effect.provide(Agent.run(agent, "Hi"), strict({ lead: [ask("far"), "Done."] })))
      assert.strictEqual(defect.message, "wrong question")
    })
  )

  it.effect("passes with the failures that it has planned", () =>
    Effect.gen(function* () {
      const tools = [
        tool("typed", Effect.fail(new TypeError("fetch failed"))),
        Tool.fromPromise("thrown", { description: "Throws", execute: () => Promise.reject(new Error("sold out")) }),
        tool("disturbed", Effect.void),
        stock,
        judge
      ]
      const wrongOnPurpose = [call("stok", {}, { invalid: true }), call("stock", "{", { invalid: true })]
      const calls = [call("typed"), call("thrown"), call("disturbed"), ask("judge"), ...wrongOnPurpose]
      const model = Model.make({ name: "real", generate: () => Effect.never })
      const agent = Agent.make("lead", { tools, model: Model.fallback([model, model]) })
      const { messages } = yield* Effect.provide(Agent.run(agent, "Hi"), [
        strict({ lead: [ModelError.of("Unauthenticated"), calls, "Done."] }),
        MockAgent.layer([MockAgent.make("judge", { ask: new TypeError("fetch failed") })]),
        Faults.layer({ fail: 1, when: ({ name }) => name === "disturbed" })
      ])
      assert.lengthOf(
        messages.filter((message) => message.role === "tool" && message.isError),
        6
      )
    })
  )

  it.live("passes when a tool's fetch fails, and dies at a bug in that tool", () =>
    Effect.gen(function* () {
      const server = createServer((request) => request.socket.destroy()).listen(0, "127.0.0.1")
      onTestFinished(() => void server.close())
      yield* Effect.promise(() => once(server, "listening"))
      const run = (execute: () => unknown) => {
        const agent = Agent.make("lead", { tools: [Tool.fromPromise("get", { description: "Gets", execute })] })
        return Effect.provide(Agent.run(agent, "Hi"), strict({ lead: [call("get"), "It is down."] }))
      }

      const { messages } = yield* run(() => fetch(`http://127.0.0.1:${(server.address() as AddressInfo).port}`))
      assert.include(JSON.stringify(messages), "fetch failed")
      assert.match((yield* defectOf(run(() => JSON.parse("{}").a.b))).message, /the tool "get" threw: Cannot read/)
    })
  )

  it.effect("dies at a call that is marked as invalid but is not", () =>
    Effect.gen(function* () {
      const model = strict({ lead: [call("stock", { item: "kettle" }, { invalid: true }), "Done."] })
      assert.match((yield* defectOf(Effect.provide(Agent.run(lead, "Hi"), model))).message, /but the call is valid/)
    })
  )

  it.effect("takes an answer that fits, as a value or as JSON text", () =>
    Effect.gen(function* () {
      const mock = MockAgent.make("judge", { ask: [{ score: 4 }, '{"score":5}'] })
      const layers = [strict({ lead: [ask("judge"), ask("judge"), "Done."] }), MockAgent.layer([mock])] as const
      yield* Effect.provide(Agent.run(lead, "Hi"), [...layers])
      assert.lengthOf(mock.calls, 2)
    })
  )

  it.effect("lets a mock answer for a handoff's target, in any order of layers", () =>
    Effect.gen(function* () {
      const triage = Agent.make("triage", { handoffs: [Agent.make("billing")] })
      for (const provide of orders) {
        const mocks = MockAgent.layer([MockAgent.make("billing", { ask: "Refunded." })])
        const { text } = yield* provide(Agent.run(triage, "Hi"), [
          strict({ triage: [call("transfer_to_billing")] }),
          mocks
        ])
        assert.strictEqual(text, "Refunded.")
      }
    })
  )

  it.effect("counts a mock as matched if its call was denied", () =>
    Effect.gen(function* () {
      const mock = MockAgent.make("merge", { merge: "merged" })
      const agent = Agent.make("lead", { tools: [{ ...merge, needsApproval: true }] })
      yield* Effect.provide(Agent.run(agent, "Hi"), [strict({ lead: [call("merge"), "No."] }), MockAgent.layer([mock])])
      assert.isEmpty(mock.calls)
    })
  )

  it.effect("counts the entries that a resumed run takes from its journal as used", () =>
    Effect.gen(function* () {
      const agent = Agent.make("lead", { tools: [judge, { ...stock, needsApproval: true }] })
      const scripts = { lead: [ask("judge"), call("stock", { item: "kettle" }), "Done."], judge: ['{"score":4}'] }
      const error = yield* Effect.flip(Effect.provide(Agent.run(agent, "Hi", { onInput: "suspend" }), strict(scripts)))
      assert(error._tag === "RunError" && error.reason._tag === "Suspended")
      const answers = Object.fromEntries(error.reason.pending.map(({ id }) => [id, true]))
      const { text } = yield* Effect.provide(Agent.resume(agent, error.reason.state, answers), strict(scripts))
      assert.strictEqual(text, "Done.")
    })
  )

  it.effect("says nothing of what is left over once it has failed or been interrupted", () =>
    Effect.gen(function* () {
      for (const provide of orders) {
        const layers = [strict({ lead: ["Done.", "More."] }), MockAgent.layer([MockAgent.make("x", {})])] as const
        const run = Agent.run(lead, "Hi")
        const failed = yield* Effect.exit(provide(Effect.andThen(run, Effect.fail("its own")), layers))
        assert(Exit.isFailure(failed) && !Cause.hasDies(failed.cause))
        const stopped = yield* Fiber.await(
          yield* Effect.forkChild(provide(Effect.andThen(run, Effect.interrupt), layers))
        )
        assert(Exit.isFailure(stopped) && Cause.hasInterruptsOnly(stopped.cause))
      }
    })
  )
})
