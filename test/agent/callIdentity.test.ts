import { assert, describe, it } from "@effect/vitest"
import { Effect } from "effect"
import { Agent, Call, Conversation, Message, Model, Tool } from "effect-troupe"
import { TestModel } from "effect-troupe/testing"
import { storedRuns, subjectsOf, textOf } from "../durable/storedRuns.ts"
import { tool } from "./kit.ts"
import { calling, charging, delegating, handling, type Lead, scripted, ship } from "./teams.ts"

const { call } = TestModel
type Work = Effect.Effect<string, unknown>

/** Gives `a`'s result and then `b`'s, whichever starts first. */
const sideBySide = (a: Work, b: Work, reversed: boolean) =>
  Effect.map(Effect.all(reversed ? { b, a } : { a, b }, { concurrency: 2 }), ({ a, b }) => `a: ${a}, b: ${b}`)

const inOrder = (...steps: Array<Work>) => Effect.map(Effect.all(steps), (texts) => texts.join(", "))
const replyOf = (agent: Lead, options?: Agent.RunOptions) =>
  Effect.map(Agent.run(agent, "Pay", options), ({ text }) => text)
const sure = Call.ask("Sure?")

const handlers: Array<readonly [string, (work: Work) => Lead]> = [
  ["a tool", handling],
  ["a sub-agent's tool", (work) => delegating(handling(work, "clerk"))],
  [
    "a tool that another tool calls",
    (work) => handling(Agent.call(Agent.fromTools("desk", { tools: [tool("inner", work)] }), "inner"))
  ]
]

