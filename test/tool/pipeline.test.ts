import { assert, describe, expect, it } from "@effect/vitest"
import { Context, Deferred, Effect, Fiber, Layer, Schema } from "effect"
import { Agent, type AgentEvent, Call, Executor, Tool, Toolbox } from "effect-troupe"
import { TestClock } from "effect/testing"
import { z } from "zod"

const callOnce = <R>(tool: Tool.Tool<R>, raw: unknown = {}) =>
  Effect.flatMap(Toolbox.make([tool]), (toolbox) => toolbox.call(tool.id, raw))

const afterAWhile = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  Effect.gen(function* () {
    const fiber = yield* Effect.forkChild(effect)
    yield* TestClock.adjust("1 hour")
    return yield* Fiber.join(fiber)
  })

const tool = (execute: () => Effect.Effect<unknown, unknown>, options: Partial<Tool.Options<{}, unknown>> = {}) =>
  Tool.make("t", { description: "A tool", ...options, execute })

describe("the pipeline", () => {
  it.effect("runs its stages in order, and decodes once", () =>
    Effect.gen(function* () {
      const seen: Array<unknown> = []
      const note = <A>(stage: unknown, result: A) => (seen.push(stage), result)
      const double = Tool.make("double", {
        description: "Doubles",
        inputSchema: Schema.Struct({ n: Schema.FiniteFromString }),
        resolve: ({ n }, { stageId }) => note(["resolve", n, stageId], n * 2),
        authorize: (n) => note(["authorize", n], true),
        needsApproval: (n) => note(["needsApproval", n], true),
        execute: (n) => Effect.succeed(note(["execute", n], { n }))
      })
      const result = yield* callOnce(double, '{"n":"2"}').pipe(
        Call.within({ stageId: "plan", onInput: (request) => note(request.kind, true) })
      )

      assert.strictEqual(result, '{"n":4}')
      assert.deepStrictEqual(seen, [
        ["resolve", 2, "plan"],
        ["authorize", 4],
        ["needsApproval", 4],
        "approval",
        ["execute", 4]
      ])
    })
  )

  it.effect.each([
    ["nope", "{}", "NotFound", "use one of: add"],
    ["add", '{"rows":', "InvalidJson", "not valid JSON"],
    ["add", "[1]", "NotAnObject", "not an object"],
    ["add", '{"rows":[{"n":"x"}]}', "SchemaMismatch", "rows[0].n"]
  ] as const)("keeps %s %s from the tool, as %s", ([name, raw, tag, text]) =>
    Effect.gen(function* () {
      let ran = false
      const add = Tool.fromPromise("add", {
        description: "Adds",
        inputSchema: z.object({ rows: z.array(z.object({ n: z.number() })) }),
        execute: () => (ran = true)
      })
      const error = yield* Effect.flip((yield* Toolbox.make([add])).call(name, raw))

      assert.strictEqual(error.reason._tag, tag)
      assert.include(error.message, text)
      assert.isFalse(ran)
    })
  )

  class Overdrawn extends Schema.TaggedError<Overdrawn>()("Overdrawn", { by: Schema.Finite }) {}
  const circular: Record<string, unknown> = {}
  circular.self = circular

  it.effect.each([
    ["fails", () => Effect.fail(new Overdrawn({ by: 5 })), "Failed", /Overdrawn.*5/],
    ["dies", () => Effect.die(new Error("boom")), "Failed", /internal error/],
    ["throws", () => JSON.parse("{"), "Failed", /internal error/],
    ["interrupts itself", () => Effect.interrupt, "Cancelled", /interrupted/],
    ["returns a cycle", () => Effect.succeed(circular), "Failed", /ran, but its result is not JSON/],
    ["returns a function", () => Effect.succeed(() => 1), "Failed", /not JSON/]
  ] as const)("gives a typed error when a tool %s", ([, execute, tag, text]) =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(callOnce(tool(execute)))
      assert.strictEqual(error.reason._tag, tag)
      assert.match(error.message, text)
    })
  )

  it.effect("denies an approval that nobody, or anything but true, answers", () =>
    Effect.gen(function* () {
      const guarded = callOnce(tool(() => Effect.succeed("ran"), { needsApproval: true }))
      const alone = yield* Effect.flip(guarded)
      const told = yield* Effect.flip(guarded.pipe(Call.within({ onInput: () => "too dear" })))

      assert.strictEqual(alone.reason._tag, "Denied")
      assert.include(told.message, "denied (too dear)")
    })
  )

  it.effect("keeps the services of its toolbox, and closes each call's scope", () =>
    Effect.gen(function* () {
      class Name extends Context.Service<Name, string>()("Name") {}
      const closed: Array<string> = []
      const greet = Tool.make("greet", {
        description: "Greets",
        execute: () => Effect.acquireRelease(Name, (name) => Effect.sync(() => closed.push(name)))
      })
      const toolbox = yield* Effect.provideService(Toolbox.make([greet]), Name, "built")

      assert.strictEqual(yield* Effect.provideService(toolbox.call("greet", ""), Name, "called"), "built")
      assert.deepStrictEqual(closed, ["built"])
    })
  )
})

