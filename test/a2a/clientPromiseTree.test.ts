import { Effect, Exit, Scope } from "effect"
import {
  Agent,
  AgentClient,
  type AgentEvent,
  AgentServer,
  buildAgentTools,
  type BuildAgentToolsOptions,
  Call,
  type Context,
  createAgentClient,
  defineSkill,
  type Message,
  Tool
} from "effect-troupe"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { currentFrame } from "../../src/call/frame.ts"
import { noUsage } from "../../src/message/usage.ts"
import { collect, gate, serve } from "../promise/serve.ts"

const run = Effect.runPromise
const fromNow = (millis: number) => new Date(Date.now() + millis)

const serveEffect = async (execute: () => Effect.Effect<unknown, unknown>) => {
  const scope = Scope.makeUnsafe()
  onTestFinished(() => run(Scope.close(scope, Exit.void)))
  const agent = Agent.fromTools("c", { tools: [Tool.make("go", { description: "Go", execute })] })
  const { address } = await run(Scope.provide(AgentServer.make(agent, { port: 0 }), scope))
  return run(AgentClient.readCard(address))
}
const spend = Effect.map(currentFrame, ({ tree }) => tree.meter.record({ ...noUsage, inputTokens: 7 }))

type Card = Awaited<ReturnType<typeof serveEffect>>
type Options = Omit<BuildAgentToolsOptions, "headers">

const ways = {
  buildAgentTools: async (card: Card, options: Options) => buildAgentTools([card], options).tools[0]!.execute({}),
  createAgentClient: async (card: Card, options: Options) => {
    const client = createAgentClient({ address: card.endpoint.address! })
    try {
      return (await collect(await client.call("go", {}, options))).at(-1)!.text
    } finally {
      await client.close()
    }
  }
}

describe.each(Object.entries(ways))("a tree that starts at %s", (_, call) => {
  /** The card of `b`, a Promise handler that calls `c` with the given limits of its own. */
  const chain = async (execute: () => Effect.Effect<unknown, unknown>, own: Options = {}) => {
    const c = await serveEffect(execute)
    const go = defineSkill("go", (_: unknown, { signal }: Context) => call(c, { ...own, signal }), {
      inputSchema: { type: "object" }
    })
    return (await serve("b", [go])).card
  }

  it("gives its deadline and budget to an agent two hops down, and a handler cannot loosen them", async () => {
    const b = await chain(() => Call.current, { deadline: fromNow(3_600_000), tokenBudget: 5000 })
    const deadline = fromNow(60_000)
    const seen = JSON.parse(await call(b, { deadline, tokenBudget: 100 }))
    expect(seen).toMatchObject({ path: ["b", "c"], tokensLeft: 100 })
    expect(Math.abs(seen.deadline - deadline.getTime())).toBeLessThan(5000)
  })

  it("hears that agent's events and usage, also when it fails", async () => {
    const b = await chain(() => Effect.andThen(spend, Effect.fail("no")))
    const started: Array<unknown> = []
    const onEvent = (event: AgentEvent) => event._tag === "ToolStarted" && started.push(event.path)
    const onUsage = vi.fn<(usage: Message.Usage) => void>()
    await Promise.allSettled([call(b, { onEvent, onUsage })])
    expect(started).toEqual([["b"], ["b", "c"]])
    expect(onUsage.mock.calls).toMatchObject([[{ inputTokens: 7 }]])
  })

  it("refuses a call past its maxDepth", async () => {
    const b = await chain(() => Effect.succeed("ran"))
    expect(await call(b, { maxDepth: 2 })).toBe("ran")
    expect(await call(b, { maxDepth: 1 }).catch(String)).toContain("depth of 1 (maxDepth)")
  })

  it("stops the handler at its deadline, even while a person thinks", async () => {
    const stopped = gate()
    const c = await serveEffect(() => Effect.onInterrupt(Call.ask("Sure?"), () => Effect.sync(stopped.open)))
    await expect(call(c, { deadline: fromNow(700), onInput: () => new Promise(() => {}) })).rejects.toMatchObject({
      reason: { _tag: "TimedOut", limit: "deadline" }
    })
    await stopped.opened
  })

  it.each([
    [{ ["deadline" as string]: 30_000 }, "deadline must be a valid Date"],
    [{ deadline: new Date(Number.NaN) }, "deadline must be a valid Date"],
    [{ tokenBudget: -1 }, "tokenBudget must be"],
    [{ maxDepth: 0 }, "maxDepth must be"]
  ])("refuses a limit that makes no sense (%#)", async (options, cause) => {
    await expect(call(await serveEffect(() => Effect.void), options)).rejects.toThrow(cause)
  })
})

it("a remote agent of ours gets the attachments beside its input", async () => {
  const card = await serveEffect(() => Effect.map(currentFrame, ({ attachments, input }) => ({ attachments, input })))
  const attachments = [
    { type: "data", data: { seat: 4 } },
    { type: "text", text: "a note" },
    { type: "file", base64: "AP8=", mediaType: "image/png" }
  ] as const
  const parts = await run(Agent.callParts(await run(AgentClient.fromCard(card)), "go", {}, { attachments }))
  expect(parts).toEqual([{ type: "data", data: { attachments, input: {} } }])
})
