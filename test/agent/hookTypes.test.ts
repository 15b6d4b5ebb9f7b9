// `npm run check` is what judges this file: its assertions are about types, and its Effects are never run.
import { Context, Effect, Schema } from "effect"
import { Agent, Conversation, type Message, Model, Tool } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { describe, expectTypeOf, it, vi } from "vitest"

class Prompts extends Context.Service<Prompts, { readonly text: string }>()("Prompts") {}
class Plans extends Context.Service<Plans, { readonly note: string }>()("Plans") {}
class Gate extends Context.Service<Gate, { readonly refusal: string | undefined }>()("Gate") {}
class Filter extends Context.Service<Filter, { readonly isClean: boolean }>()("Filter") {}
class Large extends Context.Service<Large, { readonly large: Model.Reply }>()("Large") {}
class Small extends Context.Service<Small, { readonly small: Model.Reply }>()("Small") {}
class Cache extends Context.Service<Cache, { readonly hit: Model.Reply | undefined }>()("Cache") {}

const model = Model.make({ name: "free", generate: () => Effect.succeed({}) })
const large = Model.make({ name: "large", generate: () => Large.useSync(({ large }) => large) })
const small = Model.make({ name: "small", generate: () => Small.useSync(({ small }) => small) })

const instructions = () => Prompts.useSync(({ text }) => text)
const beforeStep = () => Plans.useSync(({ note }) => ({ note }))
const checkInput = () => Gate.useSync(({ refusal }) => refusal)
const checkOutput = () => Filter.useSync(({ isClean }) => (isClean ? undefined : "No."))

const needs = <R>(_agent: Agent.Agent<R>) => expectTypeOf<[R]>()
const compiles = (...code: Array<unknown>) => code

describe("an agent requires the services", () => {
  it("of each of its hooks", () => {
    needs(Agent.make("a", { model, instructions })).toEqualTypeOf<[Prompts]>()
    needs(Agent.make("a", { model, beforeStep })).toEqualTypeOf<[Plans]>()
    needs(Agent.make("a", { model, checkInput })).toEqualTypeOf<[Gate]>()
    needs(Agent.make("a", { model, checkOutput })).toEqualTypeOf<[Filter]>()
  })

  it("of the models that take a step or write a summary", () => {
    needs(Agent.make("a", { model, beforeStep: () => ({ model: large }) })).toEqualTypeOf<[Large]>()
    needs(Agent.make("a", { model, beforeStep: async () => ({ model: large }) })).toEqualTypeOf<[Large]>()
    needs(Agent.make("a", { model, beforeStep: () => Effect.as(Plans, { model: large }) })).toEqualTypeOf<
      [Plans | Large]
    >()
    needs(Agent.make("a", { model, compaction: { at: 1000, model: small } })).toEqualTypeOf<[Small]>()
  })

  it("of the agents that it hands to, at any distance", () => {
    const far = Agent.make("far", { model: large, handoffs: ["a"] })
    const near = Agent.make("near", { model, checkOutput, handoffs: [far] })
    const typed = Agent.make("typed", { model, checkInput, outputSchema: Schema.Int })
    needs(Agent.make("a", { model, handoffs: [near, typed, "far"] })).toEqualTypeOf<[Large | Filter | Gate]>()
    needs(Agent.make("a", { model, handoffs: [Agent.make("modelless")] })).toEqualTypeOf<[Model.Model]>()
  })

  it("of a wrapped model and of its wrapper", () => {
    const cached = Model.wrap(large, (request, next) =>
      Cache.use(({ hit }) => (hit ? Effect.succeed(hit) : next(request)))
    )
    const generator = Model.wrap(large, (request, next) =>
      Effect.gen(function* () {
        return (yield* Cache).hit ?? (yield* next(request))
      })
    )
    expectTypeOf(cached).toEqualTypeOf<Model.Model<Large | Cache>>()
    needs(Agent.make("a", { model: generator })).toEqualTypeOf<[Large | Cache]>()
    needs(Agent.make("a", { model: Model.wrap(large, () => ({ text: "Canned." })) })).toEqualTypeOf<[Large]>()
  })

  it("of all of them together, and so do its run and its caller", () => {
    const agent = Agent.make("a", {
      model: Model.wrap(model, (request, next) => Effect.andThen(Cache, next(request))),
      instructions,
      beforeStep: ({ step }) => Plans.useSync(({ note }) => (step === 0 ? { note, model: large } : undefined)),
      checkInput,
      compaction: { model: small },
      handoffs: [Agent.make("b", { model, checkOutput })]
    })
    type All = Cache | Prompts | Plans | Large | Gate | Small | Filter
    const run = Agent.run(agent, "Go")
    expectTypeOf<Effect.Services<typeof run>>().toEqualTypeOf<All>()
    needs(Agent.make("lead", { model, tools: [agent] })).toEqualTypeOf<[All]>()
  })

  it("of one hook, though another is untyped", () => {
    needs(Agent.make("a", { model, checkInput, instructions: ({ context }) => context.prompt })).toEqualTypeOf<[Gate]>()
    needs(Agent.make("a", { model, checkInput, beforeStep: vi.fn(), checkOutput: vi.fn() })).toEqualTypeOf<[Gate]>()
  })

  it("of a hook that is written with `Effect.gen` or `Effect.fn`, and returns only at times", () => {
    const agent = Agent.make("a", {
      model,
      beforeStep: Effect.fn(function* ({ step }) {
        if (step === 0) return { tools: ["search"] }
        if (step === 1) return { model: large }
        if (step === 2) return yield* Plans
      }),
      checkInput: (parts) =>
        Effect.gen(function* () {
          if (parts.length > 1) return (yield* Gate).refusal
        }),
      checkOutput: Effect.fn(function* (text) {
        if (!(yield* Filter).isClean) return text.trim()
        if (text === "") return yield* Effect.fail(new Error("empty"))
      })
    })
    needs(agent).toEqualTypeOf<[Large | Plans | Gate | Filter]>()
  })

  it("of a hook that gives an Effect in only one branch", () => {
    const agent = Agent.make("a", {
      model,
      instructions: ({ context }) => (context ? instructions() : "Help."),
      beforeStep: ({ step }) => (step === 0 ? beforeStep() : step === 1 ? { model: large } : undefined),
      checkInput: (parts) => (parts.length === 0 ? "Say something." : checkInput())
    })
    needs(agent).toEqualTypeOf<[Prompts | Plans | Large | Gate]>()
  })

  it("of every branch of a hook, where they differ", () => {
    const agent = Agent.make("a", {
      model,
      beforeStep: ({ step }) => (step === 0 ? { model: large } : { model: small }),
      checkInput: (parts) => (parts.length === 0 ? checkOutput() : checkInput())
    })
    needs(agent).toEqualTypeOf<[Large | Small | Filter | Gate]>()
    needs(Agent.make("a", { model, beforeStep: ({ step }) => ({ model: step === 0 ? large : small }) })).toEqualTypeOf<
      [Large | Small]
    >()
  })

  it("of hooks that are declared apart, with their types written out", () => {
    const guard: Agent.Guard<string, Filter> = checkOutput
    const plan = ({ step }: Agent.StepContext): Agent.StepChanges<Large> => (step === 0 ? { model: large } : {})
    const compaction: Agent.Compaction<Small> = { model: small }
    needs(Agent.make("a", { model, checkOutput: guard, beforeStep: plan, compaction })).toEqualTypeOf<
      [Filter | Large | Small]
    >()
  })

  it("of a hook that generic code passes on", () => {
    const guarded = <R>(guard: Agent.Guard<string, R>) => Agent.make("a", { model, checkOutput: guard })
    needs(guarded(checkOutput)).toEqualTypeOf<[Filter]>()
  })
})

