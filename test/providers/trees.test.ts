import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Latch, Stream } from "effect"
import { Agent, AgentClient, AgentServer, Call, Catalog, Conversation, Model, Tool } from "effect-troupe"
import { TestClock } from "effect/testing"
import { results, tool } from "../agent/kit.ts"
import { type Reply, stalls, type Turn } from "../stand-ins/index.ts"
import { call, claude } from "./anthropic/kit.ts"

const ask = (agentId: string) => call(`${agentId}_ask`, { message: "Go" })

/** Each agent's instructions are its id. It gives its reply from `first`, and then answers with the result. */
const playing =
  (first: Record<string, Reply>) =>
  ({ instructions, results: [result] }: Turn): Reply =>
    result ? { text: result.text } : (first[instructions] ?? { text: "done" })

it.live("aborting the supervisor hangs up on the model call two levels down", () =>
  Effect.gen(function* () {
    const { api, model } = yield* claude(
      playing({ lead: ask("middle"), middle: ask("leaf"), leaf: stalls({ text: "So" }) })
    )
    const leaf = Agent.make("leaf", { model, instructions: "leaf" })
    const middle = Agent.make("middle", { model, instructions: "middle", tools: [leaf] })
    const run = yield* Effect.forkChild(
      Agent.run(Agent.make("lead", { model, instructions: "lead", tools: [middle] }), "Go")
    )
    const { hungUp } = yield* Effect.promise(() => api.received(2))
    yield* Fiber.interrupt(run)
    expect([yield* Effect.promise(() => hungUp), api.requests.length]).toEqual([true, 3])
  })
)

it.effect.each(["an abort", "the run's timeout", "the tool's timeout"])(
  "%s reaches the signal of a sub-agent's tool",
  (end) =>
    Effect.gen(function* () {
      const { model } = yield* claude(playing({ lead: ask("worker"), worker: call("wait") }))
      const started = Latch.makeUnsafe()
      const signals: Array<AbortSignal> = []
      const wait = Tool.fromPromise("wait", {
        description: "Waits",
        timeout: end === "the tool's timeout" ? "5 seconds" : "1 hour",
        execute: (_input, { signal }) =>
          new Promise((resolve) => {
            signals.push(signal)
            signal.addEventListener("abort", () => resolve("stopped"))
            started.openUnsafe()
          })
      })
      const worker = Agent.make("worker", { model, instructions: "worker", tools: [wait] })
      const lead = Agent.make("lead", { model, instructions: "lead", tools: [worker] })
      const run = yield* Effect.forkChild(
        Agent.run(lead, "Go", end === "the run's timeout" ? { timeout: "5 seconds" } : {})
      )
      yield* started.await
      expect(signals.map(({ aborted }) => aborted)).toEqual([false])
      yield* end === "an abort" ? Fiber.interrupt(run) : TestClock.adjust("5 seconds")
      yield* Fiber.await(run)
      expect(signals.map(({ aborted }) => aborted)).toEqual([true])
    })
)

it.live("a cancelled run stops the model call of a remote agent", () =>
  Effect.gen(function* () {
    const { api, model } = yield* claude(playing({ lead: ask("remote"), remote: stalls({ text: "So" }) }))
    const { address } = yield* AgentServer.make(Agent.make("remote", { model, instructions: "remote" }))
    const lead = Agent.make("lead", { model, instructions: "lead", tools: [yield* AgentClient.connect(address)] })
    const run = yield* Effect.forkChild(Agent.run(lead, "Go"))
    const { hungUp } = yield* Effect.promise(() => api.received(1))
    yield* Fiber.interrupt(run)
    // A server also ends a task 5 seconds after its caller vanished, which must not be what passes this.
    const stopped = yield* Effect.timeout(
      Effect.promise(() => hungUp),
      "4 seconds"
    )
    expect([stopped, api.requests.length]).toEqual([true, 2])
  })
)

