import { json } from "node:stream/consumers"
import { Effect, Layer, Logger } from "effect"
import {
  Agent,
  AgentClient,
  buildAgentTools,
  Conversation,
  createAgentClient,
  defineSkill,
  type Message,
  Model,
  Tool
} from "effect-troupe"
import { Durable, Thread } from "effect-troupe/durable"
import { TestModel } from "effect-troupe/testing"
import { describe, expect, it } from "vitest"
import { firstRequest, scratchFile } from "../durable/kit.ts"
import { collect, serve } from "../promise/serve.ts"
import { listen, modes, sdkServer, type Turn } from "./sdkServer.ts"

const run = <A, E>(effect: Effect.Effect<A, E>) => Effect.runPromise(Effect.provide(effect, Logger.layer([])))
const say = (message: string) => TestModel.call("travel-desk_chat", { message })

/** An agent of the official SDK, which answers with all that it has been told in the context. */
const desk = async (mode = {}) => {
  const told = new Map<string, string>()
  const server = await sdkServer(({ contextId, status, text }: Turn) => {
    told.set(contextId, `${told.get(contextId) ?? ""}${text};`)
    status("COMPLETED", told.get(contextId))
  }, mode)
  const agent = await run(AgentClient.connect(server.address))
  /** Numbers the contexts of the messages so far, in the order in which they were first used. */
  const pattern = () => server.contexts.map((id) => [...new Set(server.contexts)].indexOf(id))
  return { ...server, agent, pattern, lead: Agent.make("lead", { tools: [agent] }) }
}

const results = (messages: ReadonlyArray<Message.Message>) =>
  messages.flatMap(({ parts, role }) => (role === "tool" && parts[0]?.type === "text" ? [parts[0].text] : []))

const play = (
  lead: Agent.ModelAgent<string, string, Model.Model>,
  script: Array<TestModel.Entry>,
  conversation = Conversation.make()
) => run(Effect.provide(Agent.run(lead, "Go", { conversation }), TestModel.layer({ lead: [...script, "Done"] })))

/** Passes each user message on to the desk, and summarises when asked to. */
const forwarder = Model.make({
  name: "forwarder",
  generate: ({ messages, purpose }) => {
    const last = messages.at(-1)!
    if (purpose === "compaction" || last.role === "tool") return Effect.succeed({ text: "Noted" })
    return Effect.succeed(say(last.parts[0]?.type === "text" ? last.parts[0].text.slice(0, 5) : ""))
  }
})

describe.each(modes)("the official SDK's server ($version, $binding, streaming $streaming)", (mode) => {
  it("holds a conversation of three turns with a run, and another conversation does not join it", async () => {
    const { lead } = await desk(mode)
    const first = await play(lead, [say("book"), say("change"), say("pay")])
    const second = await play(lead, [say("ask")])

    expect(results(first.messages)).toEqual(["book;", "book;change;", "book;change;pay;"])
    expect(results(second.messages)).toEqual(["ask;"])
  })

  it("is sent the context of a bare message", async () => {
    const { lead, pattern } = await desk(mode)
    await play(lead, [say("hello"), say("book")])

    expect(pattern()).toEqual([0, 0])
  })
})