describe("an agent requires nothing", () => {
  it("for plain hooks", () => {
    const agent = Agent.make("a", {
      model,
      instructions: ({ context }) => `Help ${context.name}.`,
      beforeStep: ({ step }) => (step === 0 ? { tools: ["search"] } : undefined),
      checkInput: (parts) => (parts.length > 1 ? "One part at a time." : undefined),
      checkOutput: () => {},
      compaction: true,
      handoffs: ["a"]
    })
    expectTypeOf(agent).toEqualTypeOf<Agent.ModelAgent>()
    needs(Agent.make("a", { model, beforeStep: () => {}, compaction: { at: 1000 } })).toEqualTypeOf<[never]>()
  })

  it("for async hooks", () => {
    const agent = Agent.make("a", {
      model,
      instructions: async () => "Help.",
      beforeStep: async ({ step }) => {
        if (step === 0) return { note: "Plan first." }
        if (step === 1) return { tools: [], model }
      },
      checkInput: async () => {},
      checkOutput: async (text) => (text === "" ? "Say something." : undefined)
    })
    expectTypeOf(agent).toEqualTypeOf<Agent.ModelAgent>()
  })

  it("for Effects that require nothing", () => {
    const agent = Agent.make("a", {
      model,
      instructions: () => Effect.succeed("Help."),
      beforeStep: ({ step }) => Effect.log(step),
      checkInput: () => Effect.void,
      checkOutput: () => Effect.fail("down")
    })
    expectTypeOf(agent).toEqualTypeOf<Agent.ModelAgent>()
  })

  it("for a plain or an async wrapper of its model, wherever that is written", () => {
    needs(Agent.make("a", { model: Model.wrap(model, (request, next) => next(request)) })).toEqualTypeOf<[never]>()
    needs(Agent.make("a", { model: Model.wrap(model, async (request, next) => next(request)) })).toEqualTypeOf<
      [never]
    >()
    needs(Agent.make("a", { model: Model.wrap(model, async () => ({ text: "" })) })).toEqualTypeOf<[never]>()
    needs(Agent.make("a", { model: Model.wrap(model, vi.fn()) })).toEqualTypeOf<[never]>()
  })

  it("that is guessed from where it is used", () => {
    const lead = Agent.make("lead", {
      model,
      tools: [Agent.make("a", { model, checkOutput: () => undefined })],
      handoffs: [Agent.make("b", { model, beforeStep: () => ({ note: "Hi" }), handoffs: ["lead"] })]
    })
    needs(lead).toEqualTypeOf<[never]>()
  })
})

