import { existsSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Agent, AgentClient, AgentServer, Conversation, Model, ModelError, Tool } from "effect-troupe"
import { Durable } from "effect-troupe/durable"
import { OpenAiModel } from "effect-troupe/openai"
import { Faults, Recording, TestModel } from "effect-troupe/testing"
import { ask, inTime, report, tool } from "../../agent/kit.ts"
import { scratchFile } from "../../durable/kit.ts"
import { openaiClient } from "../../stand-ins/clients.ts"
import { errorInStream, httpError, type Script, startStandIn } from "../../stand-ins/index.ts"
import { calling, counting, lastText, newFile, textIn, under, watched } from "./kit.ts"

const onStandIn = Effect.fnUntraced(function* (script: Script) {
  const api = yield* Effect.acquireRelease(
    Effect.promise(() => startStandIn({ script })),
    (api) => Effect.promise(api.close)
  )
  return OpenAiModel.make({ model: "gpt-test", client: openaiClient(api) })
})

const failing = (name: string, error: ModelError) => Model.make({ name, generate: () => error })

it.effect("replays an error in mid-stream and its retry, without the backoff", () =>
  Effect.gen(function* () {
    const file = newFile()
    const agent = Agent.make("a", { model: yield* onStandIn([errorInStream({ text: "Hel" }), { text: "Hello" }]) })
    const recorded = yield* Effect.promise(() => Effect.runPromise(under(file, "record")(watched(agent))))

    expect(JSON.stringify(recorded.events)).toContain('"Retrying"')
    // The test clock stands still, so a backoff would never end.
    expect(yield* under(file, "replay")(watched(agent))).toEqual(recorded)
  })
)

it.effect("replays a stall and a fallback", () =>
  Effect.gen(function* () {
    const file = newFile()
    const silent = Model.make({ name: "silent", maxRetries: 1, generate: () => Effect.never })
    const { model, requests } = counting()
    const agent = Agent.make("a", { model: Model.fallback([silent, model]) })
    const recorded = yield* under(file, "auto")(inTime(watched(agent)))

    expect(yield* under(file, "auto")(watched(agent))).toEqual(recorded)
    expect([recorded.text, requests.length]).toEqual(["Go 1", 1])
  })
)

it.effect("replays a call that its deadline cut off", () =>
  Effect.gen(function* () {
    const file = newFile()
    const agent = Agent.make("a", { model: Model.make({ name: "silent", generate: () => Effect.never }) })
    const run = inTime(Effect.flip(Agent.run(agent, "Go", { timeout: "1 second" })))
    yield* under(file, "record")(run)

    expect((yield* under(file, "replay")(run)).reason._tag).toBe("TimedOut")
  })
)

it.effect("replays a model that was out of reach, but asks it again under auto", () =>
  Effect.gen(function* () {
    const file = newFile()
    const keyless = Agent.make("a", { model: failing("counting", ModelError.of("Unauthenticated")) })
    const working = Agent.make("a", { model: counting().model })
    yield* Effect.flip(under(file, "auto")(Agent.run(keyless, "Go")))

    expect((yield* Effect.flip(under(file, "replay")(Agent.run(working, "Go")))).message).toContain("API key")
    expect((yield* under(file, "auto")(Agent.run(working, "Go"))).text).toBe("Go 1")
    expect((yield* under(file, "replay")(Agent.run(keyless, "Go"))).text).toBe("Go 1")
  })
)

it.effect("gives parallel twins, and runs in a row, each its own reply under any timing", () =>
  Effect.gen(function* () {
    const file = newFile()
    const twin = ["poet_ask", { message: "verse" }] as const
    const poet = Agent.make("poet", { model: counting().model })
    const lead = Agent.make("lead", { model: calling(twin, twin, twin), tools: [poet] })
    const twice = (seed: number) =>
      Effect.all([watched(lead), watched(lead)]).pipe(Effect.provide(Faults.layer({ seed, delay: 1000 })), inTime)
    const recorded = yield* under(file, "auto")(twice(0))

    expect(new Set(recorded.flatMap(({ text }) => text.split(" | "))).size).toBe(6)
    for (let seed = 1; seed <= 10; seed++) expect(yield* under(file, "replay")(twice(seed))).toEqual(recorded)
  })
)

