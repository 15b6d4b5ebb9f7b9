import { SendMessageRequest } from "@a2a-js/sdk"
import { Effect, Schema } from "effect"
import { Agent, AgentServer, Call, createAgentServer, defineSkill, type Message, Model, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { toText } from "../../src/message/Message.ts"
import { collect, gate } from "../promise/serve.ts"
import { sdkClient } from "./sdkClient.ts"
import { dialects } from "./sdkServer.ts"
import { dataOf, gated, message, paramsOf, peer, records, serve, skill, textOf } from "./serverPeer.ts"

const said = (messages: ReadonlyArray<Message.Message>) =>
  messages.flatMap(({ parts, role }) => (role === "user" ? [toText(parts)] : []))

/** Answers with all that the user has said, unless `react` has another reply to the last of it. */
const recalling = (
  react: (last: string, request: Model.Request) => Effect.Effect<Model.Reply, Error> | void = () => {}
) =>
  Model.make({
    name: "recall",
    maxRetries: 0,
    generate: (request) => {
      const last = request.messages.at(-1)
      const reaction = last?.role === "user" ? react(toText(last.parts), request) : undefined
      return reaction ?? Effect.succeed({ text: said(request.messages).join("|") })
    }
  })

const chat = Agent.make("chat", { model: recalling() })
const inContext = (content: string | object, contextId = "c") => message(content, { contextId })

describe.each(records)("a context that is kept $kept", ({ serve }) => {
  it.each(dialects)("holds three turns with the official client in $version over $binding", async (dialect) => {
    const client = await sdkClient((await serve(chat)).url, dialect)
    const request = (text: string, contextId?: string) =>
      SendMessageRequest.fromJSON({ message: message(text, { contextId }) })
    const answer = (value: string) => ({ parts: [{ content: { value } }] })

    const { contextId } = await client.sendMessage(request("one"))
    const streamed = await collect(client.sendMessageStream(request("two", contextId)))
    expect(streamed.at(-2)).toMatchObject({ payload: { value: { contextId, artifact: answer("one|two") } } })
    expect(await client.sendMessage(request("three", contextId))).toMatchObject({
      artifacts: [answer("one|two|three")]
    })
    expect(await client.sendMessage(request("afresh"))).toMatchObject({ artifacts: [answer("afresh")] })
  })

  it("is each principal's own, though they choose the same id", async () => {
    const { url } = await serve(chat, { authenticate: ({ token }) => token })
    const [ann, bo] = [peer(url, { authorization: "Bearer ann" }), peer(url, { authorization: "Bearer bo" })]
    await ann.send(inContext("secret"))
    expect(textOf(await bo.send(inContext("hello")))).toBe("hello")
    expect(textOf(await ann.send(inContext("again")))).toBe("secret|again")
  })

  it("lets a typed agent take text once it has begun, and still checks data", async () => {
    const typed = Agent.make("typed", { model: recalling(), inputSchema: Schema.Struct({ nights: Schema.Finite }) })
    const { send } = await serve(typed)
    expect((await send(inContext({ nights: "two" }))).status.state).toBe("TASK_STATE_REJECTED")
    expect((await send(inContext("too early"))).status.state).toBe("TASK_STATE_REJECTED")
    await send(inContext({ nights: 2 }))
    expect(textOf(await send(inContext("make it three")))).toBe('{"nights":2}|make it three')
    expect(paramsOf(await send(inContext({ nights: "four" }))).error).toMatchObject({ _tag: "SchemaMismatch" })
  })

  it("stays with the agent that it was handed to", async () => {
    const billing = Agent.make("billing", { model: recalling((last) => Effect.succeed({ text: `billing: ${last}` })) })
    const model = recalling((last) =>
      Effect.succeed(last === "bill" ? TestModel.call("transfer_to_billing") : { text: "desk" })
    )
    const { send } = await serve(Agent.make("desk", { model, handoffs: [billing] }))
    await send(inContext("bill"))
    expect(textOf(await send(inContext("and then?")))).toBe("billing: and then?")
    expect(textOf(await send(inContext("hello", "other")))).toBe("desk")
  })

  it("keeps its summary, and does not make it again", async () => {
    const generate = vi.fn<Model.Model["generate"]>(() => Effect.succeed({ text: "SUMMARY" }))
    const compaction = { at: 2000, keep: 1, model: Model.make({ name: "small", generate }) }
    const model = recalling((last) => (last.length > 100 ? Effect.succeed({ text: "noted" }) : undefined))
    const { send } = await serve(Agent.make("chat", { model, compaction }))
    for (let turn = 0; generate.mock.calls.length === 0; turn++) await send(inContext(`${turn} `.repeat(1000)))
    const summaries = generate.mock.calls.length
    const seen = textOf(await send(inContext("last")))
    expect(seen).toMatch(/SUMMARY.*last$/s)
    expect(seen).not.toContain("0 0 0")
    expect(generate).toHaveBeenCalledTimes(summaries)
  })

  it("goes on after a turn that failed, one that was cancelled and one that was refused", async () => {
    const { seen, tools } = gated()
    let history: ReadonlyArray<Message.Message> = []
    const model = recalling((last, { messages }) => {
      history = messages
      return last === "fail"
        ? Effect.fail(new Error("down"))
        : last === "work"
          ? Effect.succeed(TestModel.call("work"))
          : undefined
    })
    const checkInput = (parts: Message.Message["parts"]) => (toText(parts) === "rude" ? "be polite" : undefined)
    const { begin, rpc, send } = await serve(Agent.make("chat", { model, tools, checkInput }))
    expect((await send(inContext("fail"))).status.state).toBe("TASK_STATE_FAILED")
    expect(textOf(await send(inContext("rude")))).toContain("be polite")
    const { id } = await begin(inContext("work"))
    await vi.waitFor(() => expect(seen.started).toBe(1), 5000)
    await rpc("CancelTask", { id })

    expect(textOf(await send(inContext("well?")))).toBe("fail|work|well?")
    expect(history.at(-2)).toMatchObject({ role: "tool", name: "work", isError: true })
  })

  it("gives a skill its ids from the first turn on", async () => {
    const task = await (await serve(skill(AgentServer.task))).send(message({}))
    expect(dataOf(task)).toEqual({ taskId: task.id, contextId: task.contextId })
    expect(await Effect.runPromise(AgentServer.task)).toBeUndefined()
  })

  it("takes new tasks however many only wait for a person", async () => {
    const { send } = await serve(skill(Call.ask("go?")), { limits: { runningTasks: 1 } })
    const tasks = [await send(message({})), await send(message({})), await send(message({}))]
    for (const { id } of tasks) expect(textOf(await send(message("yes", { taskId: id })))).toBe("yes")
  })
})

describe("in memory", () => {
  it("the tasks of one context run side by side, and each joins the history when it ends", async () => {
    const { open, opened } = gate()
    const slow = Effect.as(
      Effect.promise(() => opened),
      { text: "done" }
    )
    const model = recalling((last) => (last === "slow" ? slow : undefined))
    const { begin, send } = await serve(Agent.make("chat", { model }))
    await send(inContext("first"))
    const sent = inContext("slow")
    await begin(sent)
    expect(textOf(await send(inContext("quick")))).toBe("first|quick")
    open()
    await send(sent)
    expect(textOf(await send(inContext("last")))).toBe("first|quick|slow|last")
  })

  const long = (letter: string) => letter.repeat(3000)
  const initials = recalling((_, { messages }) =>
    Effect.succeed({
      text: said(messages)
        .map(([first]) => first)
        .join("")
    })
  )

  it("the context that was used least recently is forgotten first", async () => {
    const { send } = await serve(Agent.make("chat", { model: initials }), { limits: { contextBytes: 9000 } })
    await send(inContext(long("a"), "a"))
    await send(inContext(long("b"), "b"))
    await send(inContext("!", "a"))
    await send(inContext(long("c"), "c"))
    expect([textOf(await send(inContext("?", "a"))), textOf(await send(inContext("?", "b")))]).toEqual(["a!?", "?"])
  })

  it("a context that outgrows the limit loses its oldest turns, but not who it was handed to", async () => {
    const model = recalling(() => Effect.succeed(TestModel.call("transfer_to_second")))
    const first = Agent.make("first", { model, handoffs: [Agent.make("second", { model: initials })] })
    const { send } = await serve(first, { limits: { contextBytes: 9000 } })
    for (const text of ["hello", long("a"), long("b"), long("c")]) await send(inContext(text))
    expect(textOf(await send(inContext("?")))).toBe("bc?")
  })

  it("a task that would wait past waitingTasks fails, and those that wait can still be answered", async () => {
    const { send } = await serve(skill(Call.ask("go?")), { limits: { waitingTasks: 1 } })
    const { id } = await send(message({}))
    expect(paramsOf(await send(message({}))).error).toMatchObject({ code: "TooManyWaiting" })
    expect(textOf(await send(message("yes", { taskId: id })))).toBe("yes")
    expect((await send(message({}))).status.state).toBe("TASK_STATE_INPUT_REQUIRED")
  })

  it("a handler that reports faster than anyone could read fails at 64 MiB", async () => {
    const text = "x".repeat(2 ** 20)
    let sent = 0
    const flood = Tool.fromPromise("flood", {
      description: "Floods",
      execute: async (_, ctx) => {
        for (; sent < 1000; sent++) void ctx.progress("more", { text })
      }
    })
    const slowly = Call.within({
      onEvent: ({ _tag }) => (_tag === "Progress" && sent < 64 ? Effect.sleep(1) : undefined)
    })
    const error = await Effect.runPromise(
      Effect.flip(slowly(Agent.call(Agent.fromTools("a", { tools: [flood] }), "flood")))
    )
    expect([error.message, sent]).toEqual([expect.stringContaining("bytes of progress are waiting"), 64])
  })
})

it("gives a Promise skill its ids from the first turn on", async () => {
  const skills = [defineSkill("ids", (_, { contextId, taskId }) => ({ contextId, taskId }))]
  const server = createAgentServer({ agentId: "a", address: "a2a://127.0.0.1:0", skills })
  onTestFinished(() => server.shutdown())
  const task = await peer(`http://127.0.0.1:${await server.start()}`).send(message("hi"))
  expect(dataOf(task)).toEqual({ taskId: task.id, contextId: task.contextId })
})
