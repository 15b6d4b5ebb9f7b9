import { expect, it } from "@effect/vitest"
import { Effect, Layer, Stream } from "effect"
import { Conversation } from "effect-troupe"
import { Durable, Thread } from "effect-troupe/durable"
import { diceOf, seeds } from "../durable/chaos/dice.ts"
import { clerk, said, until } from "../thread/kit.ts"
import { freePort, newDatabase, postgres, query, sharing } from "./kit.ts"

it.live("loses no message and never deadlocks, while callers at two runners race on the same threads", () =>
  Effect.gen(function* () {
    const { agent } = clerk()
    const url = yield* Effect.promise(newDatabase)
    const start = Effect.flatMap(Effect.promise(freePort), (port) =>
      Layer.build(Layer.provide(Durable.layerCluster({ host: "127.0.0.1", port, agents: [agent] }), postgres(url)))
    )
    const runners = [yield* start, yield* start]
    yield* Effect.promise(() => sharing(url, 2))

    const race = Effect.fnUntraced(function* (seed: number, id: "kept" | "deleted") {
      const thread = Thread.make(agent, { owner: `seed ${seed}`, id })
      const sent: Array<string> = []
      const approve = Effect.flatMap(thread.state, ({ pending }) =>
        Effect.forEach(pending, ({ id }) => thread.answer(id, true))
      ).pipe(
        Effect.catchIf(({ reason }) => /^(AlreadyAnswered|Unknown(Request|Run))$/.test(reason._tag), Effect.succeed)
      )
      const caller = Effect.fnUntraced(function* (name: number) {
        const dice = diceOf(`race ${seed} ${id} ${name}`)
        for (let at = 0; at < 12; at++) {
          const text = dice.pick([`m${name}.${at}`, `call refund m${name}.${at}`])
          const whenBusy = dice.pick(["queue", "steer", "steer", "interrupt"] as const)
          const send = Effect.map(thread.send(text, { whenBusy }), () => void sent.push(text))
          const command = dice.pick([send, send, send, approve, id === "kept" ? thread.stop : thread.delete])
          yield* Effect.provide(Effect.delay(Effect.asVoid(command), dice.between(0, 150)), dice.pick(runners))
        }
      })
      yield* Effect.forEach([0, 1, 2, 3], caller, { concurrency: "unbounded" })
      yield* Effect.andThen(thread.stop, thread.run("last"))

      const { messages } = yield* until(thread, ({ status }) => status === "idle")
      const texts = said(messages.filter(({ role }) => role === "user"))
      const events = yield* Stream.runCollect(thread.events())
      expect(texts.toSorted()).toEqual([...sent.filter((text) => id === "kept" || texts.includes(text)), "last"].sort())
      expect(Conversation.make(messages).messages).toEqual(messages)
      expect(events.map(({ offset }) => offset)).toEqual(events.map((_, at) => at))
    })
    for (const seed of seeds(1)) {
      const both = Effect.all([race(seed, "kept"), race(seed, "deleted")], { concurrency: 2 })
      yield* Effect.provide(both, runners[0]!)
    }

    const deadlocks = "select deadlocks::int from pg_stat_database where datname = current_database()"
    expect(yield* Effect.promise(() => query(url, deadlocks))).toEqual([{ deadlocks: 0 }])
  })
)
