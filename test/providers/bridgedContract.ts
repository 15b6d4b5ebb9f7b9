import { Effect, Fiber, Schema, Stream } from "effect"
import { Agent, type Model, Tool } from "effect-troupe"
import { expect, it, onTestFinished } from "vitest"
import * as Wire from "../stand-ins/index.ts"
import type { Address, Patience } from "./bridged.ts"

export const picture = { type: "file", mediaType: "image/png", base64: "iVBORw0KGgo=" } as const

/** What the library beneath an adapter cannot pass on. */
interface Gaps {
  readonly dropsStreamErrors?: boolean
  readonly dropsToolChoice?: boolean
}

/** What every adapter over another library's models promises. */
export const keepsTheContract = (adapt: (address: Address, patience: Patience) => Model.Model, gaps: Gaps = {}) => {
  const setUp = async (script: Wire.Script, patience: Patience = { maxRetries: 0 }) => {
    const standIn = await Wire.startStandIn({ script })
    onTestFinished(() => standIn.close())
    const ran: Array<string> = []
    const look = Tool.make("look", {
      description: "Looks at a place",
      inputSchema: Schema.Struct({ place: Schema.String }),
      execute: ({ place }) =>
        Effect.sync(() => (ran.push(place), place === "wall" ? Tool.content([picture]) : `saw "${place}"`))
    })
    const options = { instructions: "Be brief.", model: adapt(standIn, patience), tools: [look] }
    const sent = (index: number) => JSON.stringify(standIn.requests[index]?.body)
    return { standIn, ran, options, sent, agent: Agent.make("scout", options) }
  }
  const look = (place: string) => ({ name: "look", arguments: { place } })

  it("runs parallel calls, sends their results as text and adds up usage", async () => {
    const turns: Array<Wire.Turn> = []
    const { agent, ran, standIn } = await setUp((turn) => {
      turns.push(turn)
      return turn.results.length === 0
        ? { calls: [look("sea"), look("sky")], usage: { input: 10, output: 5, cached: 4, reasoning: 2 } }
        : { text: "Blue.", usage: { input: 20, output: 3, cached: 0, reasoning: 0 } }
    })
    const result = await Effect.runPromise(Agent.run(agent, "Look"))
    expect(standIn.rejections).toEqual([])
    expect([result.text, ran]).toEqual(["Blue.", ["sea", "sky"]])
    expect(turns[1]?.instructions).toBe("Be brief.")
    expect(turns[1]?.results.map(({ text }) => text)).toEqual(['saw "sea"', 'saw "sky"'])
    expect(result.usage).toMatchObject({ inputTokens: 30, outputTokens: 8, cacheReadTokens: 4, reasoningTokens: 2 })
  })

  it("gives the text as deltas", async () => {
    const { agent } = await setUp([{ text: "A reply in several pieces." }])
    const events = await Effect.runPromise(Stream.runCollect(Agent.stream(agent, "Go")))
    const deltas = events.flatMap((event) => (event._tag === "TextDelta" ? [event.text] : []))
    expect(deltas.join("")).toBe("A reply in several pieces.")
  })

  it("carries images from the user and from tools", async () => {
    const { agent, sent, standIn } = await setUp([{ calls: [look("wall"), look("sea")] }, { text: "Art." }])
    await Effect.runPromise(Agent.run(agent, [{ type: "text", text: "Compare" }, picture]))
    expect(standIn.rejections).toEqual([])
    expect(sent(1).split(`data:image/png;base64,${picture.base64}`)).toHaveLength(3)
  })

  it.each<[string, Wire.Answer]>([
    ["an invented tool", { calls: [{ name: "fly away!", arguments: {} }] }],
    ["arguments off the schema", { calls: [{ name: "look", arguments: { place: [] } }] }],
    ["broken arguments", { calls: [{ name: "look", arguments: '{"place":"se' }] }],
    ["a call cut by the token limit", { calls: [{ name: "look", arguments: '{"place":"se' }], stop: "length" }],
    ["a whole call in a reply that was cut", { calls: [look("sea")], stop: "length" }]
  ])("answers %s with an error, and runs nothing", async (_, mistake) => {
    const { agent, ran, sent, standIn } = await setUp([mistake, { text: "Sorry." }])
    const result = await Effect.runPromise(Agent.run(agent, "Go"))
    expect([result.text, ran, standIn.rejections]).toEqual(["Sorry.", [], []])
    expect(result.messages[2]).toMatchObject({ role: "tool", isError: true })
    expect(sent(1)).toContain("Error: ")
  })

  it("allows no tool in the last call", async () => {
    const { options, standIn } = await setUp([{ calls: [look("sea")] }, { text: "Enough." }])
    await Effect.runPromise(Agent.run(Agent.make("scout", { ...options, maxSteps: 1, onLimit: "answer" }), "Go"))
    const [first, last] = standIn.requests.map(({ body }) => body)
    expect([last?.tool_choice, last?.tools]).toEqual(
      gaps.dropsToolChoice ? [undefined, undefined] : ["none", first?.tools]
    )
    expect([first?.tools === undefined, standIn.requests.length, standIn.rejections]).toEqual([false, 2, []])
  })

  it("tells the model the output schema", async () => {
    const { options, sent } = await setUp([{ text: '{"depth":3}' }])
    const agent = Agent.make("scout", { model: options.model, outputSchema: Schema.Struct({ depth: Schema.Int }) })
    expect((await Effect.runPromise(Agent.run(agent, "Go"))).output).toEqual({ depth: 3 })
    expect(sent(0)).toContain("depth")
  })

  it("hangs up when the run is interrupted", async () => {
    const { agent, standIn } = await setUp([Wire.stalls({ text: "Thinking" })])
    const fiber = Effect.runFork(Agent.run(agent, "Go"))
    const request = await standIn.received()
    await Effect.runPromise(Fiber.interrupt(fiber))
    expect(await request.hungUp).toBe(true)
  })

  const failure = async (agent: Awaited<ReturnType<typeof setUp>>["agent"]) =>
    (await Effect.runPromise(Effect.flip(Agent.run(agent, "Go")))).reason

  it.each<[string, Wire.Reply, object]>([
    ["a rate limit", Wire.rateLimited({ retryAfter: 7 }), { _tag: "RateLimited", retryAfterMs: 7000 }],
    ["an exhausted quota", Wire.insufficientQuota(), { _tag: "QuotaExhausted" }],
    ["an overload", Wire.overloaded(), { _tag: "Overloaded" }],
    ["a server's error", Wire.serverError(), { _tag: "Unavailable" }],
    ["a context overflow", Wire.contextOverflow(), { _tag: "ContextOverflow" }],
    [
      "an error in a stream",
      Wire.errorInStream({ text: "So" }),
      { _tag: gaps.dropsStreamErrors ? "Incomplete" : "Unavailable" }
    ],
    ["an early end", Wire.endsEarly({ calls: [look("sea")] }), { isRetryable: true }],
    ["a dropped connection", Wire.dropsConnection({ text: "So" }), { isRetryable: true }]
  ])("names %s, after one request", async (_, reply, reason) => {
    const { agent, ran, standIn } = await setUp([reply])
    expect(await failure(agent)).toMatchObject({ _tag: "ModelError", reason })
    expect([standIn.requests.length, ran]).toEqual([1, []])
  })

  it("names a stall and a bad key", async () => {
    const { agent, standIn } = await setUp([Wire.stalls({ text: "So" })], { maxRetries: 0, idleTimeout: 100 })
    expect(await failure(agent)).toMatchObject({ reason: { _tag: "Stalled" } })
    const model = adapt({ openaiUrl: standIn.openaiUrl, apiKey: "wrong" }, {})
    expect(await failure(Agent.make("scout", { model }))).toMatchObject({ reason: { _tag: "Unauthenticated" } })
  })

  it("retries a rate limit", async () => {
    const { agent } = await setUp([Wire.rateLimited({ retryAfterMs: 1 }), { text: "Now." }], { maxRetries: 1 })
    expect((await Effect.runPromise(Agent.run(agent, "Go"))).text).toBe("Now.")
  })
}
