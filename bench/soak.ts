// 100,000 calls over loopback, a tenth of them cancelled or cut, must leave nothing behind.
// Run it with `node --expose-gc --import tsx bench/soak.ts [calls]`.
import assert from "node:assert/strict"
import { subscribe } from "node:diagnostics_channel"
import type { Socket } from "node:net"
import { Deferred, Effect, Metric, Schedule, Schema } from "effect"
import { Agent, AgentClient, AgentServer, Call, Tool } from "effect-troupe"
import { cutMark, cutter } from "./cutter.ts"
import { printMachine } from "./measure.ts"

const calls = Number(process.argv[2] ?? 100_000)
const rounds = 10
const mostGrowth = 1.05
assert(Number.isInteger(calls / 1000) && calls > 0, "the number of calls must be a multiple of 1000")
const { gc = () => assert.fail("run node with --expose-gc") } = globalThis
gc()

const live = { handlers: 0, fibers: 0, sockets: 0 }
const seen = { ...live }
const began = (kind: keyof typeof live): void => {
  live[kind]++
  seen[kind]++
}

for (const channel of ["net.client.socket", "net.server.socket"]) {
  subscribe(channel, (message) => {
    began("sockets")
    const { socket } = message as { socket: Socket }
    socket.once("close", () => live.sockets--)
  })
}

const skill = (name: string, work: Effect.Effect<void>): Tool.Tool =>
  Tool.make(name, {
    description: "Gives its number back",
    inputSchema: Schema.Struct({ n: Schema.Int }),
    execute: ({ n }) =>
      Effect.acquireUseRelease(
        Effect.sync(() => began("handlers")),
        () => Effect.as(work, `#${n}`),
        () => Effect.sync(() => live.handlers--)
      )
  })

const worker = Agent.fromTools("worker", {
  tools: [
    skill("quick", Call.progress("working")),
    skill("slow", Effect.andThen(Call.progress(cutMark), Effect.sleep(50))),
    skill("endless", Effect.andThen(Call.progress(cutMark), Effect.never))
  ]
})

const countTasks = async (port: number, status: string): Promise<number> => {
  const response = await fetch(`http://127.0.0.1:${port}`, {
    method: "POST",
    headers: { "content-type": "application/json", "a2a-version": "1.0", connection: "close" },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "ListTasks", params: { status, pageSize: 1 } })
  })
  const Listing = Schema.Struct({ result: Schema.Struct({ totalSize: Schema.Int }) })
  return Schema.decodeUnknownSync(Listing)(await response.json()).result.totalSize
}

const check = (isMet: boolean, text: string): void => {
  console.log(`${isMet ? "met   " : "MISSED"} ${text}`)
  if (!isMet) process.exitCode = 1
}

/** Waits until `isDone`, or until it is clear that it will not be. */
const settle = (isDone: () => boolean): Effect.Effect<unknown> =>
  Effect.repeat(Effect.sync(isDone), { until: (done) => done, schedule: Schedule.spaced(50), times: 300 })

const soak = Effect.gen(function* () {
  // The store of finished tasks fills in the first round. At 100,000 calls this is its default size.
  const limits = { storedTasks: calls / rounds, orphanTimeout: 2000 }
  const { address, port } = yield* AgentServer.make(worker, { limits })
  const direct = yield* AgentClient.connect(address)
  const flaky = yield* AgentClient.connect(yield* cutter(port, false))
  const severed = yield* AgentClient.connect(yield* cutter(port, true))

  const call = Effect.fnUntraced(function* (n: number) {
    const kind = n % 100
    if (kind % 10 !== 0) return assert.equal(yield* Agent.call(direct, "quick", { n }), `#${n}`)
    if (kind < 30) return assert.equal(yield* Agent.call(flaky, "slow", { n }), `#${n}`)
    if (kind < 50) {
      const error = yield* Effect.flip(Agent.call(severed, "endless", { n }))
      return assert.equal(error.reason._tag, "Disconnected")
    }
    const working = yield* Deferred.make<string>()
    const watched = Call.within({ onEvent: ({ _tag }) => _tag === "Progress" && Deferred.succeed(working, "left") })
    assert.equal(
      yield* Effect.raceFirst(watched(Agent.call(direct, "endless", { n })), Deferred.await(working)),
      "left"
    )
  })

  const idleFibers = live.fibers
  const heaps: Array<number> = []
  for (let round = 0; round < rounds; round++) {
    const numbers = Array.from({ length: calls / rounds }, (_, index) => (round * calls) / rounds + index)
    yield* Effect.forEach(numbers, call, { concurrency: 128, discard: true })
    yield* settle(() => live.handlers === 0)
    gc()
    heaps.push(process.memoryUsage().heapUsed / 2 ** 20)
    console.log(`${(round + 1) * numbers.length} calls: ${heaps[round]?.toFixed(1)} MiB`)
  }

  const count = (state: string): Effect.Effect<number> => Effect.promise(() => countTasks(port, `TASK_STATE_${state}`))
  const [tasks, cancelled] = [(yield* count("SUBMITTED")) + (yield* count("WORKING")), yield* count("CANCELED")]
  // The server is still up, so that its shutdown hides nothing. Idle sockets take a few seconds to end by themselves.
  yield* settle(() => live.sockets === 0)
  const growth = (heaps.at(-1) ?? Number.NaN) / (heaps[1] ?? Number.NaN)
  check(growth <= mostGrowth, `heap, last round to second: ${growth.toFixed(3)}× (at most ${mostGrowth}×)`)
  check(tasks === 0 && cancelled > 0, `unfinished tasks: ${tasks}, beside ${cancelled} stored as cancelled`)
  check(live.handlers === 0 && seen.handlers === calls, `handlers left: ${live.handlers} of ${seen.handlers}`)
  check(live.fibers === idleFibers && seen.fibers > calls, `fibers left: ${live.fibers - idleFibers} of ${seen.fibers}`)
  check(live.sockets === 0 && seen.sockets > 0, `sockets left: ${live.sockets} of ${seen.sockets}`)
})

// This timer does not keep the process alive, so it fires only if the soak hangs, or leaves something that does.
setTimeout(() => {
  check(false, "the process was still alive after 20 minutes")
  process.exit()
}, 1_200_000).unref()

printMachine()
await soak.pipe(
  Effect.scoped,
  Effect.provideService(Metric.FiberRuntimeMetrics, {
    recordFiberStart: () => began("fibers"),
    recordFiberEnd: () => live.fibers--
  }),
  Effect.runPromise
)
