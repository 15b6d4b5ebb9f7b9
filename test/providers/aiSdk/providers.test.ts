import { Effect, Fiber, Schema, Stream } from "effect"
import { Agent, Conversation, Model, Tool } from "effect-troupe"
import { AiSdkModel } from "effect-troupe/ai-sdk"
import { describe, expect, it } from "vitest"
import { bedrockFrame } from "../../stand-ins/vendors/bedrock.ts"
import { geminiChunk, signatureOf } from "../../stand-ins/vendors/gemini.ts"
import type { VendorReply } from "../../stand-ins/vendors/server.ts"
import { picture } from "../bridgedContract.ts"
import { foreignStep, look, onBedrock, onMistral, type Provider, providers, scoutOn, setUp } from "./kit.ts"

const pdf = (filename: string) =>
  ({ type: "file", mediaType: "application/pdf", filename, base64: "JVBERi0x" }) as const

const overflows: Record<string, string> = {
  Gemini: "The input token count (1200293) exceeds the maximum number of tokens allowed (1048576).",
  Mistral: "Prompt contains 140212 tokens and 0 draft tokens, too large for model with 131072 maximum context length",
  Bedrock: "The model returned the following errors: Input is too long for requested model."
}

describe.each(Object.entries(providers))("%s", (name, provider) => {
  it("runs parallel calls, sends their results and adds up usage", async () => {
    const { ran, rejections, run, sent } = await setUp(provider, [
      { calls: [look("sea"), look("sky")], usage: { input: 10, output: 5, cached: 4, reasoning: 2 } },
      { text: "Blue.", usage: { input: 20, output: 3 } }
    ])
    const { text, usage } = await run()
    expect([text, ran, rejections]).toEqual(["Blue.", ["sea", "sky"], []])
    expect(sent()).toMatch(/saw the sea.*saw the sky/)
    expect(sent()).toContain("Be brief.")
    const reasoningTokens = name.startsWith("Gemini") ? 2 : 0
    expect(usage).toMatchObject({ inputTokens: 30, outputTokens: 8, cacheReadTokens: 4, reasoningTokens })
  })

  it("streams reasoning apart from text, and sends it back", async () => {
    const { agent, rejections, sent } = await setUp(provider, [
      { reasoning: "The sea first.", calls: [look("sea")] },
      { text: "It is blue." }
    ])
    const events = await Effect.runPromise(Stream.runCollect(Agent.stream(agent, "Go")))
    const said = (tag: string) => events.flatMap((event) => (event._tag === tag && "text" in event ? [event.text] : []))
    expect([said("ReasoningDelta").join(""), said("TextDelta")]).toEqual(["The sea first.", ["It i", "s bl", "ue."]])
    expect([sent().includes("The sea first."), rejections]).toEqual([true, []])
  })

  it("carries images and PDFs from the user, and images from tools", async () => {
    const { rejections, run, sent } = await setUp(provider, [{ calls: [look("wall"), look("sea")] }, { text: "Art." }])
    await run([picture, pdf("Ann's résumé, v1.2.pdf"), pdf("a.pdf"), pdf("a.pdf")])
    expect(rejections).toEqual([])
    expect([sent().split(picture.base64).length - 1, sent().split("JVBERi0x").length - 1]).toEqual([2, 3])
  })

  it("gives structured output after a call", async () => {
    const { options, ran, rejections, sent } = await setUp(provider, [
      { calls: [look("sea")] },
      { text: '{"depth":3}' }
    ])
    const agent = Agent.make("scout", { ...options, outputSchema: Schema.Struct({ depth: Schema.Int }) })
    const { output } = await Effect.runPromise(Agent.run(agent, "Go"))
    expect([output, ran, rejections]).toEqual([{ depth: 3 }, ["sea"], []])
    expect(sent(0)).toContain("depth")
  })

  it("still shows the results in a last call that allows no tool", async () => {
    const script = [{ reasoning: "Hm.", calls: [look("sea")] }, { text: "Enough." }]
    const { options, rejections, sent } = await setUp(provider, script)
    const agent = Agent.make("scout", { ...options, maxSteps: 1, onLimit: "answer" })
    expect([(await Effect.runPromise(Agent.run(agent, "Go"))).text, rejections]).toEqual(["Enough.", []])
    expect(sent()).toContain("saw the sea")
    expect(/"none"/i.test(sent()) || !sent().includes("Looks at a place")).toBe(true)
  })

  it("shows earlier results to an agent that has no tools", async () => {
    const { model, rejections, sent } = await setUp(provider, [{ text: "Both blue." }])
    const conversation = Conversation.make(foreignStep)
    await Effect.runPromise(Agent.run(Agent.make("clerk", { model }), "Sum up", { conversation }))
    expect([sent().includes("saw the sky"), rejections]).toEqual([true, []])
  })

  it("continues a conversation that opens with a call, or holds an empty reply", async () => {
    const { rejections, run } = await setUp(provider, [{}, { text: "Here." }])
    const { messages } = await run("Well?", foreignStep.slice(1))
    expect([(await run("Hello?", messages)).text, rejections]).toEqual(["Here.", []])
  })

  it.each(Object.entries(providers).filter(([other]) => other !== name && !/v[24]/.test(other)))(
    "takes over from %s in mid-turn",
    async (_, other) => {
      const down = { status: 500, message: "Down." }
      const first = await setUp(other, [{ reasoning: "Two places.", calls: [look("sea"), look("sky")] }, down, down])
      const second = await setUp(provider, [{ calls: [look("hill")] }, { text: "All seen." }])
      const { ran, run } = scoutOn(Model.fallback([first.model, second.model]))
      expect([(await run()).text, ran]).toEqual(["All seen.", ["sea", "sky", "hill"]])
      expect([first.rejections, second.rejections]).toEqual([[], []])
      expect(second.sent()).toMatch(/saw the sea.*saw the sky.*saw the hill/)
    }
  )

  it("runs no call of a reply that was cut", async () => {
    const { ran, run } = await setUp(provider, [{ calls: [look("sea")], stop: "length" }, { text: "Sorry." }])
    const { messages } = await run()
    expect([ran, messages[2]]).toMatchObject([[], { role: "tool", isError: true }])
  })

  it("hangs up when the run is interrupted", async () => {
    const { agent, received } = await setUp(provider, [{ text: "Thinking", cut: "stall" }])
    const fiber = Effect.runFork(Agent.run(agent, "Go"))
    const { hungUp } = await received()
    await Effect.runPromise(Fiber.interrupt(fiber))
    expect(await hungUp).toBe(true)
  })

  const tooLong = overflows[name.replace(/ .*/, "")] ?? ""
  it.each<[string, VendorReply, object]>([
    [
      "a rate limit",
      { status: 429, message: "Slow down.", headers: { "retry-after": "7" } },
      { _tag: "RateLimited", retryAfterMs: 7000, detail: expect.stringContaining("Slow down.") }
    ],
    ["a server's error", { status: 500, message: "Oops." }, { _tag: "Unavailable" }],
    ["a refusal", { status: 400, message: "No such model." }, { _tag: "InvalidRequest" }],
    ["a context overflow", { status: 400, message: tooLong }, { _tag: "ContextOverflow" }],
    ["a rate limit inside a stream", { text: "So", cut: "error" }, { _tag: "RateLimited" }],
    ["an early end", { calls: [look("sea")], cut: "end" }, { _tag: "Incomplete" }],
    ["a dropped connection", { calls: [look("sea")], cut: "reset" }, { isRetryable: true }]
  ])("names %s, after one request", async (_, reply, reason) => {
    const { failure, ran, requests } = await setUp(provider, [reply])
    expect(await failure()).toMatchObject({ _tag: "ModelError", reason })
    expect([requests.length, ran]).toEqual([1, []])
  })

  it("names a wrong key", async () => {
    const { url } = await setUp(provider, [])
    const { failure } = scoutOn(AiSdkModel.make(provider.connect(url, "wrong")))
    expect(await failure()).toMatchObject({ reason: { _tag: "Unauthenticated" } })
  })
})

