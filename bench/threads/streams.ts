// How long a delta takes from a model to whoever follows its thread, and what open streams cost.
import assert from "node:assert/strict"
import { fork } from "node:child_process"
import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { setTimeout as sleep } from "node:timers/promises"
import { Effect, Latch, Layer, Stream } from "effect"
import { Agent, type AgentEvent, Http, Message, Model } from "effect-troupe"
import { Durable, Thread } from "effect-troupe/durable"
import { Ui } from "effect-troupe/ui"
import { judge, median } from "../measure.ts"
import { counts } from "../runs.ts"
import { delaysIn, stamp } from "./stamps.ts"
import { type Database, postgres, type Runner, sqlite } from "./stores.ts"

const deltas = 100
const turns = 5

/** Answers with 100 deltas, 10 ms apart. To "held …" it gives one, then one at each of `gates`. */
const agentOf = (gates: ReadonlyArray<Latch.Latch> = [], onAsked = (): void => {}): Agent.ModelAgent =>
  Agent.make("talker", {
    model: Model.make({
      name: "stamps",
      generate: Effect.fnUntraced(function* ({ emit, messages }) {
        onAsked()
        const pauses = Message.toText(messages.at(-1)?.parts ?? []).startsWith("held")
          ? [Effect.void, ...gates.map((gate) => gate.await)]
          : Array.from({ length: deltas }, () => Effect.sleep(10))
        let text = ""
        for (const pause of pauses) {
          yield* pause
          const delta = stamp()
          text += delta
          yield* emit(delta)
        }
        return { text }
      })
    })
  })

const report = (name: string, delays: ReadonlyArray<number>, expected = deltas * turns): void => {
  assert.equal(delays.length, expected)
  const slow = delays.toSorted((a, b) => a - b)[Math.floor(delays.length * 0.99)]
  console.log(`       a delta ${name}: median ${median(delays).toFixed(1)} ms, 99th percentile ${slow?.toFixed(1)} ms`)
}

const delaysOf = <E, R>(events: Stream.Stream<AgentEvent, E, R>): Effect.Effect<Array<number>, E, R> =>
  Stream.runCollect(Stream.flatMap(events, (e) => Stream.fromArray(e._tag === "TextDelta" ? delaysIn(e.text) : [])))

const until = async (isDone: () => boolean): Promise<void> => {
  for (const deadline = Date.now() + 120_000; !isDone(); await sleep(10)) assert(Date.now() < deadline, "It is stuck")
}

interface Served {
  readonly post: (id: string) => void
  /** The delays of the next `count` deltas to reach a browser. */
  readonly next: (count: number) => Promise<Array<number>>
  /** Five turns, one after the other. */
  readonly chat: () => Promise<Array<number>>
  readonly openStreams: () => number
  readonly close: () => Promise<void>
}

