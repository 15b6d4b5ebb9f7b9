import { assert, describe, it } from "@effect/vitest"
import { Effect, Fiber, Schedule, Stream } from "effect"
import { Agent, type AgentEvent, Call, type Model, Supervision } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { ask, inTime, report, spending, tool } from "./kit.ts"

const { call } = TestModel
const refund = tool("refund", Effect.succeed("refunded"), { needsApproval: true })
const restart = Supervision.restart({ maxRestarts: 5, schedule: Schedule.forever })

/** Runs once with a person at hand and once suspending for each request, and expects nobody to see a difference. */
const likeUnbroken = Effect.fnUntraced(function* (lead: Agent.ModelAgent<string, string, Model.Model>) {
  const [whole, parts] = [new Array<AgentEvent>(), new Array<AgentEvent>()]
  const person = () => {
    let count = 0
    return ({ kind }: Call.InputRequest) => kind === "approval" || `answer ${++count}`
  }
  const unbroken = yield* inTime(Agent.run(lead, "Hi", { onInput: person(), onEvent: (event) => whole.push(event) }))

  const [answer, onEvent] = [person(), (event: AgentEvent) => parts.push(event)]
  let outcome = yield* inTime(Effect.result(Agent.run(lead, "Hi", { onInput: "suspend", onEvent })))
  assert.strictEqual(outcome._tag, "Failure")
  while (outcome._tag === "Failure") {
    const { message, reason } = outcome.failure
    assert(reason._tag === "Suspended", message)
    const answers = Object.fromEntries(reason.pending.map((request) => [request.id, answer(request)]))
    outcome = yield* inTime(Effect.result(Agent.resume(lead, JSON.stringify(reason.state), answers, { onEvent })))
  }
  const names = (events: Array<AgentEvent>) => events.map(({ _tag, key }) => `${key} ${_tag}`).sort()
  assert.deepStrictEqual(outcome.success, unbroken)
  assert.deepStrictEqual(names(parts), names(whole))
  return unbroken
})

describe("a resumed run is like an unbroken one", () => {
  it.effect("when a call that is restarted asks and reports progress each time", () =>
    Effect.gen(function* () {
      const work = Effect.gen(function* () {
        yield* Call.progress("asking")
        const answer = yield* Call.ask("Which?")
        return answer === "answer 3" ? answer : yield* Effect.fail("not that one")
      })
      const tools = [tool("pick", work, { idempotent: true })]
      const { text } = yield* likeUnbroken(Agent.make("lead", { tools, onFailure: restart }))
      assert.strictEqual(text, "answer 3")
    }).pipe(Effect.provide(TestModel.layer({ lead: [call("pick"), report] })))
  )

  it.effect("when a failure escalated after a sibling had finished and spent tokens", () =>
    Effect.gen(function* () {
      const fails = tool("fails", Effect.delay(Effect.fail("broken"), "1 second"))
      const payer = Agent.make("payer", { tools: [tool("pay", Effect.succeed("paid"))] })
      const clerk = Agent.make("clerk", { tools: [fails, payer], onFailure: "escalate" })
      const { usage } = yield* likeUnbroken(Agent.make("lead", { tools: [clerk, refund] }))
      assert.strictEqual(usage.outputTokens, 2)
    }).pipe(
      Effect.provide(
        TestModel.layer({
          lead: [ask("clerk"), call("refund"), report],
          clerk: [[call("fails"), ask("payer")]],
          payer: [spending(10, call("pay")), spending(10)]
        })
      )
    )
  )

  it.effect("when a restarted sub-agent must remember what it has paid", () =>
    Effect.gen(function* () {
      const fails = tool("fails", Effect.delay(Effect.fail("broken"), "1 second"))
      const tools = [fails, tool("pay", Effect.succeed("paid")), refund]
      const clerk = Agent.make("clerk", { tools, onFailure: "escalate" })
      const { text } = yield* likeUnbroken(Agent.make("lead", { tools: [clerk], onFailure: restart }))
      assert.match(text, /broken.* \| paid \| refunded/)
    }).pipe(
      Effect.provide(
        TestModel.layer({
          lead: [ask("clerk"), report],
          clerk: (request) => {
            const turn = request.messages.filter(({ role }) => role === "assistant").length
            const results = JSON.stringify(request.messages.flatMap(({ parts }) => parts))
            return turn === 0
              ? [call("fails"), call("pay")]
              : turn === 1
                ? call("refund")
                : [...results.matchAll(/broken|paid|refunded/g)].join(" | ")
          }
        })
      )
    )
  )

  it.effect("when a tool answers the requests of its own run", () =>
    Effect.gen(function* () {
      const clerk = Agent.make("clerk", { tools: [refund] })
      const model = TestModel.layer({ clerk: [call("refund"), report] })
      const inner = Effect.provide(Agent.run(clerk, "Go", { onInput: () => "not by this tool" }), model)
      const both = Effect.all([Effect.map(inner, ({ text }) => text), Call.ask("Anything else?")])
      const { text } = yield* likeUnbroken(Agent.make("lead", { tools: [tool("delegate", both)] }))
      assert.match(text, /not by this tool.*answer 1/)
    }).pipe(Effect.provide(TestModel.layer({ lead: [call("delegate"), report], clerk: [call("refund"), report] })))
  )
})

describe("a run that is about to suspend", () => {
  const scripted = Effect.provide(TestModel.layer({ lead: [[call("refund"), call("slow")], report] }))
  const slowly = (log: Array<string>) => {
    const slow = Effect.onInterrupt(Effect.sleep("1 minute"), () => Effect.sync(() => log.push("interrupted")))
    return Agent.make("lead", { tools: [refund, tool("slow", slow)] })
  }

  it.effect("gives a slow reader every event, and then its state", () =>
    Effect.gen(function* () {
      const [lead, tags] = [slowly([]), new Array<string>()]
      const read = Stream.runForEach(Agent.stream(lead, "Hi", { onInput: "suspend" }), ({ _tag }) =>
        Effect.delay(
          Effect.sync(() => tags.push(_tag)),
          "2 minutes"
        )
      )
      const { reason } = yield* inTime(Effect.flip(read))
      assert(reason._tag === "Suspended")
      assert.sameMembers(tags, ["AgentStarted", "ToolStarted", "ToolStarted", "InputRequested", "ToolFinished"])
      assert.match((yield* Agent.resume(lead, reason.state, { [reason.pending[0]!.id]: true })).text, /^refunded/)
    }).pipe(scripted)
  )

  it.effect("still times out, or is interrupted, with the branch that it waits for", () =>
    Effect.gen(function* () {
      const log: Array<string> = []
      const late = yield* inTime(Effect.flip(Agent.run(slowly(log), "Hi", { onInput: "suspend", timeout: 1000 })))
      assert.strictEqual(late.reason._tag, "TimedOut")

      const run = Agent.run(slowly(log), "Hi", { onInput: "suspend" })
      yield* inTime(Effect.flatMap(Effect.forkChild(run), (fiber) => Effect.delay(Fiber.interrupt(fiber), 1000)))
      assert.deepStrictEqual(log, ["interrupted", "interrupted"])
    }).pipe(scripted)
  )
})