describe("a conversation keeps its context", () => {
  it("in later runs, also when it is rebuilt from its stored messages", async () => {
    const { lead, pattern } = await desk()
    const conversation = Conversation.make()
    await play(lead, [say("book")], conversation)
    await play(lead, [say("change")], conversation)
    await play(lead, [say("pay")], Conversation.make(JSON.parse(JSON.stringify(conversation.messages))))

    expect(pattern()).toEqual([0, 0, 0])
  })

  it("and never shows it to a model", async () => {
    const { contexts, lead } = await desk()
    const model = TestModel.layer({ lead: [say("book"), say("change"), "Done"] })
    const requests = await run(Effect.provide(Effect.andThen(Agent.run(lead, "Go"), TestModel.requests), model))

    expect(requests).toHaveLength(3)
    expect(JSON.stringify(requests)).not.toContain(contexts[0])
  })

  it("for first calls that are made side by side", async () => {
    const { lead, pattern } = await desk()
    await play(lead, [[say("room"), say("car"), say("train")], say("pay")])

    expect(pattern()).toEqual([0, 0, 0, 0])
  })

  it("for the calls of a hand-written tool, but not for a sub-agent's or a guard's", async () => {
    const { agent, pattern } = await desk()
    const chat = (message: string) => Agent.call(agent, "chat", { message })
    const wrapped = Tool.make("wrapped", { description: "Asks the desk", execute: () => chat("wrapped") })
    const helper = Agent.make("helper", { tools: [agent] })
    const lead = Agent.make("lead", {
      tools: [agent, wrapped, helper],
      checkOutput: () => Effect.as(chat("guard"), undefined)
    })
    const model = TestModel.layer({
      lead: [
        say("book"),
        TestModel.call("wrapped"),
        TestModel.call("helper_ask", { message: "Go" }),
        say("pay"),
        "Done"
      ],
      helper: [say("one"), say("two"), "Done"]
    })
    await run(Effect.provide(Agent.run(lead, "Go"), model))

    expect(pattern()).toEqual([0, 0, 1, 1, 0, 2])
  })

  it("from another server that has the same name", async () => {
    const [first, second] = [await desk(), await desk()]
    const conversation = Conversation.make()
    await play(first.lead, [say("book")], conversation)
    await play(second.lead, [say("book")], conversation)
    await play(first.lead, [say("pay")], conversation)

    expect(first.pattern()).toEqual([0, 0])
    expect(second.contexts).not.toContain(first.contexts[0])
  })

  const confirm = Tool.make("confirm", {
    description: "Confirms",
    needsApproval: true,
    execute: () => Effect.succeed("ok")
  })
  const approved = TestModel.layer({ lead: [say("book"), TestModel.call("confirm"), say("pay"), "Done"] })

  it("when it is suspended and resumed from its state alone", async () => {
    const { agent, pattern } = await desk()
    const lead = Agent.make("lead", { tools: [agent, confirm] })
    const { reason } = await run(Effect.provide(Effect.flip(Agent.run(lead, "Go", { onInput: "suspend" })), approved))
    if (reason._tag !== "Suspended") throw reason
    await run(
      Effect.provide(Agent.resume(lead, JSON.stringify(reason.state), { [reason.pending[0]!.id]: true }), approved)
    )

    expect(pattern()).toEqual([0, 0])
  })

  it("when it is durable and another runner goes on with it", async () => {
    const { agent, pattern } = await desk()
    const lead = Agent.make("lead", { tools: [agent, confirm] })
    const runner = Layer.provide(Durable.layerSqlite({ filename: scratchFile(), agents: [lead] }), approved)
    const id = await run(
      Effect.provide(Effect.andThen(Durable.start(lead, "Go", { runId: "r" }), firstRequest("r")), runner)
    )
    await run(
      Effect.provide(Effect.andThen(Durable.answer("r", id, true), Durable.run(lead, "Go", { runId: "r" })), runner)
    )

    expect(pattern()).toEqual([0, 0])
  })

  it("in a thread whose first call has long been summarised", async () => {
    const { agent, pattern } = await desk()
    const lead = Agent.make("lead", { tools: [agent], model: forwarder, compaction: { at: 400, keep: 1 } })
    const thread = Thread.make(lead, { owner: "ann", id: "t" })
    const program = Effect.gen(function* () {
      for (let turn = 0; turn < 5; turn++) yield* thread.run(`turn${turn} ${"and so on ".repeat(150)}`)
      yield* Thread.make(lead, { owner: "bob", id: "t" }).run("other")
      return yield* thread.state
    })
    const { messages } = await run(
      Effect.provide(program, Durable.layerSqlite({ filename: scratchFile(), agents: [lead] }))
    )

    expect(messages.filter((message) => "compaction" in message).length).toBeGreaterThan(2)
    expect(pattern()).toEqual([0, 0, 0, 0, 0, 1])
  })
})

describe("an agent that has lost a context", () => {
  /** Answers the second message, which is in its first context, with `lost`. */
  const forgetful = async (lost: object) => {
    const sent: Array<string | undefined> = []
    const { url } = await listen((request, response) => {
      void json(request).then((body) => {
        const { contextId } = (body as { params: { message: { contextId?: string } } }).params.message
        const message = {
          messageId: "m",
          role: "ROLE_AGENT",
          parts: [{ text: "ok" }],
          contextId: contextId ?? `c${sent.length}`
        }
        sent.push(contextId)
        response.end(JSON.stringify(sent.length === 2 ? lost : { result: { message } }))
      })
    })
    const agent = await run(
      AgentClient.fromCard({ name: "Travel Desk", supportedInterfaces: [{ url }], skills: [{ id: "chat" }] })
    )
    return { agent, sent, lead: Agent.make("lead", { tools: [agent] }) }
  }
  const refusal = { error: { code: -32602, message: "Unknown id" } }
  const another = { messageId: "m", role: "ROLE_AGENT", parts: [{ text: "ok" }], contextId: "new" }

  it.each([
    ["refuses it, and gets the message again in a new one", refusal, [undefined, "c0", undefined, "c2"], 0],
    ["gives another, in which the next call goes on", { result: { message: another } }, [undefined, "c0", "new"], 0],
    [
      "fails over it, and the next call starts afresh",
      { error: { code: -32603, message: "No such context" } },
      [undefined, "c0", undefined],
      1
    ],
    [
      "is told apart from one that fails for another reason",
      { error: { code: -32603, message: "context deadline exceeded" } },
      [undefined, "c0", "c0"],
      1
    ]
  ])("%s", async (_, lost, expected, failures) => {
    const { lead, sent } = await forgetful(lost)
    const { messages } = await play(lead, [say("book"), say("change"), say("pay")])

    expect(sent).toEqual(expected)
    expect(messages.filter((message) => message.role === "tool" && message.isError)).toHaveLength(failures)
  })

  it("fails a call whose caller chose that context", async () => {
    const { agent, sent } = await forgetful(refusal)
    const chat = Agent.call(agent, "chat", { message: "book" }, { contextId: "mine" })
    const { reason } = await run(Effect.flip(Effect.andThen(chat, chat)))

    expect([reason._tag, sent]).toEqual(["Protocol", ["mine", "mine"]])
  })
})