describe("time", () => {
  it.effect("a call times out after 120 seconds, and its finalizers run first", () =>
    Effect.gen(function* () {
      let stoppedAt = 0
      const stop = Effect.clockWith((clock) => Effect.sync(() => (stoppedAt = clock.currentTimeMillisUnsafe())))
      const error = yield* afterAWhile(Effect.flip(callOnce(tool(() => Effect.ensuring(Effect.never, stop)))))

      assert.strictEqual(error.reason._tag, "TimedOut")
      assert.strictEqual(stoppedAt, 120_000)
    })
  )

  it.effect("progress holds off the idle timeout but not the total one", () =>
    Effect.gen(function* () {
      const beat = (every: number) => () => Effect.forever(Effect.delay(Call.progress("beat"), every))
      const limits = { timeout: 10_000, idleTimeout: 2000 }
      const lively = yield* afterAWhile(Effect.flip(callOnce(tool(beat(1000), limits))))
      const silent = yield* afterAWhile(Effect.flip(callOnce(tool(beat(3000), limits))))

      expect(lively.reason).toMatchObject({ limit: "timeout" })
      expect(silent.reason).toMatchObject({ limit: "idleTimeout" })
    })
  )

  it.effect("timeouts stand still for people, slow readers and permits, at every level", () =>
    Effect.gen(function* () {
      const slow = Effect.sleep("5 minutes")
      const inner = tool(() => Effect.andThen(Call.progress("…"), Call.ask("Which?")), { timeout: 1000 })
      const outer = tool(() => callOnce(inner), { timeout: 1000 })
      const hog = tool(() => slow, { timeout: Infinity })
      const results = yield* Effect.all([callOnce(hog), callOnce(outer)], { concurrency: 2 }).pipe(
        Call.within({
          concurrency: 1,
          onEvent: (event) => (event._tag === "Progress" ? slow : undefined),
          onInput: () => Effect.as(slow, "that one")
        }),
        afterAWhile
      )
      assert.deepStrictEqual(results, ["", "that one"])
    })
  )

  it.effect("only an idempotent tool is retried after it may have acted", () =>
    Effect.gen(function* () {
      const attempts = (idempotent: boolean) =>
        Effect.gen(function* () {
          let count = 0
          const events: Array<string> = []
          yield* callOnce(tool(() => Effect.fail(`failure ${++count}`), { retry: 2, idempotent })).pipe(
            Call.within({ onEvent: (event) => events.push(event._tag) }),
            Effect.flip,
            afterAWhile
          )
          return [count, events.filter((tag) => tag === "Retrying").length]
        })
      assert.deepStrictEqual(yield* attempts(true), [3, 2])
      assert.deepStrictEqual(yield* attempts(false), [1, 0])
    })
  )

  it("a bad limit is refused where the tool is made", () => {
    expect(() => tool(() => Effect.void, { timeout: -1 })).toThrow(/timeout of "t" must be a duration/)
    expect(() => tool(() => Effect.void, { timeout: NaN })).toThrow(RangeError)
    expect(() => tool(() => Effect.void, { retry: 1.5 })).toThrow(/whole number/)
  })
})