it.live("an aborted call gets a result that says so, and the API takes the conversation again", () =>
  Effect.gen(function* () {
    const calls = [...call("quick").calls, ...call("slow").calls]
    const { model, sent } = yield* claude([{ reasoning: "Both", calls }, { text: "done" }])
    const tools = [tool("quick", Effect.succeed("finished")), tool("slow", Effect.never)]
    const agent = Agent.make("lead", { model, tools })
    const conversation = Conversation.make()
    yield* Agent.stream(agent, "Go", { conversation }).pipe(
      Stream.takeUntil(({ _tag }) => _tag === "ToolFinished"),
      Stream.runDrain
    )
    expect(results(conversation.messages)).toEqual(["finished", expect.stringContaining("cancelled")])
    expect((yield* Agent.run(agent, "Go on", { conversation })).text).toBe("done")
    expect(sent(1)[2]).toMatchObject([{ content: [{ text: "finished" }] }, { is_error: true }, { text: "Go on" }])
  })
)

it.effect.each([
  { what: "outlasts its idle timeout while it reports progress", reports: true, timeout: 60_000, says: /^finished$/ },
  { what: "meets its idle timeout when silent", reports: false, timeout: 60_000, says: /timed out/ },
  { what: "meets its total timeout whatever it reports", reports: true, timeout: 10_000, says: /timed out/ }
])("a tool $what", ({ reports, says, timeout }) =>
  Effect.gen(function* () {
    const { model } = yield* claude(playing({ lead: call("work") }))
    const started = Latch.makeUnsafe()
    const work = Effect.gen(function* () {
      yield* started.open
      for (let step = 0; step < 10; step++) {
        yield* Effect.sleep("2 seconds")
        if (reports) yield* Call.progress("working")
      }
      return "finished"
    })
    const tools = [tool("work", work, { idleTimeout: "3 seconds", timeout })]
    const run = yield* Effect.forkChild(Agent.run(Agent.make("lead", { model, instructions: "lead", tools }), "Go"))
    yield* Effect.andThen(started.await, TestClock.adjust("30 seconds"))
    expect((yield* Fiber.join(run)).text).toMatch(says)
  })
)

it.live("events of nested agents, local or remote, carry their path and the call that started them", () =>
  Effect.gen(function* () {
    const { model } = yield* claude(
      playing({ lead: ask("middle"), middle: ask("remote"), remote: { text: "Found it" } })
    )
    const { address } = yield* AgentServer.make(Agent.make("remote", { model, instructions: "remote" }))
    const middle = Agent.make("middle", { model, instructions: "middle", tools: [yield* AgentClient.connect(address)] })
    const events = yield* Stream.runCollect(
      Agent.stream(Agent.make("lead", { model, instructions: "lead", tools: [middle] }), "Go")
    )
    const parents = new Map(events.map(({ key, parentKey }) => [key, parentKey]))
    const lineOf = (key?: string): Array<string> => (key === undefined ? [] : [key, ...lineOf(parents.get(key))])
    for (const path of ["lead/middle", "lead/middle/remote"]) {
      const deltas = events.flatMap((event) =>
        event._tag === "TextDelta" && event.path.join("/") === path ? [event] : []
      )
      const started = events.find(
        (event) => event._tag === "ToolStarted" && event.name === `${path.split("/").at(-1)}_ask`
      )
      expect(deltas.map(({ text }) => text).join("")).toBe("Found it")
      expect(lineOf(deltas[0]?.key)).toContain(started?.key)
    }
  })
)

it.live("delegation stops at a cycle, and the model is told", () =>
  Effect.gen(function* () {
    const { api, model } = yield* claude(playing({ a: ask("b"), b: ask("a") }))
    const a = Agent.make("a", { model, instructions: "a", tools: ["b"] })
    const b = Agent.make("b", { model, instructions: "b", tools: ["a"] })
    const { text } = yield* Effect.provide(Agent.run(a, "Go"), Catalog.layer([a, b]))
    expect([text, api.requests.length]).toEqual([expect.stringContaining("a → b → a"), 4])
  })
)

it.live("a chain of 20 agents stops at a depth of 8", () =>
  Effect.gen(function* () {
    const { api, model } = yield* claude(({ results: [result], tools: [next] }) =>
      result || !next ? { text: result?.text ?? "bottom" } : call(next.name, { message: "Go" })
    )
    let agent = Agent.make("a20", {})
    for (let level = 19; level > 0; level--) agent = Agent.make(`a${level}`, { tools: [agent] })
    const { text } = yield* Effect.provide(Agent.run(agent, "Go"), Model.layer(model))
    expect([text, api.requests.length]).toEqual([expect.stringContaining("depth of 8"), 16])
  })
)
