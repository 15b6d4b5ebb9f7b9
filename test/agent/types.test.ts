// `npm run check` is what judges this file: its assertions are about types, and its Effects are never run.
import { Context, Effect, Layer, Schema, type Stream } from "effect"
import {
  Agent,
  AgentClient,
  type AgentEvent,
  Call,
  Executor,
  Supervision,
  type Context as SkillContext,
  type Model,
  type Tool
} from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { describe, expectTypeOf, it, vi } from "vitest"

const local = Agent.make("local")
const desk = Agent.fromTools("desk", { tools: [] })

const compiles = (...code: Array<unknown>) => code

describe("an agent with no model", () => {
  it("cannot be run, streamed, resumed or made durable", () => {
    // @ts-expect-error it has no model
    void Agent.run(desk, "Go")
    // @ts-expect-error it has no model
    void Agent.stream(desk, "Go")
    // @ts-expect-error it has no model
    void Agent.resume(desk, {}, {})
    // @ts-expect-error it has no model
    void Agent.resumeStream(desk, {}, {})
    // @ts-expect-error it has no model
    void Durable.start(desk, "Go")
    // @ts-expect-error it has no model
    void Durable.run(desk, "Go")
  })

  it("cannot be run if it is remote", () => {
    // @ts-expect-error its model is in another process
    void Effect.flatMap(AgentClient.connect("a2a://localhost:1"), (remote) => Agent.run(remote, "Go"))
    // @ts-expect-error its model is in another process
    void Effect.flatMap(AgentClient.fromCard({}), (remote) => Agent.run(remote, "Go"))
  })

  it("is an agent in every other way", () => {
    expectTypeOf(desk).toExtend<Agent.ModelAgent>()
    expectTypeOf<Agent.Agent>().toExtend<typeof desk>()
    expectTypeOf(Agent.make("lead", { tools: [desk] })).toEqualTypeOf<typeof local>()
  })
})

describe("an agent that may have a model can be run", () => {
  it("when it is held as a plain Agent", () => {
    const held: Agent.Agent<Model.Model> = local
    const run = Agent.run(held, "Go")
    expectTypeOf<Effect.Services<typeof run>>().toEqualTypeOf<Model.Model>()
    compiles(Agent.stream(held, "Go"), Agent.resume(held, {}, {}), Durable.start(held, "Go"), Durable.run(held, "Go"))
  })

  it("when it is kept among agents that have none", () => {
    compiles([desk, local].map((agent) => Agent.run(agent, "Go")))
    compiles(Object.values({ desk, local }).map((agent) => Durable.start(agent, "Go")))
    compiles((held: Agent.Agent | typeof desk) => Agent.run(held, "Go"))
  })

  it("through generic code, and with its types written out", () => {
    const judge = Agent.make("judge", { outputSchema: Schema.Struct({ score: Schema.Int }) })
    const outputOf = <I, O, R>(agent: Agent.ModelAgent<I, O, R>, input: I) =>
      Effect.map(Agent.run(agent, input), ({ output }) => output)
    const output = outputOf(judge, "Go")
    expectTypeOf<Effect.Success<typeof output>>().toEqualTypeOf<{ readonly score: number }>()

    const logged: typeof Agent.run = (agent, input, options) => Effect.tap(Agent.run(agent, input, options), Effect.log)
    void logged(local, "Go")
    compiles(<A extends Agent.ModelAgent>(agent: A) => Agent.run(agent, "Go"))
    compiles(<A extends Agent.Agent>(agent: A) => Durable.run(agent, "Go"))
    compiles((...given: Parameters<typeof Agent.run>) => Agent.run(...given))
    void Agent.run<string, string, Model.Model>(local, "Go")
    void Durable.run<string, string>(local, "Go")
  })
})