describe("a conversation held by hand", () => {
  it("goes on in the context that Agent.call was given, and calls with none start afresh", async () => {
    const { agent } = await desk()
    let contextId: string | undefined
    await run(Agent.call(agent, "chat", { message: "book" }, { onContext: (id) => (contextId = id) }))

    expect(await run(Agent.call(agent, "chat", { message: "pay" }, { contextId }))).toBe("book;pay;")
    expect(await run(Agent.call(agent, "chat", { message: "ask" }))).toBe("ask;")
  })

  it("learns the context again in a replay, which does not repeat the call", async () => {
    const { agent, pattern } = await desk()
    const confirm = Tool.make("confirm", { description: "Confirms", needsApproval: true, execute: () => Effect.void })
    const trip = Tool.make("trip", {
      description: "Books and pays",
      execute: Effect.fnUntraced(function* () {
        let contextId: string | undefined
        yield* Agent.call(agent, "chat", { message: "book" }, { onContext: (id) => (contextId = id) })
        yield* Tool.call(confirm, {})
        return yield* Agent.call(agent, "chat", { message: "pay" }, { contextId })
      })
    })
    const lead = Agent.make("lead", { tools: [trip] })
    const model = TestModel.layer({ lead: [TestModel.call("trip"), "Done"] })
    const { reason } = await run(Effect.provide(Effect.flip(Agent.run(lead, "Go", { onInput: "suspend" })), model))
    if (reason._tag !== "Suspended") throw reason
    await run(Effect.provide(Agent.resume(lead, reason.state, { [reason.pending[0]!.id]: true }), model))

    expect(pattern()).toEqual([0, 0])
  })

  it("goes on for three turns through client.call, which refuses an id that is not text", async () => {
    const client = createAgentClient({ address: (await desk()).address })
    let contextId: string | undefined
    const turn = async (message: string) =>
      (await collect(await client.call("chat", { message }, { contextId, onContext: (id) => (contextId = id) }))).at(-1)
        ?.text

    expect([await turn("book"), await turn("change"), await turn("pay")]).toEqual([
      "book;",
      "book;change;",
      "book;change;pay;"
    ])
    await expect(client.call("chat", {}, { contextId: "" })).rejects.toThrow("contextId must be text")
    await client.close()
  })

  it("goes on through the tools of buildAgentTools only if they are given its map", async () => {
    const { agent } = await desk()
    const ask = (message: string, contexts?: Map<string, string>) =>
      buildAgentTools([agent.card], { contexts }).tools[0]!.execute({ message })
    const contexts = new Map<string, string>()
    const [shared] = buildAgentTools([agent.card]).tools

    expect([await ask("book", contexts), await ask("pay", contexts), await ask("ask", new Map())]).toEqual([
      "book;",
      "book;pay;",
      "ask;"
    ])
    expect([await shared!.execute({ message: "ann" }), await shared!.execute({ message: "bob" })]).toEqual([
      "ann;",
      "bob;"
    ])
  })
})

it("calls our own server afresh each time, unless the caller names a context", async () => {
  const sent: Array<unknown> = []
  const { address } = await serve("travel-desk", [
    defineSkill("chat", (_, { message }) => void sent.push(message.contextId))
  ])
  const agent = await run(AgentClient.connect(address))
  const { messages } = await play(Agent.make("lead", { tools: [agent] }), [say("book"), say("pay")])
  await run(Agent.call(agent, "chat", { message: "ask" }, { contextId: "mine" }))

  expect([new Set(sent.slice(0, 2).filter(Boolean)).size !== 1, sent[2]]).toEqual([true, "mine"])
  expect(messages.filter((message) => "contexts" in message)).toEqual([])
})
