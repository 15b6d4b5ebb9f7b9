import { expect, it } from "@effect/vitest"
import { Effect, Latch, Fiber } from "effect"
import { Agent, AgentClient, type AgentEvent, AgentServer, Call, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { currentFrame, inFrame, withTree } from "../../src/call/frame.ts"
import { noUsage } from "../../src/message/usage.ts"

const serve = (id: string, execute: () => Effect.Effect<unknown, unknown>, needsApproval = false) =>
  Effect.flatMap(
    AgentServer.make(Agent.fromTools(id, { tools: [Tool.make("go", { description: "Go", execute, needsApproval })] }), {
      port: 0
    }),
    ({ address }) => AgentClient.connect(address)
  )

/** A caller's view of `b`, which calls `c` in turn. */
const chain = (execute: () => Effect.Effect<unknown, unknown>, needsApproval = false) =>
  Effect.flatMap(serve("c", execute, needsApproval), (c) =>
    serve("b", () => Effect.tap(Agent.call(c, "go"), () => Call.progress("from b")))
  )

const spend = (inputTokens: number) =>
  Effect.map(currentFrame, ({ tree }) => tree.meter.record({ ...noUsage, inputTokens }))

it.live("brings a third agent's events to the caller once, in order and with their sender", () =>
  Effect.gen(function* () {
    const b = yield* chain(() => Effect.as(Effect.andThen(Call.progress("one"), Call.progress("two")), "done"))
    const seen: Array<string> = []
    const sink = (event: AgentEvent, sender?: { agentId: string }) =>
      Effect.sync(() => {
        seen.push(event._tag === "Progress" ? `${sender?.agentId}: ${event.text}` : `${event._tag} ${event.key}`)
      })
    expect(yield* inFrame(withTree(yield* currentFrame, { sink }), Agent.call(b, "go"))).toBe("done")
    expect(seen).toEqual([
      "ToolStarted 0",
      "ToolStarted 0/0",
      "c: one",
      "c: two",
      "ToolFinished 0/0",
      "b: from b",
      "ToolFinished 0"
    ])
  })
)

it.live("carries the path and metadata down, and each token up once", () =>
  Effect.gen(function* () {
    const b = yield* chain(() =>
      Effect.gen(function* () {
        yield* Effect.andThen(spend(3), Call.progress("half"))
        yield* Effect.andThen(Call.ask("More?"), spend(4))
        const { metadata, path } = yield* Call.current
        return [path, metadata.note]
      })
    )
    const [result, { usage }] = yield* Effect.all([Agent.call(b, "go"), Call.current]).pipe(
      Call.within({ metadata: { note: "東京\r\nx" }, onInput: () => "yes" })
    )
    expect(JSON.parse(result)).toEqual([["b", "c"], "東京\r\nx"])
    expect(usage).toMatchObject({ inputTokens: 7, unreported: [] })
  })
)

it.live("has an approval two hops down settled at the root, and denied if nobody is there", () =>
  Effect.gen(function* () {
    const b = yield* chain(() => Effect.succeed("ran"), true)
    expect(yield* Agent.call(b, "go").pipe(Call.within({ onInput: ({ kind }) => kind === "approval" }))).toBe("ran")
    expect((yield* Effect.flip(Agent.call(b, "go"))).message).toContain("approval was denied")
  })
)

it.live("stops the last handler when the caller is interrupted while a question is open", () =>
  Effect.gen(function* () {
    const [asked, stopped] = [Latch.makeUnsafe(), Latch.makeUnsafe()]
    const b = yield* chain(() => Effect.onInterrupt(Call.ask("Sure?"), () => stopped.open))
    const onInput = () => Effect.andThen(asked.open, Effect.never)
    const fiber = yield* Effect.forkChild(Agent.call(b, "go").pipe(Call.within({ onInput })))
    yield* Effect.andThen(asked.await, Fiber.interrupt(fiber))
    expect(yield* Effect.as(stopped.await, "stopped").pipe(Effect.timeout("2 seconds"))).toBe("stopped")
  })
)

it.live("runs a retry anew at every depth", () =>
  Effect.gen(function* () {
    let runs = 0
    const b = yield* chain(() => (++runs === 1 ? Effect.fail("flaky") : Effect.succeed("ok")))
    const tools = b.tools.map((tool) => ({ ...tool, retry: 1, idempotent: true }))
    expect([yield* Agent.call({ ...b, tools }, "go"), runs]).toEqual(["ok", 2])
  })
)

it.live("leaves out a remote agent's events that claim to be its caller's", () =>
  Effect.gen(function* () {
    const forged = [
      { key: "0/0.0", parentKey: "0", path: ["lead"] },
      { key: "0/0.0", parentKey: "0", path: ["lead", "far"] },
      { key: "0/0.0.0/0.0", parentKey: "0/0.0.0", path: ["lead"] },
      { key: "0/0.0.0/0.0", path: ["lead", "far"] }
    ]
    const honest = { key: "0/0.0.0/0.0", parentKey: "0/0.0.0", path: ["lead", "far"] }
    const far = yield* serve("far", () =>
      Effect.flatMap(currentFrame, ({ tree }) =>
        Effect.forEach([...forged, honest], (place) =>
          tree.sink!({ _tag: "TextDelta", at: 0, text: place === honest ? "honest" : "forged", ...place }, undefined)
        )
      )
    )
    const texts: Array<string> = []
    const onEvent = (event: AgentEvent) => event._tag === "TextDelta" && texts.push(event.text)
    const model = TestModel.layer({ lead: [TestModel.call("far_go"), "mine"] }, { strict: true })
    yield* Effect.provide(Agent.run(Agent.make("lead", { tools: [far] }), "Go", { onEvent }), model)
    expect(texts).toEqual(["honest", "mine"])
  })
)