describe("what callbacks and middleware require", () => {
  class Audit extends Context.Service<Audit, { readonly note: () => void }>()("Audit") {}
  class Inbox extends Context.Service<Inbox, { readonly answer: string }>()("Inbox") {}
  const onEvent = () => Audit.useSync(({ note }) => note())
  const onInput = () => Inbox.useSync(({ answer }) => answer)
  const services = <R>(_effect: Effect.Effect<unknown, unknown, R>) => expectTypeOf<[R]>()
  const streamServices = <R>(_stream: Stream.Stream<unknown, unknown, R>) => expectTypeOf<[R]>()

  it("is required by the run or the tree", () => {
    services(Agent.run(local, "Go", { onEvent, onInput })).toEqualTypeOf<[Model.Model | Audit | Inbox]>()
    services(Agent.run(local, "Go", { onEvent, onInput: "suspend" })).toEqualTypeOf<[Model.Model | Audit]>()
    services(Agent.resume(local, {}, {}, { onEvent })).toEqualTypeOf<[Model.Model | Audit]>()
    streamServices(Agent.stream(local, "Go", { onEvent, onInput })).toEqualTypeOf<[Model.Model | Audit | Inbox]>()
    streamServices(Agent.resumeStream(local, {}, {}, { onEvent })).toEqualTypeOf<[Model.Model | Audit]>()
    services(Effect.void.pipe(Call.within({ onEvent, onInput }))).toEqualTypeOf<[Audit | Inbox]>()
  })

  it("is found in a callback that returns an Effect only at times, and in options that are written apart", () => {
    const atTimes = Call.within({
      onEvent: ({ _tag }) => (_tag === "Progress" ? onEvent() : undefined),
      onInput: ({ kind }) => kind === "approval" || onInput()
    })
    const options: Call.Options<Inbox, Audit> = { onEvent, onInput }
    services(atTimes(Effect.void)).toEqualTypeOf<[Audit | Inbox]>()
    services(Agent.run(local, "Go", options)).toEqualTypeOf<[Model.Model | Audit | Inbox]>()
  })

  it("can be provided, in generic code too", () => {
    const run = <R>(options: Agent.RunOptions<R>): Effect.Effect<unknown, unknown, Model.Model | R> =>
      Agent.run(local, "Go", options)
    const provided = Effect.provideService(Agent.run(local, "Go", { onEvent, onInput }), Audit, { note: () => {} })
    services(run({ onInput })).toEqualTypeOf<[Model.Model | Inbox]>()
    services(provided).toEqualTypeOf<[Model.Model | Inbox]>()
  })

  it("is nothing for any other callback", () => {
    const within = {
      nothing: Call.within({ onEvent: () => {} }),
      number: Call.within({ onEvent: (event) => [event].length }),
      promise: Call.within({ onEvent: async () => {}, onInput: async () => true }),
      effect: Call.within({ onEvent: Effect.log, onInput: () => Effect.succeed("Yes") }),
      unknown: Call.within({ onEvent: (event): unknown => event }),
      untyped: Call.within({ onEvent: vi.fn(), onInput: () => JSON.parse("true") }),
      untypedOptions: Call.within(JSON.parse("{}"))
    }
    const effects = Object.values(within).map((tree) => tree(Effect.void))
    services(Effect.all(effects)).toEqualTypeOf<[never]>()
    compiles(<T>(onEvent: (event: AgentEvent) => T) => Effect.runPromise(Call.within({ onEvent })(Effect.void)))
    compiles(<O extends Call.Options>(options: O) => Effect.runPromise(Call.within(options)(Effect.void)))
  })

  it("is nothing for options whose type is taken from the function", () => {
    compiles((options: Parameters<typeof Agent.run>[2]) =>
      services(Agent.run(local, "Go", options)).toEqualTypeOf<[Model.Model]>()
    )
    compiles((options: Parameters<typeof Call.within>[0]) => Effect.runPromise(Call.within(options)(Effect.void)))
    expectTypeOf<ReturnType<typeof Executor.layer>>().toEqualTypeOf<Layer.Layer<never>>()
  })

  it("is not guessed from where the run is used", () => {
    const group = Supervision.group([Agent.run(local, "Go"), Effect.void.pipe(Call.within({}))])
    services(group).toEqualTypeOf<[Model.Model]>()
  })

  it("is required by an executor layer", () => {
    const audited = Executor.layer((_, run) => Effect.andThen(onEvent(), run))
    const plain = Layer.mergeAll(
      Executor.layer((_, run) => run),
      Executor.layer(() => JSON.parse("null"))
    )
    expectTypeOf(audited).toEqualTypeOf<Layer.Layer<never, never, Audit>>()
    expectTypeOf(plain).toEqualTypeOf<Layer.Layer<never>>()
  })
})

it("leaves `context` untyped in a program that registers no type for it", () => {
  expectTypeOf<Agent.RunOptions["context"]>().toBeUnknown()
  expectTypeOf<Call.Call["context"]>().toBeUnknown()
  expectTypeOf<Tool.GateContext["context"]>().toBeAny()
  expectTypeOf<Tool.PromiseContext["context"]>().toBeAny()
  expectTypeOf<Extract<Tool.Tool["active"], Function>>().parameter(0).toBeAny()
})

it("lets a test stand in for `ask` with a function of the question alone", () => {
  const ofTool: Pick<Tool.PromiseContext, "ask"> = { ask: async (question) => question.trim() }
  const ofSkill: Pick<SkillContext, "ask"> = { ask: async (question) => question.trim() }
  expectTypeOf(["Why?"].map(ofTool.ask)).toEqualTypeOf<Array<Promise<string>>>()
  expectTypeOf(["Why?"].map(ofSkill.ask)).toEqualTypeOf<Array<Promise<string>>>()
})