it.effect("finds an entry by its request when the calls come in another order", () =>
  Effect.gen(function* () {
    const [file, agent] = [newFile(), Agent.make("a", { model: counting().model })]
    const askAll = (...inputs: Array<string>) =>
      Effect.forEach(inputs, (input) => Effect.map(Agent.run(agent, input), ({ text }) => text))
    yield* under(file, "record")(askAll("x", "y"))

    expect(yield* under(file, "replay")(askAll("y", "x", "y"))).toEqual(["y 2", "x 1", "y 2"])
  })
)

it.effect("still runs wrappers, guards and budgets in a replay", () =>
  Effect.gen(function* () {
    const file = newFile()
    const scripts = { a: [{ ...TestModel.call("t"), usage: { inputTokens: 50 } }, "done"] }
    const model = counting().model
    const tools = [tool("t", Effect.succeed("ok"))]
    const replay = under(file, "replay")
    yield* Agent.run(Agent.make("a", { model, tools }), "Go").pipe(
      under(file, "record"),
      Effect.provide(TestModel.layer(scripts))
    )
    const loud = Model.wrap(model, (request, next) =>
      Effect.map(next(request), (reply) => ({ ...reply, text: reply.text?.toUpperCase() }))
    )
    const guarded = Agent.make("a", { model, tools, maxRepairs: 0, checkOutput: () => "too short" })
    const budgeted = Agent.make("a", { model, tools, tokenBudget: 10 })

    expect((yield* replay(Agent.run(Agent.make("a", { model: loud, tools }), "Go"))).text).toBe("DONE")
    expect((yield* Effect.flip(replay(Agent.run(guarded, "Go")))).message).toContain("too short")
    expect((yield* Effect.flip(replay(Agent.run(budgeted, "Go")))).reason._tag).toBe("BudgetSpent")
  })
)

it.effect("records only the agents that scripts pass through, in either order of the layers", () =>
  Effect.gen(function* () {
    const [file, { model, requests }] = [newFile(), counting()]
    const run = Agent.run(Agent.make("lead", { tools: [Agent.make("judge", { model })] }), "Go")
    const scripts = () => TestModel.layer({ lead: [ask("judge"), report] }, { strict: true, passthrough: ["judge"] })
    yield* Effect.provide(run, [Recording.layer({ file }), scripts()])

    expect((yield* Effect.provide(run, [scripts(), Recording.layer({ file, mode: "replay" })])).text).toBe("Go 1")
    expect(requests).toHaveLength(1)
    expect(textIn(file)).not.toContain("lead")
  })
)

it.live("fails the whole run at a miss at any depth, and shows the difference", () =>
  Effect.gen(function* () {
    const file = newFile()
    const [first, spare] = [counting(), counting("spare")]
    const team = Effect.fnUntraced(function* (instructions: string, isServed: boolean) {
      const deep = Agent.make("deep", { instructions, model: Model.fallback([first.model, spare.model]) })
      const reached = isServed ? yield* AgentClient.fromCard((yield* AgentServer.make(deep)).card) : deep
      const forgiving = tool("forgiving", Effect.ignore(Agent.call(reached, "ask", { message: "Hi" })))
      return Agent.make("lead", { model: calling(["forgiving"]), tools: [forgiving] })
    })
    const run = (instructions: string, isServed = false) =>
      Effect.scoped(Effect.flatMap(team(instructions, isServed), (lead) => Agent.run(lead, "Go")))
    const durably = Effect.flatMap(team("Be kind.", false), (lead) =>
      Effect.provide(Durable.run(lead, "Go"), Durable.layerSqlite({ filename: scratchFile(), agents: [lead] }))
    )
    yield* under(file, "record")(run("Be brief."))

    for (const changed of [run("Be kind."), run("Be kind.", true), Effect.scoped(durably)]) {
      const { message } = yield* Effect.flip(under(file, "replay")<unknown, Error, never>(changed))
      expect(message).toContain(`the recording ${file} does not hold this model call of "deep"`)
      expect(message).toMatch(/ in:\n {2}instructions\n {4}- "Be brief."\n {4}\+ "Be kind."$/)
    }
    expect([first.requests.length, spare.requests.length]).toEqual([1, 0])
  })
)

