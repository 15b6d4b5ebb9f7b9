import { once } from "node:events"
import { type AddressInfo, connect, createServer, type Socket } from "node:net"
import { Deferred, Effect, Stream } from "effect"
import { Agent, AgentClient, Call, Model } from "effect-troupe"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { extensionUri } from "../../src/a2a/extension.ts"
import { eventsOf, extended, message, records, serve, skill, textOf } from "./serverPeer.ts"

const asExtended = { headers: { "a2a-extensions": extensionUri } }
const durable = extended({ durable: true })

type Events = Awaited<ReturnType<typeof eventsOf>>

const said = (events: Events) =>
  events.flatMap((event) => (event.statusUpdate ?? event.task)?.status.message?.parts[0]?.text ?? [])

const progress = (texts: ReadonlyArray<string>) => Effect.forEach(texts, (text) => Call.progress(text))

describe("a durable caller that comes back", () => {
  it("gets the events that it missed, once and in order, and then the rest", async () => {
    const gate = Deferred.makeUnsafe<void>()
    const work = progress(["a", "b"]).pipe(Effect.andThen(Deferred.await(gate)), Effect.andThen(progress(["c"])))
    const { begin, get, post } = await serve(skill(work))
    const { id } = await begin(message({}, durable))
    await vi.waitFor(async () => expect(textOf(await get(id))).toBe("b"))
    const stream = await post("SubscribeToTask", { id }, asExtended)
    Deferred.doneUnsafe(gate, Effect.void)
    expect(said(await eventsOf(stream))).toEqual(["a", "b", "c"])
  })

  it("gets them from a task that has ended, which a plain caller cannot subscribe to", async () => {
    const { begin, get, post, rpc } = await serve(skill(Effect.as(progress(["a", "b"]), "done")))
    const { id } = await begin(message({}, durable))
    await vi.waitFor(async () => expect(textOf(await get(id))).toBe("done"))
    expect((await rpc("SubscribeToTask", { id })).error.code).toBe(-32004)
    const events = await eventsOf(await post("SubscribeToTask", { id }, asExtended))
    expect(said(events)).toEqual(["a", "b"])
    expect(textOf(events[0]?.task)).toBe("done")
    expect(events.at(-1)?.statusUpdate?.status.state).toBe("TASK_STATE_COMPLETED")
    expect((await rpc("SubscribeToTask", { id }, asExtended)).error.code).toBe(-32004)
  })

  it("gets no more than the backlog holds, and never holds the task up", async () => {
    const texts = Array.from({ length: 100 }, (_, n) => String(n))
    const { begin, get, stream } = await serve(skill(Effect.as(progress(texts), "done")), {
      limits: { backlogBytes: 5000 }
    })
    const sent = message({}, durable)
    const { id } = await begin(sent)
    await vi.waitFor(async () => expect(textOf(await get(id))).toBe("done"))
    const kept = said(await stream(sent))
    expect(kept).toEqual(texts.slice(0, kept.length))
    expect(kept.length).toSatisfy((count: number) => count > 1 && count < 20)
  })
})

describe("a durable caller's finished tasks", () => {
  it.each([{ storedTasks: 10 }, { storedBytes: 110_000 }])("go last at %o, but leave others room", async (limits) => {
    const { get, rpc, send } = await serve(skill(Effect.succeed("x".repeat(10_000))), { limits })
    const finish = async (count: number, extra = {}) => {
      const ids = []
      for (let n = 0; n < count; n++) ids.push((await send(message({}, extra))).id)
      return ids
    }
    const lasting = await finish(8, durable)
    const others = await finish(8)
    const stored = (await rpc("ListTasks", {})).result.tasks.map(({ id }) => id)
    expect(new Set(stored)).toEqual(new Set([...lasting, ...others.slice(-2)]))
    await finish(12, durable)
    const [latest = ""] = await finish(1)
    expect((await get(latest)).id).toBe(latest)
  })
})

/** A proxy that can cut its connections and hold new ones back. */
const cuttable = async (port: number) => {
  const sockets: Array<Socket> = []
  let mended = Promise.resolve()
  const proxy = createServer((near) => {
    sockets.push(near.on("error", () => {}))
    void mended.then(() => {
      const far = connect(port, "127.0.0.1").on("error", () => {})
      sockets.push(far)
      near.pipe(far).pipe(near)
    })
  })
  const cut = (until: Promise<void>) => {
    mended = until
    for (const socket of sockets.splice(0)) socket.destroy()
  }
  onTestFinished(() => (cut(mended), void proxy.close()))
  await once(proxy.listen(0, "127.0.0.1"), "listening")
  return { cut, address: `a2a://127.0.0.1:${(proxy.address() as AddressInfo).port}` }
}

it.each(records.flatMap((record) => ["is still at work", "has ended"].map((state) => ({ ...record, state }))))(
  "counts each event and token once when a stream was cut and the task, kept $kept, $state",
  async ({ serve, state }) => {
    const [away, done, back] = [Deferred.makeUnsafe<void>(), Deferred.makeUnsafe<void>(), Deferred.makeUnsafe<void>()]
    const usage = { inputTokens: 10, outputTokens: 1 }
    const model = Model.make({
      name: "counted",
      generate: () => Effect.succeed({ text: "ok", toolCalls: [], stopReason: "done", usage })
    })
    const spend = (text: string) => Effect.andThen(Agent.run(Agent.make("helper", { model }), text), progress([text]))
    const work = Effect.gen(function* () {
      yield* spend("a")
      yield* Deferred.await(away)
      yield* Effect.forEach(["b", "c", "d"], spend)
      yield* Deferred.succeed(done, undefined)
      if (state === "is still at work") yield* Deferred.await(back)
      return "done"
    })
    const { rpc, server } = await serve(skill(work))
    const { address, cut } = await cuttable(server.port)
    const heard: Array<string> = []
    const leave = async () => {
      // Two round trips later, the server has seen its socket close.
      await rpc("ListTasks", {}).then(() => rpc("ListTasks", {}))
      Deferred.doneUnsafe(away, Effect.void)
      await Effect.runPromise(Deferred.await(done))
    }
    const remote = await Effect.runPromise(AgentClient.connect(address))
    const replies = [{ text: "", toolCalls: [{ id: "1", name: "worker_work", arguments: "{}" }] }]
    const lead = Agent.make("lead", {
      tools: [remote],
      model: Model.make({
        name: "lead",
        generate: () => {
          const reply = replies.shift()
          const free = { inputTokens: 0, outputTokens: 0 }
          const stopReason = reply ? "toolCalls" : "done"
          return Effect.succeed({ text: "end", toolCalls: [], ...reply, stopReason, usage: free })
        }
      })
    })
    let spent = 0
    await Effect.runPromise(
      Stream.runForEach(Agent.stream(lead, "go"), (event) =>
        Effect.sync(() => {
          if (event._tag === "AgentFinished") spent = event.result.usage.inputTokens
          if (event._tag !== "Progress") return
          if (heard.push(event.text) === 1) cut(leave())
          if (event.text === "d") Deferred.doneUnsafe(back, Effect.void)
        })
      )
    )
    expect({ heard, spent }).toEqual({ heard: ["a", "b", "c", "d"], spent: 40 })
  }
)
