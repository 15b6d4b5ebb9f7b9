import { Effect } from "effect"
import { Agent, Call, Model, Tool } from "effect-troupe"
import { describe, expect, it, vi } from "vitest"
import type { AgentEvent } from "../../src/call/AgentEvent.ts"
import {
  extended,
  gated,
  message,
  paramsOf,
  records,
  type Reply,
  serve,
  serveOnTestClock,
  skill,
  textOf
} from "./serverPeer.ts"

const hour = 3_600_000
const day = 24 * hour

const eventsIn = (stream: Array<Reply["result"]>) =>
  stream.flatMap(({ statusUpdate }) => (paramsOf(statusUpdate).event as AgentEvent | undefined) ?? [])

describe.each(records)("a served model-driven agent, with tasks $kept", ({ serve }) => {
  const answering = (text: string) => {
    const asked: Array<unknown> = []
    const model = Model.make({
      name: "m",
      generate: ({ emit, messages }) => {
        asked.push(messages[0]?.parts)
        const reply = { text, toolCalls: [], stopReason: "done" as const, usage: { inputTokens: 1, outputTokens: 1 } }
        return Effect.as(emit({ _tag: "TextDelta", text }), reply)
      }
    })
    return { asked, agent: Agent.make("writer", { model }) }
  }

  it("reads text, files and data", async () => {
    const { agent, asked } = answering("seen")
    const { send } = await serve(agent)
    const parts = [{ text: "look" }, { raw: "aGk=", mediaType: "image/png" }, { data: { a: 1 } }]
    expect(textOf(await send(message("", { parts })))).toBe("seen")
    await send(message({ a: 1 }))
    await send(message({ message: "hi" }))
    const data = { type: "data", data: { a: 1 } }
    expect(asked).toEqual([
      [{ type: "text", text: "look" }, { type: "file", base64: "aGk=", mediaType: "image/png" }, data],
      [data],
      [{ type: "text", text: "hi" }]
    ])
  })

  it("gives a plain client its answer once, with no empty updates", async () => {
    const events = await (await serve(answering("seen").agent)).stream(message("hi"))
    expect(events.flatMap(Object.keys)).toEqual(["task", "artifactUpdate", "statusUpdate"])
  })

  it("gives a call tree every delta, however large, and keeps its conversation to itself", async () => {
    const text = "a😀".repeat(2000)
    const stream = await (
      await serve(answering(text).agent, { limits: { eventBytes: 2048 } })
    ).stream(message("hi", extended({})))
    const events = eventsIn(stream)
    const deltas = events.flatMap((event) => (event._tag === "TextDelta" ? event.text : []))
    expect([deltas.join(""), deltas.every((delta) => delta.isWellFormed())]).toEqual([text, true])
    expect(events.at(-1)).toMatchObject({ _tag: "AgentFinished", result: { messages: [] } })
    const sizes = stream.filter((event) => event.statusUpdate).map((event) => Buffer.byteLength(JSON.stringify(event)))
    expect(Math.max(...sizes)).toBeLessThanOrEqual(2048)
    expect(stream.at(-2)?.artifactUpdate?.artifact.parts).toEqual([{ text }])
  })
})

describe.each(records)("size, with tasks $kept", ({ serve }) => {
  it("trims an event's payload and lets the task go on", async () => {
    const { stream } = await serve(skill(Call.progress("half", "x".repeat(2000))), { limits: { eventBytes: 1024 } })
    const events = await stream(message({}))
    expect(eventsIn(events)).toMatchObject([{ text: "half", data: expect.stringContaining("too large") }])
    expect(events.at(-1)?.statusUpdate?.status.state).toBe("TASK_STATE_COMPLETED")
  })

  it("fails a task whose result is too large, and says that it ran", async () => {
    const { send } = await serve(skill(Effect.succeed("名".repeat(400))), { limits: { resultBytes: 1000 } })
    const task = await send(message({}))
    expect([task.status.state, textOf(task)]).toEqual(["TASK_STATE_FAILED", expect.stringMatching(/it ran.*1000/)])
  })

  it("refuses JSON that nests too deeply, but not brackets in a string", async () => {
    const { rpc, send } = await serve(skill(Effect.succeed("ok")))
    const data: unknown = JSON.parse("[".repeat(300) + "]".repeat(300))
    expect((await rpc("SendMessage", { message: message({ data }) })).error).toMatchObject({
      code: -32600,
      message: expect.stringContaining("256 levels")
    })
    expect(textOf(await send(message({ data: `\\"${"[".repeat(300)}` })))).toBe("ok")
  })
})

describe("time", () => {
  it("ends a plain caller's task, not counting the wait for an answer", async () => {
    const execute = () => Effect.andThen(Call.ask("go?"), Effect.never)
    const { begin, get, pass, send } = await serveOnTestClock([
      Tool.make("work", { description: "Works", timeout: Infinity, execute })
    ])
    const { id } = await send(message({}))
    await pass(hour - 1)
    await begin(message("yes", { taskId: id }))
    await pass(hour - 1)
    expect((await get(id)).status.state).toBe("TASK_STATE_WORKING")
    await pass(1)
    expect(paramsOf(await get(id)).error).toMatchObject({ _tag: "TimedOut" })
  })

  it("ends the task of a call tree that never comes to poll it", async () => {
    const { begin, get, pass } = await serveOnTestClock(gated().tools)
    const { id } = await begin(message({}, extended({})))
    await pass(5000)
    expect(textOf(await get(id))).toContain("vanished")
  })

  it("lets a durable caller answer for 7 days, and read the result for as long", async () => {
    const { get, pass, rpc, send } = await serveOnTestClock(skill(Call.ask("go?")), { limits: { storedTasks: 2 } })
    const { id } = await send(message({}, extended({ durable: true })))
    await pass(7 * day - 1)
    await send(message("yes", { taskId: id }))
    for (let n = 0; n < 3; n++) await send(message("no", { taskId: (await send(message({}))).id }))
    await pass(7 * day - 1)
    expect(textOf(await get(id))).toBe("yes")
    await pass(1)
    expect((await rpc("GetTask", { id })).error.code).toBe(-32001)
  })

  it("puts comments on an idle stream", async () => {
    const { release, tools } = gated()
    const { post } = await serve(tools, { limits: { keepAlive: 5 } })
    const response = await post("SendStreamingMessage", { message: message({}) })
    let text = ""
    for await (const chunk of response.body!.pipeThrough(new TextDecoderStream())) {
      text += chunk
      if (text.includes(": keep-alive\n\n")) release()
    }
    expect(text).toMatch(/\n\n: keep-alive\n\n.*TASK_STATE_COMPLETED/s)
  })
})

it("shares one concurrency limit among the tasks of a tree", async () => {
  const { release, seen, tools } = gated()
  const inner = Agent.fromTools("inner", { tools })
  const fanOut = Effect.all(
    Array.from({ length: 40 }, () => Agent.call(inner, "work")),
    { concurrency: "unbounded" }
  )
  const { begin, send } = await serve(skill(fanOut))
  for (const runId of ["a", "a", "b"]) await begin(message({}, extended({ runId })))
  await vi.waitFor(() => expect(seen.started).toBe(33 + 32))
  release()
  await send(message({}))
  expect(seen.started).toBe(160)
})

it("is ready until it drains", async () => {
  const { release, tools } = gated()
  const { begin, server, url } = await serve(tools)
  expect((await fetch(`${url}/readyz`)).status).toBe(200)
  await begin(message({}))
  const stopped = Effect.runPromise(server.shutdown())
  expect((await fetch(`${url}/readyz`)).status).toBe(503)
  release()
  await stopped
})
