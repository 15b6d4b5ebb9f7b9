// A test of your own agents, with a scripted model and injected mocks: npx vitest run examples/mocks.test.ts
import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Schema } from "effect"
import { Agent, Message, type Model, Tool } from "effect-troupe"
import { MockAgent, TestModel } from "effect-troupe/testing"
import { TestClock } from "effect/testing"

// The code under test. In production "reviewer" is a remote agent in the catalog, and `merge` changes a repository.
const merge = Tool.make("merge", {
  description: "Merges a pull request",
  inputSchema: Schema.Struct({ number: Schema.Int }),
  execute: () => Effect.die("a test reached the real repository")
})
const maintainer = Agent.make("maintainer", { instructions: "Get a review, then merge.", tools: ["reviewer", merge] })

const review = TestModel.call("reviewer_review", { diff: "+ fix" })
const repeatResult = ({ messages }: Model.Request) => Message.toText(messages.at(-1)?.parts ?? [])

it.effect("passes on the diff, the metadata and the pull request's number", () =>
  Effect.gen(function* () {
    const reviewer = MockAgent.make("reviewer", { review: "fine" })
    const merger = MockAgent.make("merge", { merge: ({ number }) => `merged ${number}` })
    const model = TestModel.layer(
      { maintainer: [review, TestModel.call("merge", { number: 7 }), repeatResult] },
      { strict: true }
    )

    const { text } = yield* Agent.run(maintainer, "Land 7", { metadata: { team: "core" } }).pipe(
      Effect.provide([MockAgent.layer([reviewer, merger]), model])
    )

    expect(text).toBe("merged 7")
    expect(reviewer.calls).toMatchObject([{ input: { diff: "+ fix" }, metadata: { team: "core" } }])
  })
)

it.effect("tells the model when the reviewer fails", () =>
  Effect.gen(function* () {
    const reviewer = MockAgent.make("reviewer", { review: new Error("out of office") })

    const { text } = yield* Agent.run(maintainer, "Land 7").pipe(
      Effect.provide([
        MockAgent.layer([reviewer]),
        TestModel.layer({ maintainer: [review, repeatResult] }, { strict: true })
      ])
    )

    expect(text).toContain("out of office")
  })
)

it.effect("interrupts a reviewer that is still silent at the deadline", () =>
  Effect.gen(function* () {
    const reviewer = MockAgent.make("reviewer", { review: Effect.never })

    const run = yield* Agent.run(maintainer, "Land 7", { timeout: "1 minute" }).pipe(
      Effect.provide([MockAgent.layer([reviewer]), TestModel.layer({ maintainer: [review] }, { strict: true })]),
      Effect.flip,
      Effect.forkChild
    )
    yield* TestClock.adjust("1 minute")

    expect((yield* Fiber.join(run)).reason._tag).toBe("TimedOut")
    expect(reviewer.calls).toMatchObject([{ interrupted: true }])
  })
)
