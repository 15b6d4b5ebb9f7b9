// A supervised pool of long-lived workers that share a queue: npx tsx examples/pool.ts
import { Effect, Queue } from "effect"
import { Agent, Message, ModelError, Supervision } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { show } from "./shared/terminal.ts"

const triager = Agent.make("triager", { instructions: "Label the ticket as a bug or a question." })
const tickets = ["It crashes", "How do I log in?", "The total is wrong", "Is there an API?"]

show("Model: scripted, not live, and its first call fails. The workers and the restart are real.")
let modelCalls = 0
const scripted = TestModel.layer(
  {
    triager: ({ messages }) => {
      if (modelCalls++ === 0) return ModelError.of("Failed", { model: "scripted", detail: "a planned fault" })
      return Message.toText(messages[0]?.parts ?? []).endsWith("?") ? "question" : "bug"
    }
  },
  { strict: true }
)

const program = Effect.gen(function* () {
  const inbox = yield* Queue.unbounded<string>()
  const labelled = yield* Queue.unbounded<string>()

  const triageNext = Effect.gen(function* () {
    const ticket = yield* Queue.take(inbox)
    // A worker that fails puts its ticket back, so none is lost.
    const { text } = yield* Effect.onError(Agent.run(triager, ticket), () => Queue.offer(inbox, ticket))
    yield* Queue.offer(labelled, `${ticket} → ${text}`)
  })
  const worker = Effect.fnUntraced(function* (name: string) {
    show(`  [${name}] starts`)
    return yield* Effect.tapError(Effect.forever(triageNext), ({ message }) =>
      Effect.sync(() => show(`  [${name}] ${message}`))
    )
  })
  const pool = Supervision.group([worker("first"), worker("second")], {
    strategy: "oneForOne",
    maxRestarts: 3,
    within: "1 minute"
  })

  const client = Effect.gen(function* () {
    for (const ticket of tickets) {
      yield* Queue.offer(inbox, ticket)
      show(yield* Queue.take(labelled))
      yield* Effect.sleep("100 millis")
    }
  })
  // The pool stops when the client is done, and the client if the pool gives up.
  yield* Effect.raceFirst(pool, client)
})

await Effect.runPromise(Effect.provide(program, scripted))
