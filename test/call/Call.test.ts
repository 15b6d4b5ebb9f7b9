import { assert, expect, it } from "@effect/vitest"
import { Effect, Fiber, Schema } from "effect"
import { Agent, AgentCard, AgentEvent, Call, Tool } from "effect-troupe"
import { TestClock } from "effect/testing"

const agent = (id: string, execute: () => Effect.Effect<unknown, unknown>): Agent.Agent =>
  Agent.fromTools(id, { tools: [Tool.make("go", { description: "Goes", execute })] })

const chain = (ids: ReadonlyArray<string>, last: () => Effect.Effect<unknown, unknown>) =>
  ids.reduceRight((next, id) => () => Agent.call(agent(id, next), "go"), last)()

it.effect("a descendant sees the path, metadata and deadline, which nothing can extend", () =>
  Effect.gen(function* () {
    const inner = () => Call.current.pipe(Call.within({ timeout: "1 hour", metadata: { b: "2" } }))
    const text = yield* chain(["a", "b"], inner).pipe(Call.within({ timeout: "5 seconds", metadata: { a: "1" } }))

    expect(JSON.parse(String(text))).toMatchObject({
      key: "0/0",
      path: ["a", "b"],
      deadline: 5000,
      metadata: { a: "1", b: "2" }
    })
  })
)

it.effect("the deadline interrupts the whole tree and closes each open call's events", () =>
  Effect.gen(function* () {
    const events: Array<AgentEvent> = []
    const run = chain(["a", "b"], () => Effect.never).pipe(
      Call.within({ timeout: "5 seconds", onEvent: (event) => events.push(event) })
    )
    const fiber = yield* Effect.forkChild(Effect.flip(run))
    yield* TestClock.adjust("5 seconds")

    expect(yield* Fiber.join(fiber)).toMatchObject({ _tag: "RunError", reason: { _tag: "TimedOut" } })
    expect(events).toMatchObject([
      { _tag: "ToolStarted", key: "0", path: ["a"] },
      { _tag: "ToolStarted", key: "0/0", parentKey: "0", path: ["a", "b"] },
      { _tag: "ToolFinished", key: "0/0", error: "Cancelled", at: 5000 },
      { _tag: "ToolFinished", key: "0", error: "Cancelled" }
    ])
    const stored = JSON.parse(JSON.stringify(events))
    assert.deepStrictEqual(Schema.decodeUnknownSync(Schema.Array(AgentEvent.AgentEvent))(stored), events)
  })
)

it.effect("A→B→A and a tree past maxDepth are refused", () =>
  Effect.gen(function* () {
    const cycle = yield* Effect.flip(chain(["a", "b", "a"], () => Effect.void))
    const deep = yield* Effect.flip(chain(["a", "b", "c"], () => Effect.void).pipe(Call.within({ maxDepth: 2 })))

    assert.match(String(cycle), /cycle \(a → b → a\)/)
    assert.match(String(deep), /depth of 2/)
    assert.strictEqual(yield* chain(["a", "b"], () => Effect.succeed("ok")).pipe(Call.within({ maxDepth: 2 })), "ok")
  })
)

it.effect.each([1, 3])("no more than %i calls work at once, and nesting never deadlocks", (concurrency) =>
  Effect.gen(function* () {
    let working = 0
    let most = 0
    const work = Effect.suspend(() => {
      most = Math.max(most, ++working)
      return Effect.map(Effect.sleep(10), () => working--)
    })
    const fanOut = (depth: number): Effect.Effect<unknown, unknown> =>
      Effect.forEach([1, 2, 3], () => chain([`level${depth}`], () => node(depth)), { concurrency: "unbounded" })
    const node = (depth: number) => Effect.all([work, depth < 3 ? fanOut(depth + 1) : Effect.void, work])
    const fiber = yield* Effect.forkChild(fanOut(1).pipe(Call.within({ concurrency })))
    while (fiber.pollUnsafe() === undefined) yield* TestClock.adjust(10)
    yield* Fiber.join(fiber)

    assert.strictEqual(most, concurrency)
  })
)

it.effect("a call that times out a nested call takes its permit back", () =>
  Effect.gen(function* () {
    const order: Array<string> = []
    const note = (text: string) => Effect.sync(() => order.push(text))
    const nested = Effect.ignore(
      Effect.timeout(
        chain(["inner"], () => Effect.never),
        10
      )
    )
    const first = chain(["a"], () => Effect.all([nested, Effect.sleep(100), note("first ends")]))
    const second = Effect.delay(
      chain(["b"], () => note("second starts")),
      50
    )
    const fiber = yield* Effect.forkChild(
      Effect.all([first, second], { concurrency: 2 }).pipe(Call.within({ concurrency: 1 }))
    )
    while (fiber.pollUnsafe() === undefined) yield* TestClock.adjust(10)

    assert.deepStrictEqual(order, ["first ends", "second starts"])
  })
)

it.effect("a question that nobody answers goes to the caller", () =>
  Effect.gen(function* () {
    const error = yield* Effect.flip(
      Agent.call(
        agent("a", () => Call.ask("Which city?")),
        "go"
      )
    )
    expect(error.reason).toMatchObject({ _tag: "Unanswered", question: "Which city?" })
  })
)

it.effect("an unknown skill lists the real ones", () =>
  Effect.gen(function* () {
    const error = yield* Effect.flip(
      Agent.call(
        agent("a", () => Effect.void),
        "stop"
      )
    )
    expect(error.reason).toMatchObject({ _tag: "NotFound", known: ["go"] })
  })
)

it("a card's faults are listed together", () => {
  const skills = [{ name: "a" }, { name: "a" }, { name: " " }]
  expect(() => AgentCard.make({ agentId: "x", skills, defaultSkill: "b" })).toThrow(
    /"a" is declared twice; a skill's name is blank; the default skill "b"/
  )
})