it.effect("counts a change of the model, the tools, the schema or a message as a miss", () =>
  Effect.gen(function* () {
    const file = newFile()
    const { model } = counting()
    yield* under(file, "record")(Agent.run(Agent.make("a", { model }), "Go"))
    const miss = (
      options: Partial<Agent.Options<Tool.Tool, Model.Model, undefined, Tool.SchemaSource>>,
      input = "Go"
    ) =>
      Agent.run(Agent.make("a", { model, ...options }), input).pipe(
        under(file, "replay"),
        Effect.flip,
        Effect.map(({ message }) => message.split("in:\n")[1])
      )

    expect(yield* miss({ model: counting("other").model })).toBe('  model\n    - "counting"\n    + "other"')
    expect(yield* miss({ tools: [tool("t", Effect.void)] })).toContain("the tool t\n    - (none)")
    expect(yield* miss({ outputSchema: Schema.Struct({}) })).toContain("outputSchema")
    expect(yield* miss({}, "Stop")).toBe('  message 1\n    - {"user":"Go"}\n    + {"user":"Stop"}')
  })
)

it.effect("masks a date before matching and in the file, and replays a reply with today's", () =>
  Effect.gen(function* () {
    const [file, again] = [newFile(), newFile()]
    const mask = { date: /\d{4}-\d\d-\d\d/ }
    const model = Model.make({
      name: "calendar",
      generate: ({ emit, instructions }) => {
        const text = `It is ${instructions.slice(-10)}, not 1999-01-01`
        return Effect.as(Effect.forEach([text.slice(0, 10), text.slice(10)], emit), { text })
      }
    })
    const on = (date: string) => watched(Agent.make("a", { model, instructions: `Today is ${date}` }))
    yield* under(file, "record", { mask })(on("2030-05-01"))
    const later = yield* under(again, "record", { mask })(on("2031-12-24"))

    expect(textIn(file)).not.toContain("2030")
    expect(textIn(file)).toBe(textIn(again))
    expect(yield* under(file, "replay", { mask })(on("2031-12-24"))).toEqual(later)
  })
)

it.live("keeps credentials out of the file, also from errors, and still replays", () =>
  Effect.gen(function* () {
    const file = newFile()
    const leaks = [
      "Authorization: Bearer hush.hush.hush",
      "authorization: Basic aHVzaA==hush",
      'x-api-key: hush-1 {"apiKey":"hush_2"}',
      "https://ann:hush@example.com/v1?api_key=hush&page=2&X-Amz-Signature=hush",
      "sk-proj-hushhushhushhushhush",
      "bad key hush0123456789abcdef"
    ].join(" ")
    const refuse = (status: number, message: string) => onStandIn([httpError(status, { error: { message } })])
    const lead = Agent.make("lead", {
      model: calling(["a_ask", { message: "" }], ["b_ask", { message: "" }], ["login"], ["fetch"]),
      tools: [
        Agent.make("a", { model: yield* refuse(401, "No such key, hush") }),
        Agent.make("b", { model: yield* refuse(400, leaks) }),
        tool("login", Effect.succeed({ headers: { cookie: "hush" }, access_token: "hush" })),
        tool("fetch", Effect.fail(new Error(leaks)))
      ]
    })
    const options = { tools: ["login", "fetch"] }
    yield* under(file, "record", options)(Agent.run(lead, `Use ${leaks}`))

    expect(textIn(file).match(/.*hush.*/g)).toBeNull()
    expect(textIn(file)).toContain("page=2")
    expect((yield* under(file, "replay", options)(Agent.run(lead, `Use ${leaks}`))).text).toContain("page=2")
  })
)

it.effect("leaves ordinary prose and data alone", () =>
  Effect.gen(function* () {
    const file = newFile()
    const text =
      'The bearer receives a token of thanks. Authorization: pending. {"key":"0123456789abcdef0"} http://a.b?to=c@d.e'
    const agent = Agent.make("a", { model: Model.make({ name: "m", generate: () => Effect.succeed({ text }) }) })
    yield* under(file, "record")(Agent.run(agent, "Go"))

    expect((yield* under(file, "replay")(Agent.run(agent, "Go"))).text).toBe(text)
  })
)

it.effect("grows in line with a conversation, also when a wrapper adds to each request", () =>
  Effect.gen(function* () {
    const reminder = { role: "user", parts: [{ type: "text", text: "Be brief" }] } as const
    const sizeAfter = Effect.fnUntraced(function* (turns: number) {
      const [file, conversation] = [newFile(), Conversation.make()]
      const model = Model.wrap(counting().model, (request, next) =>
        next({ ...request, messages: [...request.messages, reminder] })
      )
      const agent = Agent.make("a", { model, instructions: "x".repeat(500) })
      const turn = Agent.run(agent, "y".repeat(200), { conversation })
      yield* under(file, "record")(Effect.repeat(turn, { times: turns - 1 }))
      return textIn(file).length
    })

    expect((yield* sizeAfter(80)) / (yield* sizeAfter(20))).toBeLessThan(4.1)
  })
)

