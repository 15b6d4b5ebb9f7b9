import { Effect } from "effect"
import { Agent, Conversation, type Message, Tool } from "effect-troupe"
import { OpenAiModel } from "effect-troupe/openai"
import { describe, expect, it } from "vitest"
import { openaiClient } from "../stand-ins/clients.ts"
import type { Answer } from "../stand-ins/index.ts"
import { serve as serveScript } from "./adapters.ts"
import { look, scoutOn } from "./aiSdk/kit.ts"
import { expectToGrow, isForSummary, window, windowed } from "./windows.ts"

const at = window * 0.8
const done = { text: "Done." }
const call = (name: string, input = {}): Answer => ({ reasoning: `To ${name}.`, calls: [{ name, arguments: input }] })
const inTurn = (answers: Array<Answer>) => () => answers.shift() ?? done
const giving = (id: string, text: string) => Tool.make(id, { description: id, execute: () => Effect.succeed(text) })
const areOverflows = (rejections: Array<string>) => rejections.every((words) => /too long|maximum|exceeds/.test(words))

const facts = Array.from({ length: 100 }, (_, index) => `<fact ${index}>`)
/** About ten windows. */
const longHistory = facts.flatMap((fact): Array<Message.Message> => [
  { role: "user", parts: [{ type: "text", text: `${fact} ${"and so on ".repeat(120)}` }] },
  { role: "assistant", parts: [{ type: "text", text: "Noted." }], toolCalls: [] }
])

describe.each(windowed)("on %s", (_, serve) => {
  it("compaction: true recovers from the provider's overflow error", async () => {
    const places = Array.from({ length: 12 }, (_, index) => `${index} ${"far ".repeat(150)}`)
    const { model, rejections } = await serve(inTurn(places.map((place) => call("look", { place }))))
    const { options, ran } = scoutOn(model)
    const agent = Agent.make("scout", { ...options, maxSteps: 13, compaction: true })
    const { text } = await Effect.runPromise(Agent.run(agent, "Go"))
    expect([text, ran, rejections().length > 0, areOverflows(rejections())]).toEqual(["Done.", places, true, true])
  })

  describe.each([{ at }, true] as const)("with compaction %j", (compaction) => {
    /** Without `at`, only overflows can show how large the window is. */
    const expectAccepted = (rejections: Array<string>, overflows: number) => {
      expect(areOverflows(rejections)).toBe(true)
      expect(rejections.length).toBeLessThanOrEqual(compaction === true ? overflows : 0)
    }

    it("a history of many windows is summarised whole, in requests that fit", async () => {
      const { bodies, model, rejections } = await serve(() => done)
      const conversation = Conversation.make(longHistory)
      const agent = Agent.make("a", { model, compaction })
      const { messages, text } = await Effect.runPromise(Agent.run(agent, "And now?", { conversation }))

      expect([text, messages.slice(0, longHistory.length)]).toEqual(["Done.", longHistory])
      expectAccepted(rejections(), 6)
      const read = bodies()
        .map((body) => JSON.stringify(body))
        .filter(({ length }) => length <= window * 4)
        .join()
      expect(facts.filter((fact) => !read.includes(fact))).toEqual([])
    })

    it("a single huge result is cut for the model, and kept whole in the history", async () => {
      const page = "word ".repeat(8000)
      const { bodies, model, rejections } = await serve(inTurn([call("fetch")]))
      const agent = Agent.make("a", { model, compaction, tools: [giving("fetch", page)] })
      const { messages, text } = await Effect.runPromise(Agent.run(agent, "Go"))

      expect([text, messages[2]?.parts]).toEqual(["Done.", [{ type: "text", text: page }]])
      expectAccepted(rejections(), 3)
      expect(JSON.stringify(bodies().at(-1))).toContain("word ".repeat(400))
    })

    it("a call whose own arguments do not fit is summarised with its result", async () => {
      const place = "far ".repeat(window * 1.5)
      const { model, rejections } = await serve(inTurn([{ calls: [look(place)] }]))
      const { options, ran } = scoutOn(model)
      const { text } = await Effect.runPromise(Agent.run(Agent.make("a", { ...options, compaction }), "Go"))
      expect([text, ran]).toEqual(["Done.", [place]])
      expectAccepted(rejections(), 6)
    })
  })

  it("a call that overflows only beside the instructions is summarised too", async () => {
    const { model, rejections } = await serve(inTurn([{ calls: [look("far ".repeat(window * 0.6))] }]))
    const instructions = "Be so. ".repeat(window * 0.3)
    const agent = Agent.make("a", { ...scoutOn(model).options, instructions, compaction: true })
    const { text } = await Effect.runPromise(Agent.run(agent, "Go"))
    expect([text, areOverflows(rejections())]).toEqual(["Done.", true])
  })

  it.each([undefined, 1, 2, 3])(
    "a handoff, a note, a steered message, a refused answer and a final tool leave a history that is accepted (keep: %s)",
    async (keep) => {
      const { bodies, model, rejections } = await serve(
        inTurn([
          call("transfer_to_billing"),
          call("wait"),
          { reasoning: "Say it.", text: "Card 4242." },
          call("wait"),
          call("submit"),
          call("wait")
        ])
      )
      const conversation = Conversation.make()
      const wait = Tool.make("wait", {
        description: "Waits",
        execute: () => Effect.sync(() => (Conversation.send(conversation, "EU only"), "waited"))
      })
      const submit = Tool.make("submit", { description: "Ends", final: true, execute: () => Effect.succeed("Sent.") })
      // No request is as small as this, so a summary comes before each one that has enough messages.
      const compaction = keep === undefined ? undefined : { at: 1, keep }
      const billing = Agent.make("billing", {
        model,
        compaction,
        tools: [wait, submit],
        beforeStep: ({ step }) => (step % 2 === 1 ? { note: "Be quick." } : {}),
        checkOutput: (answer) => (answer.includes("4242") ? "Give no card numbers." : undefined)
      })
      const triage = Agent.make("triage", { instructions: "Route.", model, compaction, handoffs: [billing] })
      const first = await Effect.runPromise(Agent.run(triage, "My bill", { conversation }))
      const firstRun = bodies()
      const stored = Conversation.make(JSON.parse(JSON.stringify(first.messages)))
      const second = await Effect.runPromise(Agent.run(triage, "Thanks", { conversation: stored }))

      expect([first.text, second.text, second.agentId, rejections()]).toEqual(["Sent.", "Done.", "billing", []])
      for (const words of ["EU only", "Be quick.", "Give no card"]) expect(JSON.stringify(firstRun)).toContain(words)
      expect(bodies().some(isForSummary)).toBe(keep !== undefined)
      expectToGrow(firstRun.slice(1))
    }
  )
})

it("the summariser may not use the model's hosted tools", async () => {
  const standIn = await serveScript(() => done)
  const hostedTools = [{ type: "web_search" }]
  const model = OpenAiModel.make({ model: "gpt-5.5", client: openaiClient(standIn), hostedTools })
  const conversation = Conversation.make(longHistory.slice(0, 20))
  await Effect.runPromise(Agent.run(Agent.make("a", { model, compaction: { at } }), "Go", { conversation }))
  expect(standIn.requests.map(({ body }) => body).find(isForSummary)?.tool_choice).toBe("none")
})
