import { assert, describe, expect, it } from "@effect/vitest"
import { Effect, Schedule, Schema } from "effect"
import { Agent, Call, Conversation, Supervision, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { durableRun, storedRuns, textOf } from "../durable/storedRuns.ts"
import { ask, inTime, results, tool } from "./kit.ts"
import { calling, scripted, ship } from "./teams.ts"
import { collect, lines, said, watched } from "./watch.ts"

const { call } = TestModel
const look = tool("look", Effect.succeed("found"))
const noCard = (text: string) => (text.includes("4242") ? "no card numbers" : undefined)
const Total = Schema.Struct({ total: Schema.Number })

describe("instructions as a function", () => {
  it.effect("are read once in each run, with its context", () =>
    Effect.gen(function* () {
      let reads = 0
      const { model, requests } = watched([call("look"), "Hello", "Hello again"])
      const agent = Agent.make("a", {
        model,
        tools: [look],
        instructions: async ({ context }) => `Help ${context} (${++reads})`
      })
      yield* Agent.run(agent, "Hi", { context: "Ann" })
      yield* Agent.run(agent, "Hi", { context: "Bo" })
      expect(requests.map(({ instructions }) => instructions)).toEqual(["Help Ann (1)", "Help Ann (1)", "Help Bo (2)"])
    })
  )
})

describe("beforeStep", () => {
  it.effect("sees the step, the history and the usage, and its note joins the history", () =>
    Effect.gen(function* () {
      const { model } = watched([call("look"), "Done"])
      const agent = Agent.make("a", {
        model,
        tools: [look],
        beforeStep: ({ messages, step, usage }) => ({ note: `${step} ${messages.length} ${usage.inputTokens}` })
      })
      const { messages } = yield* Agent.run(agent, "Hi")
      expect(lines(messages)).toEqual([
        "user: Hi",
        "user: 0 1 0",
        "assistant: look()",
        "tool: found",
        "user: 1 4 9",
        "assistant: Done"
      ])
    })
  )

  it.effect("narrows the calls of one step, while the list stays whole", () =>
    Effect.gen(function* () {
      const { model, requests } = watched([call("pay"), call("look"), call("pay"), "Done"])
      const allowed = [["look"], [], undefined]
      const tools = [look, tool("pay", Effect.succeed("paid"))]
      const { messages } = yield* Agent.run(
        Agent.make("a", { model, tools, beforeStep: ({ step }) => ({ tools: allowed[step] }) }),
        "Hi"
      )
      expect(results(messages)).toEqual([
        expect.stringContaining("only look may"),
        expect.stringContaining("no tool may"),
        "paid"
      ])
      expect(requests.map(({ allowedTools, toolChoice, tools }) => [tools.length, toolChoice, allowedTools])).toEqual([
        [2, "auto", ["look"]],
        [2, "none", undefined],
        [2, "auto", undefined],
        [2, "auto", undefined]
      ])
    })
  )

  it.effect("that allows no tool does not lift the budget", () =>
    Effect.gen(function* () {
      const { model, requests } = watched(() => call("look"))
      const agent = Agent.make("a", { model, tools: [look], tokenBudget: 15, beforeStep: () => ({ tools: [] }) })
      expect([(yield* Effect.flip(Agent.run(agent, "Hi"))).reason._tag, requests.length]).toEqual(["BudgetSpent", 2])
    })
  )

  it.effect("is asked once for a step that a spent budget turns into the last call", () =>
    Effect.gen(function* () {
      const { model } = watched([call("look"), "Done"])
      const agent = Agent.make("a", {
        model,
        tools: [look],
        tokenBudget: 5,
        onLimit: "answer",
        beforeStep: ({ step }) => ({ note: `Step ${step}` })
      })
      const { messages } = yield* Agent.run(agent, "Hi")
      expect(lines(messages).filter((line) => line.includes("Step"))).toEqual(["user: Step 0", "user: Step 1"])
    })
  )

  it.effect("that allows only inactive tools lets the model call none", () =>
    Effect.gen(function* () {
      const { model, requests } = watched(["Done"])
      const tools = [look, tool("off", Effect.void, { active: () => false })]
      yield* Agent.run(Agent.make("a", { model, tools, beforeStep: () => ({ tools: ["off"] }) }), "Hi")
      expect([requests[0]?.toolChoice, requests[0]?.allowedTools]).toEqual(["none", undefined])
    })
  )

  it.effect("gives one step to another model", () =>
    Effect.gen(function* () {
      const [big, small] = [watched(["Done"], { name: "big" }), watched([call("look")], { name: "small" })]
      const agent = Agent.make("a", {
        model: big.model,
        tools: [look],
        beforeStep: ({ step }) => (step === 0 ? { model: small.model } : undefined)
      })
      expect(Object.keys((yield* Agent.run(agent, "Hi")).usage.byModel)).toEqual(["small", "big"])
    })
  )

  it.effect("that names an unknown tool fails before the model is called", () =>
    Effect.gen(function* () {
      const { model, requests } = watched(["Done"])
      const error = yield* Effect.flip(
        Agent.run(Agent.make("a", { model, tools: [look], beforeStep: () => ({ tools: ["lok"] }) }), "Hi")
      )
      expect([error.message, requests]).toEqual([expect.stringMatching(/beforeStep.*"lok".*look/), []])
    })
  )
})

describe.each(["instructions", "beforeStep", "checkInput", "checkOutput"])("%s", (hook) => {
  it.effect.each([
    ["throws", (): never => assert.fail("boom"), "boom"],
    ["rejects", () => Promise.reject(new Error("boom")), "boom"],
    ["fails", () => Effect.fail("boom"), "boom"],
    ["dies", () => Effect.die("boom"), "internal error"],
    ["gives false", (): boolean => false, "it must give"]
  ] as const)("that %s fails the run by its name, and lets no answer out", ([, body, detail]) =>
    Effect.gen(function* () {
      const { events, onEvent } = collect()
      const agent = Agent.make("a", { model: watched(["Secret"]).model, [hook]: body })
      const error = yield* Effect.flip(Agent.run(agent, "Hi", { onEvent }))
      expect(error.reason).toMatchObject({ _tag: "HookFailed", hook, detail: expect.stringContaining(detail) })
      expect(events.at(-1)).toMatchObject({
        _tag: "AgentFailed",
        reason: "HookFailed",
        message: expect.stringContaining(hook)
      })
      assert.notInclude(JSON.stringify([error, events]), "Secret")
    })
  )
})

describe("checkInput", () => {
  it.effect("refuses before any model call, and the input is kept nowhere", () =>
    Effect.gen(function* () {
      const [{ model, requests }, { events, onEvent }, conversation] = [
        watched(["Hello"]),
        collect(),
        Conversation.make()
      ]
      const agent = Agent.make("a", { model, checkInput: (parts) => noCard(JSON.stringify(parts)) })
      const error = yield* Effect.flip(Agent.run(agent, "My card is 4242", { conversation, onEvent }))
      expect([error.reason, requests]).toMatchObject([{ _tag: "InputRefused", detail: "no card numbers" }, []])
      assert.notInclude(
        JSON.stringify([error, events.map((event) => ({ ...event, at: 0 })), conversation.messages]),
        "4242"
      )
      expect(lines((yield* Agent.run(agent, "Hi", { conversation })).messages)).toEqual([
        "user: Hi",
        "assistant: Hello"
      ])
    })
  )
})

describe("checkOutput", () => {
  it.effect("sends a refused answer to the model alone, for the rest of the run", () =>
    Effect.gen(function* () {
      const [{ model, requests }, { events, onEvent }] = [
        watched(["It is 4242", call("look"), "It is hidden"]),
        collect()
      ]
      const result = yield* Agent.run(Agent.make("a", { model, tools: [look], checkOutput: noCard }), "Card?", {
        onEvent
      })
      expect(lines(result.messages)).toEqual([
        "user: Card?",
        "assistant: look()",
        "tool: found",
        "assistant: It is hidden"
      ])
      assert.strictEqual(said(events), "It is hidden")
      assert.notInclude(JSON.stringify([result, events]), "is 4242")
      expect(lines(requests[1]?.messages)).toEqual([
        "user: Card?",
        "assistant: It is 4242",
        expect.stringContaining("no card numbers")
      ])
      expect(requests[2]?.messages.slice(0, 3)).toEqual(requests[1]?.messages)
    })
  )

  it.effect("gets the decoded output, and an answer that misses the schema stays hidden too", () =>
    Effect.gen(function* () {
      const { model } = watched(["Card 4242", '{"total":-1}', '{"total":1}'])
      const agent = Agent.make("a", {
        model,
        outputSchema: Total,
        checkOutput: ({ total }) => (total < 0 ? "negative" : undefined)
      })
      const { messages, output } = yield* Agent.run(agent, "Sum")
      expect([output, lines(messages)]).toEqual([{ total: 1 }, ["user: Sum", 'assistant: {"total":1}']])
    })
  )

  it.effect.each([
    ["prose", "It is 4242", { outputSchema: Total }],
    ["a wrong type", '{"total":"4242"}', { outputSchema: Total }],
    [
      "a wrong choice",
      '{"card":"4242"}',
      { outputSchema: { type: "object", properties: { card: { enum: ["none"] } } } }
    ],
    ["a number that is too long", '{"total":42424242424242424242}', { outputSchema: Total }],
    ["what a faulty guard gives back", "It is 4242", { checkOutput: (text: string) => text.match(/4242/) }]
  ] as const)("keeps %s out of the run's error", ([, answer, options]) =>
    Effect.gen(function* () {
      const [{ model }, { events, onEvent }] = [watched([answer]), collect()]
      const agent = Agent.make("a", { model, maxRepairs: 0, checkOutput: () => "no", ...(options as object) })
      const error = yield* Effect.flip(Agent.run(agent, "Card?", { onEvent }))
      assert.notInclude(JSON.stringify([error.message, events]), "4242")
    })
  )

  it.effect("lets out only the JSON that it has seen, and not the prose around it", () =>
    Effect.gen(function* () {
      const [{ model }, { events, onEvent }] = [watched(['For card 4242:\n{"total":1}']), collect()]
      const result = yield* Agent.run(Agent.make("a", { model, outputSchema: Total, checkOutput: () => {} }), "Sum", {
        onEvent
      })
      expect([result.text, said(events), lines(result.messages)[1]]).toEqual([
        '{"total":1}',
        '{"total":1}',
        'assistant: {"total":1}'
      ])
    })
  )

  it.effect("also checks the last call's answer", () =>
    Effect.gen(function* () {
      const { model } = watched([call("look"), "It is 4242"])
      const agent = Agent.make("a", { model, tools: [look], maxSteps: 1, onLimit: "answer", checkOutput: noCard })
      const error = yield* Effect.flip(Agent.run(agent, "Card?"))
      assert.include(error.message, "refused by checkOutput: no card numbers")
      assert.notInclude(JSON.stringify(error), "4242")
    })
  )
})

describe.each([
  ["checkOutput", { checkOutput: noCard }, "no card numbers"],
  ["outputSchema", { outputSchema: Total }, "not valid JSON"]
] as const)("an answer that %s never takes", (_, options, fault) => {
  it.effect.each([
    [{ maxRepairs: 2 }, "NoOutput", 3],
    [{ maxRepairs: 0 }, "NoOutput", 1],
    [{ maxSteps: 4 }, "MaxSteps", 4]
  ] as const)("under %j fails with what was wrong", ([limit, tag, asked]) =>
    Effect.gen(function* () {
      const { model, requests } = watched(() => "It is 4242")
      const error = yield* Effect.flip(Agent.run(Agent.make("a", { model, ...(options as {}), ...limit }), "Card?"))
      expect([error.reason._tag, requests.length, error.message]).toEqual([tag, asked, expect.stringContaining(fault)])
      assert.notInclude(error.message, "raise maxSteps")
    })
  )
})

it.effect("a Retrying event voids an answer that the schema refused", () =>
  Effect.gen(function* () {
    const { events, onEvent } = collect()
    yield* Agent.run(Agent.make("a", { model: watched(["One", '{"total":1}']).model, outputSchema: Total }), "Sum", {
      onEvent
    })
    expect(events.filter(({ _tag }) => _tag === "Retrying" || _tag === "TextDelta")).toMatchObject([
      { key: "0/0.0", text: "One" },
      { key: "0/0.0", _tag: "Retrying" },
      { key: "0/0.1" }
    ])
  })
)

describe("a final tool", () => {
  const submit = Tool.make("submit", {
    description: "Submits",
    final: true,
    inputSchema: Total,
    execute: Effect.succeed
  })

  it.effect("ends the run with its whole result, once its siblings have ended", () =>
    Effect.gen(function* () {
      const slow = tool("slow", Effect.as(Effect.sleep(1000), "slept"))
      const calls = [call("submit", { total: 123_456 }), call("slow")].flatMap(({ toolCalls = [] }) => toolCalls)
      const { model, requests } = watched([{ toolCalls: calls }])
      const agent = Agent.make("a", { model, tools: [submit, slow], outputSchema: Total, maxResultSize: 8 })
      const { messages, output, stopReason } = yield* inTime(Agent.run(agent, "Sum"))
      expect([output, stopReason, requests.length, results(messages).at(-1)]).toEqual([
        { total: 123_456 },
        "done",
        1,
        "slept"
      ])
    })
  )

  it.effect("goes back to the model if it fails, or if checkOutput refuses its result", () =>
    Effect.gen(function* () {
      const { model } = watched([call("submit"), call("submit", { total: 4242 }), call("submit", { total: 1 })])
      const { text } = yield* Agent.run(Agent.make("a", { model, tools: [submit], checkOutput: noCard }), "Sum")
      assert.strictEqual(text, '{"total":1}')
    })
  )

  it.effect("ends only the sub-agent that called it", () =>
    Effect.gen(function* () {
      const lead = Agent.make("lead", { tools: [Agent.make("clerk", { tools: [submit] })] })
      const { messages, text } = yield* Agent.run(lead, "Sum")
      expect([text, results(messages)]).toEqual(["Done", [{ type: "data", data: { total: 1 } }]])
    }).pipe(Effect.provide(TestModel.layer({ lead: [ask("clerk"), "Done"], clerk: [call("submit", { total: 1 })] })))
  )
})

describe.each(storedRuns)("when a %s run goes on", (_, newRun) => {
  const agentWith = (options: object, replies = [call("ship"), "Sent"]) => {
    const { model, requests } = watched(
      ({ messages }) => replies[messages.filter(({ role }) => role === "assistant").length] ?? ""
    )
    return { requests, agent: Agent.make("a", { model, tools: [ship], ...options }) }
  }

  it.live("no hook is asked again, and a refused answer stays hidden", () =>
    Effect.gen(function* () {
      const [run, asked] = [newRun(), new Array<string>()]
      const { agent, requests } = agentWith(
        {
          instructions: () => `Read ${asked.push("instructions")}`,
          beforeStep: () => ({ note: `Note ${asked.push("beforeStep")}` }),
          checkInput: () => void asked.push("checkInput"),
          checkOutput: (text: string) => (asked.push("checkOutput"), noCard(text))
        },
        ["It is 4242", call("ship"), "Sent"]
      )
      yield* run.start(agent)
      const { result } = yield* run.resume(agent, { ship: true })
      expect(asked).toEqual([
        "checkInput",
        "instructions",
        "beforeStep",
        "checkOutput",
        "beforeStep",
        "beforeStep",
        "checkOutput"
      ])
      expect(requests[2]?.messages.slice(0, 5)).toEqual(requests[1]?.messages)
      expect([said(run.events()), requests[2]?.instructions]).toEqual(["Sent", "Read 2"])
      assert.notInclude(JSON.stringify([result, run.events()]), "is 4242")
    })
  )

  it.live.each([
    ["adds", {}, { beforeStep: () => ({ note: "Note" }), checkInput: () => "no" }, 3],
    ["removes", { beforeStep: () => ({ note: "Note" }) }, {}, 1]
  ] as const)("a deploy that %s a hook changes only the steps to come", ([, before, after, position]) =>
    Effect.gen(function* () {
      const run = newRun()
      yield* run.start(agentWith(before).agent)
      const { result } = yield* run.resume(agentWith(after).agent, { ship: true })
      expect(lines(result?.messages).flatMap((line, at) => (line === "user: Note" ? [at] : []))).toEqual([position])
    })
  )

  it.live("a hook may ask a person and make calls, and each step has its own", () =>
    Effect.gen(function* () {
      let checks = 0
      const [run, status] = [
        newRun(),
        calling(
          tool(
            "status",
            Effect.sync(() => `check ${++checks}`)
          )
        )
      ]
      const beforeStep = () =>
        Effect.map(Effect.all([status, Call.ask("Go on?")]), (both) => ({ note: both.join(" ") }))
      const { agent } = agentWith({ beforeStep, tools: [look] }, [call("look"), "Done"])
      yield* run.start(agent)
      yield* run.resume(agent, { "Go on?": "one" })
      const stop = yield* run.resume(agent, { "Go on?": "two" })
      assert.strictEqual(textOf(stop), "Done")
      expect(lines(stop.result?.messages).filter((line) => line.includes("check"))).toEqual([
        "user: check 1 one",
        "user: check 2 two"
      ])
    })
  )

  it.live("an answer that was refused stays hidden after a deploy removes the guard", () =>
    Effect.gen(function* () {
      const [run, replies] = [newRun(), ["It is 4242", call("ship"), "Sent"]]
      yield* run.start(agentWith({ checkOutput: noCard }, replies).agent)
      const stop = yield* run.resume(agentWith({}, replies).agent, { ship: true })
      assert.notInclude(JSON.stringify([textOf(stop), stop.result, run.events()]), "is 4242")
    })
  )

  it.live("a sub-agent that had ended, and goes further after a deploy, still has its hooks", () =>
    Effect.gen(function* () {
      const run = newRun()
      const leadOf = (maxSteps: number) => {
        const hooks = { checkOutput: noCard, beforeStep: () => ({ note: "Note" }) }
        const { agent, requests } = agentWith({ ...hooks, tools: [look], maxSteps }, [
          call("look"),
          "It is 4242",
          "Sent"
        ])
        return { requests, lead: scripted("lead", [agent, ship], [[ask("a"), call("ship")]]) }
      }
      yield* run.start(leadOf(1).lead)
      const { lead, requests } = leadOf(5)
      expect(textOf(yield* run.resume(lead, { ship: true }))).toMatch(/^Sent/)
      expect(lines(requests[0]?.messages).at(-1)).toBe("user: Note")
    })
  )
})

it.effect.each([
  ["checkOutput", { checkOutput: (text: unknown) => (text === "Bad" ? "no" : undefined) }],
  ["outputSchema", { outputSchema: Schema.Struct({}) }]
] as const)("an agent that is restarted after its last repair reads what %s refused, and why", ([, check]) =>
  Effect.gen(function* () {
    const { model, requests } = watched(["Bad", "{}"])
    const clerk = Agent.make("clerk", { model, maxRepairs: 0, ...check })
    const lead = Agent.make("lead", {
      model: watched([call("clerk_ask", { message: "Hi" }), "Done"]).model,
      tools: [clerk],
      onFailure: Supervision.restart({ schedule: Schedule.forever })
    })
    yield* Agent.run(lead, "Go")
    expect(lines(requests[1]?.messages)).toEqual(["user: Hi", "assistant: Bad", expect.stringMatching(/^user: /)])
  })
)

it.live("a durable run that a bad deploy had blocked has not failed, and goes on with its guards", () =>
  Effect.gen(function* () {
    const [run, { model }] = [durableRun(), watched([call("ship"), "It is 4242", "Sent"])]
    const agentWith = (...more: Array<Tool.Tool>) =>
      Agent.make("a", { model, tools: [ship, ...more], checkOutput: noCard })
    yield* run.start(agentWith())
    assert.strictEqual((yield* run.resume(agentWith(tool("ship", Effect.void)), { ship: true })).status, "blocked")
    assert.strictEqual(textOf(yield* run.resume(agentWith(), {})), "Sent")
    expect(run.events().filter(({ _tag }) => _tag === "AgentFailed")).toEqual([])
  })
)
