import { assert, expectTypeOf, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Agent, Tool } from "effect-troupe"
import { MockAgent } from "effect-troupe/testing"
import { z } from "zod"

const judge = Agent.make("judge", {
  inputSchema: Schema.Struct({ due: Schema.FiniteFromString }),
  outputSchema: Schema.Struct({ score: Schema.Finite })
})
const review = Tool.make("review", {
  description: "Reviews",
  inputSchema: z.object({ diff: z.string() }),
  outputSchema: z.object({ ok: z.boolean() }),
  execute: () => Effect.succeed({ ok: true })
})
const merge = Tool.fromPromise("merge", {
  description: "Merges",
  inputSchema: z.object({ number: z.number() }),
  execute: () => "merged"
})
const reviewer = Agent.fromTools("reviewer", { tools: [review, merge] })

it.effect("a mock like a model-driven agent is given the decoded input, and its calls have that type", () =>
  Effect.gen(function* () {
    const mock = MockAgent.make("judge", { ask: ({ due }) => ({ score: due + 1 }) }, { like: judge })
    expectTypeOf(mock.calls).toEqualTypeOf<ReadonlyArray<MockAgent.MockCall<"ask", { readonly due: number }>>>()
    assert.strictEqual(yield* Agent.call(mock, "ask", { due: "3" }), '{"score":4}')
    assert.strictEqual(mock.calls[0]?.input.due, 3)
  })
)

it("a mock like a model-driven agent takes only its skill and its answers", () => {
  const like = { like: judge }
  MockAgent.make("judge", { ask: [{ score: 1 }, new Error("down"), Effect.never, async () => ({ score: 2 })] }, like)
  MockAgent.make("judge", { ask: [JSON.stringify({ score: 1 }), () => Effect.fail("down")] }, like)
  // @ts-expect-error There is no such skill.
  MockAgent.make("judge", { aks: { score: 1 } }, like)
  // @ts-expect-error The score is a number.
  MockAgent.make("judge", { ask: { score: "high" } }, like)
  // @ts-expect-error It is one in an Effect too.
  MockAgent.make("judge", { ask: () => Effect.succeed({ score: "high" }) }, like)
  // @ts-expect-error The input has no such field.
  MockAgent.make("judge", { ask: ({ message }) => message }, like)

  MockAgent.make(
    "poet",
    { ask: ({ message }) => expectTypeOf(message).toEqualTypeOf<string>() },
    { like: Agent.make("poet") }
  )
})

it("a mock like a hand-written agent has the types of each of its tools", () => {
  const like = { like: reviewer }
  const mock = MockAgent.make(
    "reviewer",
    { review: ({ diff }) => ({ ok: diff === "" }), merge: ({ number }) => number + 1 },
    like
  )
  expectTypeOf(mock.calls).toEqualTypeOf<
    ReadonlyArray<MockAgent.MockCall<"review", { diff: string }> | MockAgent.MockCall<"merge", { number: number }>>
  >()
  MockAgent.make("reviewer", { merge: "merged" }, like)
  // @ts-expect-error There is no such skill.
  MockAgent.make("reviewer", { merge: "merged", reveiw: { ok: true } }, like)
  // @ts-expect-error `ok` is a boolean.
  MockAgent.make("reviewer", { review: { ok: 1 } }, like)
  // @ts-expect-error That is the input of the other skill.
  MockAgent.make("reviewer", { merge: ({ diff }) => diff }, like)
})

it("a mock takes any answers where the skills cannot be known", () => {
  const plain: Agent.Agent = reviewer
  const list = [review, merge]
  const viewed = Tool.make("pay", {
    description: "Pays",
    modelTools: [Tool.view({ id: "tip" })],
    execute: () => Effect.void
  })
  const mockOf = <A extends Agent.Agent<unknown>>(like: A) => MockAgent.make(like.id, { any: "thing" }, { like })
  const mocks = [
    mockOf(judge),
    MockAgent.make("a", { any: ({ thing }) => thing }),
    MockAgent.make("b", { any: ({ thing }) => thing }, { like: plain }),
    MockAgent.make("c", { merge: ({ number }) => number }, { like: Agent.fromTools("c", { tools: list }) }),
    MockAgent.make("d", { tip: "tipped" }, { like: Agent.fromTools("d", { tools: [viewed, merge] }) })
  ]
  expectTypeOf(mocks).toEqualTypeOf<Array<MockAgent.MockAgent>>()
  mocks.push(MockAgent.make("judge", { ask: { score: 1 } }, { like: judge }))
})

it("the skills of an agent play no part in what it can be assigned to", () => {
  expectTypeOf(Agent.fromTools("other", { tools: [merge] })).toExtend<typeof reviewer>()
  expectTypeOf(merge).toExtend<typeof review>()
})