describe("a hook", () => {
  it("that checks the output gets it decoded", () => {
    const outputSchema = Schema.Struct({ until: Schema.DateFromString })
    const agent = Agent.make("a", {
      model,
      outputSchema,
      checkOutput: (output) => void expectTypeOf(output).toEqualTypeOf<{ readonly until: Date }>()
    })
    expectTypeOf(agent).toEqualTypeOf<
      Agent.ModelAgent<string | ReadonlyArray<Message.Part>, { readonly until: Date }>
    >()
    Agent.make("a", { checkOutput: (output) => void expectTypeOf(output.until).toEqualTypeOf<Date>(), outputSchema })
    Agent.make("a", { checkOutput: (output) => void expectTypeOf(output).toEqualTypeOf<string>() })
    // @ts-expect-error the output is no text
    Agent.make("a", { outputSchema, checkOutput: (output: string) => output })
  })

  it("cannot give what would fail the run", () => {
    // @ts-expect-error a refusal is text
    Agent.make("a", { checkInput: () => false })
    // @ts-expect-error a refusal is text
    Agent.make("a", { checkOutput: () => Effect.succeed(true) })
    // @ts-expect-error instructions are text
    Agent.make("a", { instructions: () => undefined })
    // @ts-expect-error `tools` is a list
    Agent.make("a", { beforeStep: () => ({ tools: "search" }) })
    // @ts-expect-error a note goes in `note`
    Agent.make("a", { beforeStep: () => "Hurry." })
  })

  it("has an untyped `context` in a program that registers no type for it", () => {
    expectTypeOf<Agent.StepContext["context"]>().toBeAny()
    expectTypeOf<Parameters<Agent.Guard<string>>[1]["context"]>().toBeAny()
  })
})

it("hands off only to agents that have a model", () => {
  const desk = Agent.fromTools("desk", { tools: [] })
  // @ts-expect-error it has no model
  compiles(() => Agent.make("a", { handoffs: [desk] }))
  compiles((held: Agent.Agent) => Agent.make("a", { handoffs: [held] }))
})

describe("an agent with an `inputSchema`", () => {
  const judge = Agent.make("judge", { model, inputSchema: Schema.Struct({ essay: Schema.String }) })
  const conversation = Conversation.make()

  it("takes text, parts or its own input in a conversation", () => {
    for (const input of ["Why?", [{ type: "text", text: "Why?" }], [], { essay: "On tea" }] as const) {
      compiles(Agent.run(judge, input, { conversation }), Agent.stream(judge, input, { conversation }))
      compiles(Durable.start(judge, input, { conversation }), Durable.run(judge, input, { conversation }))
    }
    compiles(Agent.run(judge, "Why?", { conversation, onEvent: ({ _tag }) => Effect.log(_tag) }))
  })

  it("takes no text without one", () => {
    // @ts-expect-error there is no conversation
    void Agent.run(judge, "Why?")
    // @ts-expect-error there is no conversation
    void Agent.run(judge, [], { timeout: "1 second" })
    // @ts-expect-error there is no conversation
    void Agent.run(judge, "Why?", { conversation: undefined })
    // @ts-expect-error there is no conversation
    void Agent.stream(judge, "Why?")
    // @ts-expect-error there is no conversation
    void Durable.start(judge, "Why?")
    // @ts-expect-error there is no conversation
    void Durable.run(judge, "Why?", {})
  })

  it("takes no other object in one", () => {
    // @ts-expect-error it lacks `essay`
    void Agent.run(judge, { poem: "On tea" }, { conversation })
  })
})

describe("a program that was written before there were hooks", () => {
  it("keeps the types of its options", () => {
    const outputSchema = Schema.Struct({ score: Schema.Int })
    const options: Agent.Options<Tool.Tool, undefined, undefined, typeof outputSchema> = { outputSchema }
    const wider: Agent.Options<unknown, unknown, unknown, unknown> = options
    needs(Agent.make("a", options)).toEqualTypeOf<[Model.Model]>()
    needs(Agent.make<never, Model.Model>("a", { model })).toEqualTypeOf<[never]>()
    needs(Agent.make("a", { tools: [Tool.make("t", { description: "", execute: instructions })] })).toEqualTypeOf<
      [Prompts | Model.Model]
    >()
    compiles(wider)
  })

  it("can give a conversation to a run whose types are written out", () => {
    const [agent, conversation] = [Agent.make("a", { model }), Conversation.make()]
    compiles(Agent.run<string, string, never>(agent, "Go", { conversation }))
    compiles(Agent.stream<string, string, never>(agent, "Go", { conversation }))
    compiles(Durable.run<string, string>(agent, "Go", { conversation }))
    compiles(Durable.start<string>(agent, "Go", { conversation }))
  })
})
