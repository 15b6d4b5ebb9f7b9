import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Layer, Queue, Stream } from "effect"
import { Durable, Thread } from "effect-troupe/durable"
import { Statement } from "effect/sql"
import { clerk } from "../thread/kit.ts"
import { freePort, newDatabase, postgres } from "./kit.ts"

it.live("makes no more queries for 200 followers of idle threads than for one, and still wakes them", () =>
  Effect.gen(function* () {
    const { agent } = clerk()
    const [url, port] = yield* Effect.promise(() => Promise.all([newDatabase(), freePort()]))
    const queries = yield* Queue.unbounded<string>()
    const recorded = Layer.succeed(Statement.CurrentTransformer, (statement) =>
      Effect.as(Queue.offer(queries, statement.compile()[0]), statement)
    )
    const threadOf = (at: number) => Thread.make(agent, { owner: "ann", id: `t${at}` })
    const follow = (at: number) => Effect.forkChild(Stream.runHead(threadOf(at).events({ follow: true })))

    /** The queries on threads and their runs, up to the runner's `count`th poll from now. Its own sweep is left out. */
    const duringPolls = Effect.fnUntraced(function* (count: number) {
      const seen: Array<string> = []
      while (seen.filter((text) => text.includes("as version")).length < count) {
        const text = yield* Queue.take(queries)
        if (/troupe_(threads|runs|events)/.test(text) && !/where (due = 1|stranded > 0)/.test(text)) seen.push(text)
      }
      return seen.length
    })
    // A follower looks for itself when it starts, and again after the first poll that includes it.
    const onceSettled = Effect.repeat(duringPolls(3), { until: (count) => count === 3, times: 20 }).pipe(
      Effect.andThen(duringPolls(10))
    )

    yield* Effect.gen(function* () {
      const followers = [yield* follow(0)]
      const withOne = yield* onceSettled
      for (let at = 1; at < 200; at++) followers.push(yield* follow(at))
      yield* Effect.andThen(
        Effect.forEach([1, 199], (at) => threadOf(at).state),
        Queue.clear(queries)
      )
      expect([withOne, yield* onceSettled]).toEqual([10, 10])

      for (const at of [0, 100, 199]) {
        yield* threadOf(at).send("a")
        expect(yield* Fiber.join(followers[at]!)).toMatchObject({ value: { _tag: "AgentStarted", offset: 0 } })
      }
    }).pipe(
      Effect.provide(
        Durable.layerCluster({ host: "127.0.0.1", port, agents: [agent] }).pipe(
          Layer.provide(postgres(url)),
          Layer.provideMerge(recorded)
        )
      )
    )
  })
)