describe.each(Object.entries(providers).filter(([name]) => name.startsWith("Gemini")))("%s alone", (_, provider) => {
  it("gets its thought signature back, also from a stored conversation", async () => {
    const script = [{ calls: [look("sea"), look("sky")] }, { text: "Blue." }, { text: "Yes." }]
    const { rejections, run, sent } = await setUp(provider, script)
    await run("Sure?", (await run()).messages)
    expect(rejections).toEqual([])
    for (const request of [sent(1), sent(2)])
      expect(request.match(/(?<="thoughtSignature":")[^"]+/g)).toEqual([signatureOf("look")])
  })

  it("goes on without a signature that it no longer accepts", async () => {
    const stale = geminiChunk(
      [{ functionCall: { name: "look", args: { place: "sea" } }, thoughtSignature: "old" }],
      "STOP"
    )
    const { rejections, run } = await setUp(provider, [{ frames: [stale] }, { text: "Blue." }])
    expect([(await run()).text, rejections]).toEqual(["Blue.", ["Corrupted thought signature."]])
  })

  it("never has the code that it ran itself run here, or sent back as our call", async () => {
    const code = geminiChunk([
      { executableCode: { language: "PYTHON", code: "print(2)" } },
      { codeExecutionResult: { outcome: "OUTCOME_OK", output: "2" } }
    ])
    const { rejections, run } = await setUp(provider, [{ frames: [code, geminiChunk([{ text: "2" }], "STOP")] }, {}])
    const { messages } = await run()
    expect(messages).toMatchObject([{ role: "user" }, { toolCalls: [] }])
    await run("More", messages)
    expect(rejections).toEqual([])
  })

  it("is asked again after a call that it could not write, and stops at a refusal", async () => {
    const script = [{ stop: "MALFORMED_FUNCTION_CALL" }, { stop: "refusal" }]
    const { failure, run } = await setUp(provider, script)
    expect(await failure()).toMatchObject({ reason: { isRetryable: true } })
    expect((await run()).stopReason).toBe("refusal")
  })

  it("has the wait that it asks for read from its error", async () => {
    const details = [{ "@type": "type.googleapis.com/google.rpc.RetryInfo", retryDelay: "34s" }]
    const { failure } = await setUp(provider, [{ status: 429, message: "You exceeded your current quota.", details }])
    expect(await failure()).toMatchObject({ reason: { _tag: "RateLimited", retryAfterMs: 34_000 } })
  })

  it("takes the call settings in params", async () => {
    const params = {
      temperature: 0.5,
      headers: { "x-team": "a" },
      providerOptions: { google: { thinkingConfig: { thinkingBudget: 9 } } }
    }
    const { requests, run } = await setUp(provider, [{ text: "Hi." }], { params, name: "fast" })
    expect(Object.keys((await run()).usage.byModel)).toEqual(["fast"])
    expect(requests[0]).toMatchObject({
      headers: { "x-team": "a" },
      body: { generationConfig: { temperature: 0.5, thinkingConfig: { thinkingBudget: 9 } } }
    })
  })

  it.each([
    ["an enum of mixed types", { properties: { size: { enum: ["auto", 1] } } }],
    ["a format that it lacks", { properties: { size: { type: "string", format: "uri" } } }],
    ["a required key with no schema", { properties: { unit: { type: "string" } }, required: ["size"] }]
  ])("can call a tool whose schema has %s", async (_, schema) => {
    const size = JSON.stringify(schema).includes("uri") ? "https://example.com" : "auto"
    const { model } = await setUp(provider, [{ calls: [{ name: "fit", arguments: { size } }] }, { text: "Done." }])
    const fit = Tool.make("fit", {
      description: "Fits",
      inputSchema: { type: "object", ...schema },
      execute: () => Effect.succeed("fitted")
    })
    const { messages } = await Effect.runPromise(Agent.run(Agent.make("tailor", { model, tools: [fit] }), "Go"))
    expect(messages[2]).toMatchObject({ isError: false })
  })
})