const serve = async (runner: Runner, agent: Agent.ModelAgent): Promise<Served> => {
  const routes = Ui.routes(agent, { protocol: "ai-sdk", path: "/chat", authenticate: () => "ann" })
  const { node, shutdown } = Http.toHandler(Layer.provide(routes, Layer.succeedContext(await runner.context())))
  const server = createServer(node).listen(0, "127.0.0.1")
  await once(server, "listening")
  // A server that listens on a port has an `AddressInfo`.
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/chat`
  const browser = fork(new URL("browser.ts", import.meta.url), [url])
  const delays: Array<number> = []
  let open = 0
  browser.on("message", (message: Array<number> | null) => (message ? delays.push(...message) : open--))

  const post = (id: string): void => void (open++, browser.send(id))
  const next: Served["next"] = async (count) => (await until(() => delays.length >= count), delays.splice(0))
  const chat: Served["chat"] = async () => {
    for (let turn = 0, others = open; turn < turns; turn++) {
      post("chat")
      await until(() => open === others)
    }
    return next(deltas * turns)
  }
  const close = async (): Promise<void> => {
    await until(() => open === 0)
    browser.disconnect()
    server.close()
    await shutdown()
  }
  return { post, next, chat, openStreams: () => open, close }
}

export const delayOnSqlite = async (): Promise<void> => {
  const agent = agentOf()
  const runner = await (await sqlite()).start(agent)
  const thread = Thread.make(agent, { owner: "ann", id: "t" })
  const repeated = async (turn: Effect.Effect<Array<number>, unknown, Durable.Durable>): Promise<Array<number>> =>
    (await runner.runPromise(Effect.replicateEffect(turn, turns))).flat()
  report("of a plain run", await repeated(delaysOf(Agent.stream(agent, "Hi"))))
  report("on SQLite", await repeated(Effect.flatMap(thread.send("Hi"), (runId) => delaysOf(Durable.events(runId)))))
  const served = await serve(runner, agent)
  report("on SQLite, over Ui.routes", await served.chat())
  await served.close()
  await runner.dispose()
}

/** The runners share this process, and nothing else: each has its own connections and its own port. */
export const delayAcrossRunners = async (): Promise<void> => {
  const { start } = await postgres()
  let owner = -1
  const runners = await Promise.all([0, 1].map((at) => start(agentOf([], () => (owner = at)))))
  const thread = Thread.make(agentOf(), { owner: "ann", id: "t" })
  const [near, far] = [new Array<number>(), new Array<number>()]
  // The first turn waits for the runners to share out their shards, and is not counted.
  for (let turn = -1; turn < turns; turn++) {
    const runId = (await runners[0]?.runPromise(thread.send("Hi"))) ?? ""
    const seen = await Promise.all(runners.map((runner) => runner.runPromise(delaysOf(Durable.events(runId)))))
    if (turn >= 0) seen.forEach((delays, at) => (at === owner ? near : far).push(...delays))
  }
  report("on PostgreSQL, at the turn's runner", near)
  report("on PostgreSQL, at another runner", far)
  await Promise.all(runners.map((runner) => runner.dispose()))
}

/** Each stream is of a thread of its own, whose model has begun to answer and is silent. */
export const openStreams = async (create: () => Promise<Database>): Promise<void> => {
  const collect = globalThis.gc ?? assert.fail("Run this benchmark with node --expose-gc")
  const [{ name, start }, burst, end] = [await create(), Latch.makeUnsafe(), Latch.makeUnsafe()]
  const agent = agentOf([burst, end])
  const runner = await start(agent)
  const served = await serve(runner, agent)

  const idleWith = async (streams: number): Promise<{ heap: number; queries: number; cpu: number }> => {
    while (served.openStreams() < streams) {
      for (let at = 0; at < 10; at++) served.post(`held ${served.openStreams()}`)
      await served.next(10)
    }
    await sleep(1000)
    const [queries, cpu] = [counts.queries, process.cpuUsage()]
    await sleep(10_000)
    const { system, user } = process.cpuUsage(cpu)
    assert.equal(served.openStreams(), streams)
    collect()
    return {
      heap: process.memoryUsage().heapUsed,
      queries: (counts.queries - queries) / 10,
      cpu: (system + user) / 1e5
    }
  }
  const [few, many] = [await idleWith(10), await idleWith(1000)]
  // A poll asks about 500 runs in one query.
  judge(`an idle second on ${name}, with 10 streams and 1,000`, [few.queries, many.queries], "queries", 2.5)
  console.log(`       CPU while idle: ${few.cpu.toFixed(1)} % → ${many.cpu.toFixed(1)} % of a core`)
  console.log(`       heap for each stream and its turn: ${((many.heap - few.heap) / 990 / 1024).toFixed(0)} KiB`)
  report("beside 1,000 idle streams", await served.chat())
  burst.openUnsafe()
  report("on each of 1,000 streams at once", await served.next(1000), 1000)
  end.openUnsafe()
  await served.close()
  await runner.dispose()
}