describe("a Promise tool", () => {
  it.effect("has its signal aborted by an interrupt, which waits for it to settle", () =>
    Effect.gen(function* () {
      const started = Deferred.makeUnsafe<void>()
      let cleaned = false
      const waits = Tool.fromPromise("waits", {
        description: "Waits",
        execute: async (_, { signal }) => {
          Deferred.doneUnsafe(started, Effect.void)
          await new Promise((resolve) => signal.addEventListener("abort", () => setImmediate(resolve)))
          cleaned = true
        }
      })
      const fiber = yield* Effect.forkChild(callOnce(waits))
      yield* Deferred.await(started)
      yield* Fiber.interrupt(fiber)
      assert.isTrue(cleaned)
    })
  )

  it.effect("that ignores its signal cannot hang its caller", () =>
    Effect.gen(function* () {
      const deaf = Tool.fromPromise("deaf", { description: "Hangs", execute: () => new Promise(() => {}) })
      const error = yield* afterAWhile(Effect.flip(callOnce(deaf)))
      assert.strictEqual(error.reason._tag, "TimedOut")
    })
  )

  it.effect("has all its progress delivered in order before its result, awaited or not", () =>
    Effect.gen(function* () {
      const seen: Array<string> = []
      const chatty = Tool.fromPromise("chatty", {
        description: "Talks",
        execute: (_, { progress }) => ["a", "b", "c"].forEach((text) => void progress(text))
      })
      const onEvent = (event: AgentEvent) =>
        Effect.map(Effect.yieldNow, () => seen.push(event._tag === "Progress" ? event.text : event._tag))
      yield* callOnce(chatty).pipe(Call.within({ onEvent }))
      assert.deepStrictEqual(seen, ["ToolStarted", "a", "b", "c", "ToolFinished"])
    })
  )
})

describe("executor layers", () => {
  it.effect("stack in order around each step, which has a positional key", () =>
    Effect.gen(function* () {
      const seen: Array<string> = []
      const logger = (name: string) =>
        Executor.layer((step, run) => (seen.push(`${name} ${step.kind} ${step.name} ${step.key}`), run))
      const inner = tool(() => Effect.void, { authorize: () => true })
      const agent = Agent.fromTools("a", {
        tools: [Tool.make("go", { description: "Goes", execute: () => callOnce(inner) })]
      })
      yield* Agent.call(agent, "go").pipe(Effect.provide(Layer.mergeAll(logger("first"), logger("second"))))

      assert.deepStrictEqual(seen, [
        "first agent go 0",
        "second agent go 0",
        "first decision authorize 0/0:authorize",
        "second decision authorize 0/0:authorize",
        "first tool t 0/0",
        "second tool t 0/0"
      ])
    })
  )

  it.effect("can store a step's result with its codec and answer from it", () =>
    Effect.gen(function* () {
      const journal = new Map<string, string>()
      const replay = Executor.layer((step, run) => {
        const stored = journal.get(step.key)
        if (stored !== undefined) return Effect.succeed(Schema.decodeSync(step.success)(JSON.parse(stored)))
        return Effect.tap(run, (result) =>
          Effect.sync(() => journal.set(step.key, JSON.stringify(Schema.encodeSync(step.success)(result))))
        )
      })
      let count = 0
      const counted = callOnce(tool(() => Effect.succeed({ count: ++count }))).pipe(Effect.provide(replay))
      assert.deepStrictEqual([yield* counted, yield* counted], ['{"count":1}', '{"count":1}'])
    })
  )
})