describe("Mistral alone", () => {
  it("has its rules learned once when it stands behind another name", async () => {
    const { connect, vendor } = onMistral("small")
    const gateway: Provider = {
      vendor,
      connect: (...address) => {
        const model = connect(...address)
        const { specificationVersion, supportedUrls } = model
        return {
          specificationVersion,
          supportedUrls,
          provider: "gateway",
          modelId: "small",
          doStream: (options) => model.doStream(options)
        }
      }
    }
    const { rejections, run } = await setUp(gateway, [{ calls: [look("hill")] }, { text: "All seen." }])
    expect((await run("Go on", foreignStep)).text).toBe("All seen.")
    expect(rejections).toEqual([expect.stringContaining("length of 9"), expect.stringContaining("Unexpected role")])
  })

  it("is asked again when it finishes with an error", async () => {
    const { failure } = await setUp(providers.Mistral, [{ text: "So", stop: "error" }])
    expect(await failure()).toMatchObject({ reason: { _tag: "Unavailable" } })
  })
})

describe("Bedrock alone", () => {
  const thoughtful = [{ reasoning: "The sea first.", text: "Looking.", calls: [look("sea")] }, { text: "Blue." }]

  it("gets its signed reasoning back in its place, and counts cache writes", async () => {
    const last = { text: "Blue.", usage: { cacheWrite: 6 } }
    const { rejections, requests, run } = await setUp(providers.Bedrock, thoughtful.with(1, last))
    expect([(await run()).usage.cacheWriteTokens, rejections]).toEqual([6, []])
    const reasoningText = { text: "The sea first.", signature: expect.any(String) }
    expect(requests[1]?.body.messages).toMatchObject([
      {},
      { content: [{ reasoningContent: { reasoningText } }, { text: "Looking." }, { toolUse: { name: "look" } }] },
      {}
    ])
  })

  it("is not sent reasoning that was signed under other instructions", async () => {
    const { options, rejections, run, sent } = await setUp(providers.Bedrock, [...thoughtful, { text: "Oui." }])
    const conversation = Conversation.make((await run()).messages)
    const french = Agent.make("scout", { ...options, instructions: "Speak French." })
    await Effect.runPromise(Agent.run(french, "Sure?", { conversation }))
    expect([sent().includes("The sea first."), rejections]).toEqual([false, []])
  })

  it("gets a note in place of an image that it cannot fetch, or that its model refuses", async () => {
    const { run, sent } = await setUp(onBedrock("amazon.nova-micro-v1:0"), [{ text: "I see none." }])
    const linked = { type: "file", mediaType: "image/png", url: "https://example.com/a.png" } as const
    expect((await run([linked, picture])).text).toBe("I see none.")
    expect(sent().match(/cannot be sent/g)).toHaveLength(2)
  })

  it("continues on a model that takes no text beside results", async () => {
    const { run } = await setUp(onBedrock("meta.llama3-3-70b-instruct-v1:0"), [{ text: "Both blue." }])
    expect((await run("Sum up", foreignStep)).text).toBe("Both blue.")
  })

  const exception = (name: string, message: string) => ({ frames: [bedrockFrame("exception", name, { message })] })
  it.each<[string, VendorReply, string]>([
    ["an overflow inside a stream", exception("validationException", overflows.Bedrock ?? ""), "ContextOverflow"],
    ["a model's failure inside a stream", exception("modelStreamErrorException", "Try again."), "Unavailable"],
    ["a timeout inside a stream", exception("modelTimeoutException", "Too slow."), "Unavailable"],
    ["half a frame", { frames: [bedrockFrame("event", "messageStart", {}).subarray(0, 20)] }, "Incomplete"],
    ["a call that the model botched", { stop: "malformed_tool_use" }, "Incomplete"]
  ])("names %s", async (_, reply, _tag) => {
    expect(await (await setUp(providers.Bedrock, [reply])).failure()).toMatchObject({ reason: { _tag } })
  })
})
