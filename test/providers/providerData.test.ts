import { isDeepStrictEqual } from "node:util"
import { Effect } from "effect"
import { Agent, Conversation, type Message } from "effect-troupe"
import { describe, expect, it } from "vitest"
import { raw } from "../stand-ins/index.ts"
import { isObject, objectOf } from "../stand-ins/json.ts"
import { adapters, serve } from "./adapters.ts"

const thought = { reasoning: "Hm.", text: "A secret." }
const chunk = (delta: object, finish_reason: string | null = null) => ({
  id: "r",
  model: "gpt-4o",
  created: 1,
  choices: [{ index: 0, delta, finish_reason }]
})
const compatible = raw({
  chunks: [
    chunk({ role: "assistant", reasoning_content: "Hm." }),
    chunk({ content: "A secret." }),
    chunk({}, "stop"),
    "data: [DONE]\n\n"
  ]
})

/** Each adapter's key, its fields, and a reply that makes it keep something. */
const kept = {
  "OpenAI Responses": ["openaiResponses", ["model", "output"], thought],
  "OpenAI Chat": ["openaiChat", ["model", "message", "calls"], compatible],
  Anthropic: ["anthropic", ["prefix", "turns"], thought],
  "LangChain Chat": ["langchain", ["model", "said", "calls", "kwargs", "metadata"], compatible],
  "LangChain Responses": ["langchain", ["model", "said", "calls", "kwargs", "metadata"], thought],
  "effect/ai": ["effectAi", ["model", "said", "pieces"], compatible]
} as const

const reorder = (_key: string, value: unknown) =>
  isObject(value) ? Object.fromEntries(Object.entries(value).toReversed()) : value

describe.each(adapters)("what %s keeps", (name, adapt) => {
  const [key, fields, reply] = kept[name as keyof typeof kept]

  /** A first run, and a way to see what is sent when its reply comes back changed. */
  const setUp = async () => {
    const standIn = await serve(({ userText }) => (userText === "Go" ? reply : { text: "Done." }))
    const agent = Agent.make("scout", { model: adapt(standIn) })
    const { messages } = await Effect.runPromise(Agent.run(agent, "Go"))
    const sentAfter = async (change: object) => {
      const changed = messages.map((message) => (message.role === "assistant" ? { ...message, ...change } : message))
      const stored: Array<Message.Message> = JSON.parse(JSON.stringify(changed), reorder)
      await Effect.runPromise(Agent.run(agent, "More", { conversation: Conversation.make(stored) }))
      expect(standIn.rejections).toEqual([])
      return standIn.requests.at(-1)?.body
    }
    return { data: objectOf(objectOf(messages[1]).providerData), sentAfter }
  }

  it("is plain JSON under its own key, and is still read beside fields added later", async () => {
    const { data, sentAfter } = await setUp()
    expect(JSON.parse(JSON.stringify(data))).toStrictEqual(data)
    expect([Object.keys(data), Object.keys(objectOf(data[key]))]).toEqual([[key], fields])

    const sent = await sentAfter({})
    // On Chat Completions, LangChain's own converter leaves reasoning out.
    expect(isDeepStrictEqual(sent, await sentAfter({ providerData: {} }))).toBe(name === "LangChain Chat")
    expect(await sentAfter({ providerData: { later: [], [key]: { ...objectOf(data[key]), later: 1 } } })).toEqual(sent)
  })

  it("is ignored when it cannot be read, and never brings back text that was edited out", async () => {
    const { sentAfter } = await setUp()
    expect(await sentAfter({ providerData: { [key]: [1] } })).toEqual(await sentAfter({ providerData: {} }))
    expect(JSON.stringify(await sentAfter({ parts: [{ type: "text", text: "Redacted." }] }))).not.toContain("secret")
  })
})