describe.each(storedRuns)("when a %s run goes on, a hand-written tool", (_, newRun) => {
  describe("that starts its calls in another order", () => {
    it.live.each(handlers)("repeats none, as %s", ([, leadOver]) =>
      Effect.gen(function* () {
        const [run, charged] = [newRun(), new Array<string>()]
        const pay = (item: string) => calling(charging(charged), { item })
        const release = (reversed: boolean) => leadOver(inOrder(sideBySide(pay("a"), pay("b"), reversed), sure))
        yield* run.start(release(false))
        const stop = yield* run.resume(release(true), { "Sure?": "sure" })

        assert.sameMembers(charged, ["a", "b"])
        assert.strictEqual(textOf(stop), "a: charged a, b: charged b, sure")
        const started = run.events().filter((event) => event._tag === "ToolStarted" && event.name === "till_charge")
        assert.lengthOf(started, 2)
      })
    )

    it.live("keeps each call's key, and so its approval", () =>
      Effect.gen(function* () {
        const run = newRun()
        const keyOf = (id: string) => {
          const execute = () => Effect.map(Call.current, ({ key }) => key)
          return calling(Tool.make(id, { description: id, needsApproval: true, execute }))
        }
        const release = (reversed: boolean) => handling(sideBySide(keyOf("left"), keyOf("right"), reversed))
        yield* run.start(release(false))
        const [left, right] = ["till_left", "till_right"].map(
          (name) => run.events().find((event) => event._tag === "ToolStarted" && event.name === name)?.key
        )
        const stop = yield* run.resume(release(true), { till_left: true, till_right: true })

        assert.strictEqual(textOf(stop), `a: ${left}, b: ${right}`)
      })
    )

    it.live("repeats no step of the agents that it ran", () =>
      Effect.gen(function* () {
        const [run, charged] = [newRun(), new Array<string>()]
        const payer = (item: string) => replyOf(scripted(item, [charging(charged)], [call("charge", { item })]))
        const release = (reversed: boolean) => handling(inOrder(sideBySide(payer("a"), payer("b"), reversed), sure))
        yield* run.start(release(false))
        const stop = yield* run.resume(release(true), { "Sure?": "sure" })

        assert.sameMembers(charged, ["a", "b"])
        assert.strictEqual(textOf(stop), "a: charged a, b: charged b, sure")
      })
    )

    it.live("tells two runs of one agent apart by the conversation that each began with", () =>
      Effect.gen(function* () {
        const [run, asked] = [newRun(), new Array<string>()]
        const generate = ({ messages }: Model.Request) =>
          Effect.sync(() => {
            const text = Message.toText(messages[0]!.parts)
            asked.push(text)
            return { text }
          })
        const echo = Agent.make("echo", { model: Model.make({ name: "echo", generate }) })
        const after = (text: string) =>
          Effect.suspend(() =>
            replyOf(echo, { conversation: Conversation.make([{ role: "user", parts: [{ type: "text", text }] }]) })
          )
        const release = (reversed: boolean) => handling(inOrder(sideBySide(after("Ann"), after("Bo"), reversed), sure))
        yield* run.start(release(false))
        const stop = yield* run.resume(release(true), { "Sure?": "sure" })

        assert.sameMembers(asked, ["Ann", "Bo"])
        assert.strictEqual(textOf(stop), "a: Ann, b: Bo, sure")
      })
    )
  })

  describe("makes a call anew only if it", () => {
    it.live.each([
      ["has other input, such as the time", ["09:00"], ["09:05"], ["09:00", "09:05"]],
      ["is new, though it comes before the old ones", ["a"], ["new", "a"], ["a", "new"]],
      ["is one more of several equal calls", ["a", "a"], ["a", "a", "a"], ["a", "a", "a"]]
    ] as const)("%s", ([, before, after, expected]) =>
      Effect.gen(function* () {
        const [run, charged] = [newRun(), new Array<string>()]
        const release = (items: ReadonlyArray<string>) =>
          handling(inOrder(...items.map((item) => calling(charging(charged), { item })), sure))
        yield* run.start(release(before))
        const stop = yield* run.resume(release(after), { "Sure?": "sure" })

        assert.deepStrictEqual(charged, [...expected])
        assert.strictEqual(textOf(stop), [...after.map((item) => `charged ${item}`), "sure"].join(", "))
      })
    )
  })

  describe("keeps the finished steps of an agent whose instructions have changed,", () => {
    const ways: Array<readonly [string, (payer: Lead) => Work]> = [
      ["which it ran", (payer) => replyOf(payer)],
      ["which it called", (payer) => Agent.call(payer, "ask", { message: "Pay" })],
      ["below one that it ran", (payer) => replyOf(scripted("chief", [payer], [call("payer_ask", { message: "Pay" })]))]
    ]

    it.live.each(ways)("%s", ([, use]) =>
      Effect.gen(function* () {
        const [run, charged, asked] = [newRun(), new Array<string>(), new Array<string>()]
        const payer = (item: string) =>
          scripted("payer", [charging(charged)], [call("charge", { item })], {
            instructions: `Pay for ${item}.`,
            asked
          })
        yield* run.start(handling(inOrder(use(payer("a")), sure)))
        const stop = yield* run.resume(handling(inOrder(use(payer("b")), sure)), { "Sure?": "sure" })

        assert.deepStrictEqual(charged, ["a"])
        assert.lengthOf(asked, 2)
        assert.strictEqual(textOf(stop), "charged a, sure")
      })
    )

    it.live("which itself waits for an approval", () =>
      Effect.gen(function* () {
        const [run, charged, asked] = [newRun(), new Array<string>(), new Array<string>()]
        const turns = [call("charge", { item: "a" }), call("ship")]
        const release = (instructions: string) =>
          handling(replyOf(scripted("payer", [charging(charged), ship], turns, { instructions, asked })))
        yield* run.start(release("Pay."))
        const stop = yield* run.resume(release("Pay, politely."), { ship: true })

        assert.deepStrictEqual({ charged, asked: asked.length }, { charged: ["a"], asked: 3 })
        assert.strictEqual(textOf(stop), "charged a | shipped")
      })
    )
  })

  describe("gets each question's own answer", () => {
    const answers = { "Colour?": "red", "Size?": "large" }

    it.live.each(handlers)("though it asks in another order, as %s", ([, leadOver]) =>
      Effect.gen(function* () {
        const run = newRun()
        const release = (reversed: boolean) => leadOver(sideBySide(Call.ask("Colour?"), Call.ask("Size?"), reversed))
        yield* run.start(release(false))

        assert.strictEqual(textOf(yield* run.resume(release(true), answers)), "a: red, b: large")
      })
    )

    it.live("though it asks in another order, as a Promise tool", () =>
      Effect.gen(function* () {
        const run = newRun()
        const release = (questions: Array<string>) => {
          const execute = async (_: unknown, { ask }: Tool.PromiseContext) => {
            const pairs = await Promise.all(questions.map(async (question) => `${question} ${await ask(question)}`))
            return pairs.sort().join(", ")
          }
          return scripted("lead", [Tool.fromPromise("survey", { description: "Asks", execute })], [call("survey")])
        }
        yield* run.start(release(["Colour?", "Size?"]))

        assert.strictEqual(
          textOf(yield* run.resume(release(["Size?", "Colour?"]), answers)),
          "Colour? red, Size? large"
        )
      })
    )

    it.live("though its questions have been reworded", () =>
      Effect.gen(function* () {
        const run = newRun()
        const before = handling(inOrder(Call.ask("Colour?"), Call.ask("Size?")))
        yield* run.start(before)
        yield* run.resume(before, { "Colour?": "red" })
        const after = handling(inOrder(Call.ask("Which colour?"), Call.ask("Which size?")))

        assert.strictEqual(textOf(yield* run.resume(after, { "Size?": "large" })), "red, large")
      })
    )

    it.live("by its id, though the questions are both reworded and in another order", () =>
      Effect.gen(function* () {
        const run = newRun()
        const release = (colour: string, size: string, reversed: boolean) =>
          handling(sideBySide(Call.ask(colour, { id: "colour" }), Call.ask(size, { id: "size" }), reversed))
        yield* run.start(release("Colour?", "Size?", false))
        const stop = yield* run.resume(release("Which colour?", "Which size?", true), answers)

        assert.strictEqual(textOf(stop), "a: red, b: large")
      })
    )

    it.live("by its id, as a Promise tool", () =>
      Effect.gen(function* () {
        const run = newRun()
        const release = (questions: Record<string, string>) => {
          const execute = async (_: unknown, { ask }: Tool.PromiseContext) => {
            const pairs = Object.entries(questions).map(async ([id, text]) => `${id}: ${await ask(text, { id })}`)
            return (await Promise.all(pairs)).sort().join(", ")
          }
          return scripted("lead", [Tool.fromPromise("survey", { description: "Asks", execute })], [call("survey")])
        }
        yield* run.start(release({ colour: "Colour?", size: "Size?" }))
        const stop = yield* run.resume(release({ size: "Which size?", colour: "Which colour?" }), answers)

        assert.strictEqual(textOf(stop), "colour: red, size: large")
      })
    )

    it.live.each([
      ["no id", Call.ask("Colour?")],
      ["another id", Call.ask("Colour?", { id: "walls" })]
    ] as const)("so a question with a new id is asked, and never takes the answer of one with %s", ([, before]) =>
      Effect.gen(function* () {
        const run = newRun()
        const after = handling(Call.ask("Colour?", { id: "door" }))
        yield* run.start(handling(before))

        assert.deepStrictEqual(subjectsOf(yield* run.resume(after, { "Colour?": "red" })), ["Colour?"])
        assert.strictEqual(textOf(yield* run.resume(after, { "Colour?": "blue" })), "blue")
      })
    )
  })
})