it.effect("replays a compaction", () =>
  Effect.gen(function* () {
    const file = newFile()
    const purposes: Array<unknown> = []
    const model = Model.make({
      name: "m",
      generate: (request) =>
        Effect.sync(() => (purposes.push(request.purpose), { text: lastText(request).slice(0, 9) }))
    })
    const agent = Agent.make("a", { model, compaction: { at: 600, keep: 1 } })
    const chat = Effect.suspend(() => {
      const conversation = Conversation.make()
      return Effect.forEach(["a", "b", "c"], (letter) => watched(agent, { conversation }, letter.repeat(1500)))
    })
    const recorded = yield* under(file, "record")(chat)

    expect(purposes.splice(0)).toContain("compaction")
    expect(yield* under(file, "replay")(chat)).toEqual(recorded)
    expect(purposes).toEqual([])
  })
)

it("refuses bad options by name", () => {
  const file = newFile()
  const given = (options: object) => () => Recording.layer({ file, ...options })

  expect(given({ file: "" })).toThrow("needs a file")
  expect(given({ mode: "play" })).toThrow('mode must be "auto", "replay" or "record", not "play"')
  expect(given({ tools: "search" })).toThrow("tools must be a list")
  for (const mask of [/x/, { date: "x" }, () => ""]) expect(given({ mask })).toThrow("mask must give")
  expect(existsSync(file)).toBe(false)
})

it.effect("ends a strict test alike whether its scripts are recorded or replayed, in either order of the layers", () =>
  Effect.gen(function* () {
    const agent = Agent.make("a", { tools: [tool("stock", Effect.succeed(3))] })
    const chat = Effect.suspend(() => {
      const conversation = Conversation.make()
      return Effect.forEach(["Hi", "Bye"], (text) =>
        Effect.map(Agent.run(agent, text, { conversation }), ({ text }) => text)
      )
    })
    const ending = (script: Array<TestModel.Entry>, file: string, isInner: boolean) => {
      const scripted = Effect.provide(TestModel.layer({ a: script }, { strict: true, cursor: "conversation" }))
      const test = isInner ? scripted(under(file, "auto")(chat)) : under(file, "auto")(scripted(chat))
      return inTime(Effect.catchDefect(test, (defect) => Effect.succeed([String(defect)])))
    }
    const { call } = TestModel
    const endings: Array<[Array<TestModel.Entry>, RegExp]> = [
      [[ModelError.of("Overloaded"), call("stock"), call("stok", {}, { invalid: true }), "One", "Two"], /^One,Two$/],
      [[call("stok"), "One", "Two"], /calls "stok", but there is no such tool/],
      [["One", "Two", "Three"], /1 of its 3 entries unused/]
    ]
    for (const [script, expected] of endings) {
      const file = newFile()
      for (const isInner of [true, true, false]) expect(String(yield* ending(script, file, isInner))).toMatch(expected)
    }
  })
)

it.effect("asks again under auto once a model's bad params have been mended", () =>
  Effect.gen(function* () {
    for (const failure of [ModelError.of("InvalidRequest"), new Error("a bug")]) {
      const file = newFile()
      const run = (generate: Model.Model["generate"]) =>
        under(file, "auto")(Agent.run(Agent.make("a", { model: Model.make({ name: "m", generate }) }), "Go"))
      yield* Effect.flip(run(() => Effect.fail(failure)))

      expect((yield* run(() => Effect.succeed({ text: "Fine" }))).text).toBe("Fine")
    }
  })
)

it.effect("keeps a password and a private key out of the file", () =>
  Effect.gen(function* () {
    const file = newFile()
    const account = tool(
      "account",
      Effect.succeed({ password: "hunter2", private_key: "MIIEvQ", secretAccessKey: "wJalr" })
    )
    const agent = Agent.make("a", { model: calling(["account"]), tools: [account] })
    yield* under(file, "record", { tools: ["account"] })(Agent.run(agent, "Go"))

    expect(textIn(file)).toContain('"password": "<secret>"')
    expect(textIn(file)).not.toMatch(/hunter2|MIIEvQ|wJalr/)
  })
)
