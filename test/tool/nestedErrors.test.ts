import { assert, describe, it } from "@effect/vitest"
import { Deferred, Effect, Schedule } from "effect"
import { Agent, AgentClient, AgentServer, Call, Supervision, Tool, Toolbox } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { tool } from "../agent/kit.ts"
import { scripted } from "../agent/teams.ts"
import { storedRuns, textOf } from "../durable/storedRuns.ts"

const { call } = TestModel
const retry = Schedule.recurs(2)

/** The remote agent "mail", whose one slot is taken. Its tool is `mail_send`. */
const busyMail = Effect.gen(function* () {
  const taken = Deferred.makeUnsafe<void>()
  const send = tool("send", Effect.andThen(Deferred.succeed(taken, undefined), Effect.never))
  const server = yield* AgentServer.make(Agent.fromTools("mail", { tools: [send] }), { limits: { runningTasks: 1 } })
  const mail = yield* AgentClient.connect(server.address)
  yield* Effect.andThen(Effect.forkScoped(Agent.call(mail, "send")), Deferred.await(taken))
  return mail
})

describe("a tool that acts, and then fails with the Busy error of a call that has its own name,", () => {
  type Wrap = (act: () => void, send: Effect.Effect<string, unknown>) => Tool.Tool
  const inEffect =
    (options: Partial<Tool.Options<{}, unknown>>): Wrap =>
    (act, send) =>
      tool("mail_send", Effect.andThen(Effect.sync(act), send), options)
  const inPromise: Wrap = (act, send) =>
    Tool.fromPromise("mail_send", { description: "Sends", retry, execute: () => (act(), Effect.runPromise(send)) })

  it.live.each([
    ["an Effect tool", inEffect({ retry })],
    ["a Promise tool", inPromise]
  ] as const)("is not retried, as %s", ([, wrap]) =>
    Effect.gen(function* () {
      let acts = 0
      const toolbox = yield* Toolbox.make([wrap(() => acts++, Agent.call(yield* busyMail, "send"))])
      const { reason } = yield* Effect.flip(toolbox.call("mail_send", {}))

      assert.strictEqual(acts, 1)
      assert(reason._tag === "Failed")
      assert.deepStrictEqual([reason.code, reason.isRetryable], ["Busy", false])
    })
  )

  it.live("is not restarted by its agent", () =>
    Effect.gen(function* () {
      let acts = 0
      const send = inEffect({})(() => acts++, Agent.call(yield* busyMail, "send"))
      const onFailure = Supervision.restart({ schedule: Schedule.forever })
      const outcome = yield* Effect.result(
        Agent.run(scripted("lead", [send], [call("mail_send")], { onFailure }), "Go")
      )

      assert.deepStrictEqual([acts, outcome._tag], [1, "Success"])
    })
  )

  it.live.each(storedRuns)("is not retried when that error comes from the record of a %s run", ([, newRun]) =>
    Effect.gen(function* () {
      let acts = 0
      const act = Effect.andThen(
        Call.ask("Give up?"),
        Effect.sync(() => acts++)
      )
      const send = tool(
        "mail_send",
        Effect.tapError(Agent.call(yield* busyMail, "send"), () => act),
        { retry }
      )
      const [run, lead] = [newRun(), scripted("lead", [send], [call("mail_send")])]
      yield* run.start(lead)

      assert.match(textOf(yield* run.resume(lead, { "Give up?": "yes" })), /not taking work/)
      assert.strictEqual(acts, 1)
    })
  )
})

it.effect("a tool does not pass for refused because a call that has its own name was", () =>
  Effect.gen(function* () {
    const mail = Agent.fromTools("mail", { tools: [tool("send", Effect.void, { authorize: () => false })] })
    const toolbox = yield* Toolbox.make([tool("mail_send", Agent.call(mail, "send"))])
    const { reason } = yield* Effect.flip(toolbox.call("mail_send", {}))

    assert(reason._tag === "Failed", `the reason is ${reason._tag}`)
    assert.strictEqual(reason.code, "Unauthorized")
  })
)

it.live("a remote call that is itself Busy is still retried, and keeps that reason", () =>
  Effect.gen(function* () {
    const [mail, tags] = [yield* busyMail, new Array<string>()]
    const patient = { ...mail, tools: mail.tools.map((skill) => ({ ...skill, retry })) }
    const sent = Call.within({ onEvent: ({ _tag }) => tags.push(_tag) })(Agent.call(patient, "send"))

    assert.strictEqual((yield* Effect.flip(sent)).reason._tag, "Busy")
    assert.deepStrictEqual(tags, ["ToolStarted", "Retrying", "Retrying", "ToolFinished"])
  })
)
