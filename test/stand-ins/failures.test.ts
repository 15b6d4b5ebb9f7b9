import { describe, expect, it } from "vitest"
import { anthropicClient, openaiClient } from "./clients.ts"
import {
  contextOverflow,
  dropsConnection,
  endsEarly,
  errorInStream,
  hangs,
  httpError,
  insufficientQuota
} from "./index.ts"
import {
  overloaded,
  rateLimited,
  raw,
  responseFailed,
  serverError,
  stalls,
  type StandIn,
  startStandIn
} from "./index.ts"

const messages = [{ role: "user" as const, content: "hi" }]
const stream = true as const

const open = {
  chat: (standIn: StandIn, signal?: AbortSignal) =>
    openaiClient(standIn).chat.completions.create({ model: "gpt-5.5", messages, stream }, { signal }),
  responses: (standIn: StandIn, signal?: AbortSignal) =>
    openaiClient(standIn).responses.create({ model: "gpt-5.5", input: "hi", stream }, { signal }),
  anthropic: (standIn: StandIn, signal?: AbortSignal) =>
    anthropicClient(standIn).messages.create({ model: "claude-opus-5-5", max_tokens: 9, messages, stream }, { signal })
}

const drain = async (events: Promise<AsyncIterable<unknown>>) => {
  const seen = []
  for await (const event of await events) seen.push(event)
  return seen
}

describe.each([
  { api: "chat", end: '"finish_reason":"stop"', overflow: "maximum context length", quota: 429, busy: 503 },
  { api: "responses", end: "response.completed", overflow: "exceeds the context window", quota: 429, busy: 503 },
  { api: "anthropic", end: "message_stop", overflow: "prompt is too long", quota: 402, busy: 529 }
] as const)("on $api", ({ api, end, overflow, quota, busy }) => {
  const ask = open[api]

  it("another key gets a 401 and does not use up the script", async () => {
    await using standIn = await startStandIn({ script: [{ text: "ok" }] })
    await expect(ask({ ...standIn, apiKey: "wrong" })).rejects.toMatchObject({ status: 401 })
    expect(JSON.stringify(await drain(ask(standIn)))).toContain(end)
    expect(standIn.rejections).toMatchObject([{ api, status: 401 }])
    expect(await standIn.requests[1]?.hungUp).toBe(false)
  })

  it("HTTP errors carry the vendor's status, wording and headers", async () => {
    await using standIn = await startStandIn({
      script: [
        rateLimited({ retryAfter: 7 }),
        insufficientQuota(),
        overloaded(),
        serverError(),
        contextOverflow(),
        httpError(502, "<html>")
      ]
    })
    await expect(ask(standIn)).rejects.toSatisfy(
      (error) => error.status === 429 && error.headers.get("retry-after") === "7"
    )
    for (const status of [quota, busy, 500]) await expect(ask(standIn)).rejects.toMatchObject({ status })
    await expect(ask(standIn)).rejects.toThrow(overflow)
    await expect(ask(standIn)).rejects.toThrow("502 <html>")
    expect(standIn.rejections).toEqual([])
  })

  it("a script that has run out says so", async () => {
    await using standIn = await startStandIn({ script: [] })
    await expect(ask(standIn)).rejects.toThrow("it has 0 replies")
  })

  it("an error inside a stream has no status", async () => {
    await using standIn = await startStandIn({ script: [errorInStream({ text: "Hel" })] })
    await expect(drain(ask(standIn))).rejects.toMatchObject({
      status: undefined,
      message: expect.stringMatching(/Overloaded|server had an error/)
    })
  })

  it("a stream that ends early has its text and no end", async () => {
    await using standIn = await startStandIn({ script: [endsEarly({ text: "¶" })] })
    const events = JSON.stringify(await drain(ask(standIn)))
    expect(events).toContain("¶")
    expect(events).not.toContain(end)
  })

  it("a dropped connection fails the stream, and is not the client's doing", async () => {
    await using standIn = await startStandIn({ script: [dropsConnection({ text: "Hel" })] })
    await expect(drain(ask(standIn))).rejects.toThrow(/terminated|connection/i)
    expect(await standIn.requests[0]?.hungUp).toBe(false)
  })

  it("a client that leaves a stalled stream is seen to hang up", async () => {
    await using standIn = await startStandIn({ script: [stalls({ text: "¶" })] })
    for await (const event of await ask(standIn)) if (JSON.stringify(event).includes("¶")) break
    expect(await standIn.requests[0]?.hungUp).toBe(true)
  })

  it("a client that aborts a hanging request is seen to hang up", async () => {
    await using standIn = await startStandIn({ script: [hangs()] })
    const controller = new AbortController()
    const aborted = expect(ask(standIn, controller.signal)).rejects.toThrow("aborted")
    const { hungUp } = await standIn.received()
    controller.abort()
    await aborted
    expect(await hungUp).toBe(true)
  })
})

it("a failed response is yielded and not thrown", async () => {
  await using standIn = await startStandIn({ script: () => responseFailed() })
  const response = { status: "failed", error: { code: "server_error" } }
  expect((await drain(open.responses(standIn))).at(-1)).toMatchObject({ type: "response.failed", response })
  expect(await openaiClient(standIn).responses.create({ model: "gpt-5.5", input: "hi" })).toMatchObject(response)
})

it("raw chunks arrive as given, however they are split", async () => {
  await using standIn = await startStandIn({ script: [raw({ chunks: [{ a: 1 }, 'data: {"b"', ":2}\n\n"] })] })
  expect(await drain(open.chat(standIn))).toEqual([{ a: 1 }, { b: 2 }])
})

it("closing ends a request that still hangs", async () => {
  const standIn = await startStandIn({ script: [hangs()] })
  const failed = expect(open.chat(standIn)).rejects.toThrow("Connection error")
  const { hungUp } = await standIn.received()
  await standIn.close()
  await failed
  expect(await hungUp).toBe(false)
})
