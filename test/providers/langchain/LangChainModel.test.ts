import { FakeListChatModel } from "@langchain/core/utils/testing"
import { Effect, Stream } from "effect"
import { Agent, Tool } from "effect-troupe"
import { LangChainModel } from "effect-troupe/langchain"
import { describe, expect, it, vi } from "vitest"
import { endsEarly, raw } from "../../stand-ins/index.ts"
import { serve } from "../adapters.ts"
import { chatOpenAi } from "../bridged.ts"
import { keepsTheContract } from "../bridgedContract.ts"

const responses = { model: "gpt-5.6-sol", useResponsesApi: true }

describe.each([
  ["Chat Completions", {}],
  ["Responses", responses],
  ["a model that does not stream", { disableStreaming: true }]
])("over %s", (_, fields) => {
  keepsTheContract((address, patience) => LangChainModel.make({ model: chatOpenAi(address, fields), ...patience }), {
    dropsToolChoice: fields === responses
  })
})

const ping = Tool.make("ping", {
  description: "Pings",
  inputSchema: { type: "object" },
  execute: () => Effect.succeed("pong")
})

it("streams reasoning, replays it, and binds its tools once, as not strict", async () => {
  const standIn = await serve([{ reasoning: "Ping first.", calls: [{ name: "ping", arguments: "" }] }, { text: "Up." }])
  const chat = chatOpenAi(standIn, { ...responses, reasoning: { summary: "auto" } })
  const bindTools = vi.spyOn(chat, "bindTools")
  const agent = Agent.make("ops", { model: LangChainModel.make(chat), tools: [ping] })
  const events = await Effect.runPromise(Stream.runCollect(Agent.stream(agent, "Go")))
  expect(events.map((event) => (event._tag === "ReasoningDelta" ? event.text : "")).join("")).toBe("Ping first.")
  expect(standIn.rejections).toEqual([])
  expect(standIn.requests[1]?.body).toMatchObject({
    input: [{ role: "user" }, { type: "reasoning" }, { type: "function_call" }, { output: "pong" }],
    tools: [{ strict: false }]
  })
  expect(bindTools).toHaveBeenCalledOnce()
})

it.each([{}, responses])("takes a stream that ends early as incomplete (%o)", async (fields) => {
  const model = LangChainModel.make({
    model: chatOpenAi(await serve([endsEarly({ text: "So" })]), fields),
    maxRetries: 0
  })
  const error = await Effect.runPromise(Effect.flip(Agent.run(Agent.make("ops", { model }), "Go")))
  expect(error.reason).toMatchObject({
    model: "model" in fields ? fields.model : "gpt-4o",
    reason: { _tag: "Incomplete" }
  })
})

it.each([
  ["error", "Unavailable"],
  ["schema_enforcement_failed", "Incomplete"]
])("takes a reply that finishes with %s for a failure", async (stop, _tag) => {
  const model = LangChainModel.make({ model: chatOpenAi(await serve([{ text: "So", stop }])), maxRetries: 0 })
  const error = await Effect.runPromise(Effect.flip(Agent.run(Agent.make("ops", { model }), "Go")))
  expect(error.reason).toMatchObject({ reason: { _tag } })
})

it.each(["pause_turn", "stop_sequence"])("runs no call of a reply that finishes with %s", async (stop) => {
  const standIn = await serve([{ calls: [{ name: "ping", arguments: {} }], stop }, { text: "Up." }])
  const agent = Agent.make("ops", { model: LangChainModel.make(chatOpenAi(standIn)), tools: [ping] })
  const { messages } = await Effect.runPromise(Agent.run(agent, "Go"))
  expect(messages[2]).toMatchObject({ role: "tool", isError: true })
})

it("takes a model that gives no stop reason and no usage", async () => {
  const model = LangChainModel.make(new FakeListChatModel({ responses: ["Hello"] }))
  const result = await Effect.runPromise(Agent.run(Agent.make("ops", { model }), "Go"))
  expect([result.text, result.usage.unreported]).toEqual(["Hello", ["ops"]])
})

it("gives an Anthropic chat model a PDF in the form that it sends only once", async () => {
  const chat = Object.assign(new FakeListChatModel({ responses: ["Read."] }), { _llmType: () => "anthropic" })
  const stream = vi.spyOn(chat, "stream")
  const pdf = { type: "file", mediaType: "application/pdf", filename: "a.pdf", base64: "AAAA" } as const
  await Effect.runPromise(Agent.run(Agent.make("ops", { model: LangChainModel.make(chat) }), [pdf]))
  expect(stream.mock.calls[0]?.[0]).toHaveProperty("0.content", [
    { type: "file", mimeType: "application/pdf", data: "AAAA", metadata: { filename: "a.pdf" } }
  ])
})

it("refuses a model id in place of a chat model", () => {
  // @ts-expect-error -- the mistake that a JavaScript user can make
  expect(() => LangChainModel.make({ model: "gpt-4o" })).toThrow("needs a LangChain chat model")
})

it.each([{ index: 0 }, {}])("keeps whole calls apart when a server gives each %o", async (position) => {
  const chunk = (delta: object, finish_reason?: string) => ({ id: "r", choices: [{ index: 0, delta, finish_reason }] })
  const call = (id: string) =>
    chunk({
      role: "assistant",
      tool_calls: [{ ...position, id, function: { name: "ping", arguments: `{"to":"${id}"}` } }]
    })
  const standIn = await serve([raw({ chunks: [call("a"), call("b"), chunk({}, "stop")] }), { text: "Up." }])
  const agent = Agent.make("ops", { model: LangChainModel.make(chatOpenAi(standIn)), tools: [ping] })
  const { messages } = await Effect.runPromise(Agent.run(agent, "Go"))
  expect(messages[1]).toMatchObject({ toolCalls: [{ arguments: '{"to":"a"}' }, { arguments: '{"to":"b"}' }] })
  expect(standIn.rejections).toEqual([])
})
