import { Effect, Schema, Stream } from "effect"
import { Agent, Conversation, type Message } from "effect-troupe"
import { OpenAiModel } from "effect-troupe/openai"
import { expect, it } from "vitest"
import { raw } from "../../stand-ins/index.ts"
import type { Json } from "../../stand-ins/json.ts"
import { call, setUp } from "./kit.ts"

const done = { text: "Done." }
const thinking = { reasoning: "Let me look outside.", text: "Looking.", ...call({ city: "Oslo" }) }
const oslo = { type: "function_call", id: "fc_1", call_id: "a", name: "weather", arguments: '{"city":"Oslo"}' }

/** A stream of these items, which its last event does not list. */
const items = (...output: Array<Json>) =>
  raw({
    chunks: [
      ...output.flatMap((item, output_index) => [
        { type: "response.output_item.added", output_index, item: { ...item, id: "other" } },
        { type: "response.output_item.done", output_index, item }
      ]),
      { type: "response.completed", response: { status: "completed", output: [] } }
    ]
  })

/** What a model is sent when it goes on from a stored conversation of gpt-5.5's. */
const continued = async (id: string, edit = (message: Message.Message) => message) => {
  const { client, run, sent } = await setUp([thinking, done, done])
  const conversation = Conversation.make(JSON.parse(JSON.stringify((await run()).messages.map(edit))))
  const model = OpenAiModel.make({ client, model: id })
  await Effect.runPromise(Agent.run(Agent.make("a", { instructions: "", model }), "More", { conversation }))
  return sent(2)
}

it("stores nothing at the provider, and replays a stored conversation's items whole", async () => {
  const { body, run } = await setUp([done])
  await run()

  expect(body(0).store).toBe(false)
  expect((await continued("gpt-5.5")).slice(1, 4)).toMatchObject([
    { type: "reasoning", encrypted_content: expect.any(String) },
    { id: expect.stringMatching(/^msg_/), phase: "commentary" },
    { id: expect.stringMatching(/^fc_/) }
  ])
})

it("sends another model no reasoning and no item ids", async () => {
  const input = await continued("gpt-6-sol")

  expect(input.filter((item) => "id" in item)).toEqual([])
  expect(input.slice(1, 3)).toMatchObject([{ content: "Looking.", phase: "commentary" }, { name: "weather" }])
})

it("sends an edited message as it now reads", async () => {
  const input = await continued("gpt-5.5", (message) => ({ ...message, parts: [{ type: "text", text: "Redacted" }] }))

  expect(JSON.stringify(input)).not.toContain("Looking.")
})

it("streams reasoning", async () => {
  const { agent } = await setUp([thinking, done])
  const events = await Effect.runPromise(Stream.runCollect(Agent.stream(agent, "Go")))

  expect(events.map((event) => (event._tag === "ReasoningDelta" ? event.text : "")).join("")).toBe(thinking.reasoning)
})

it("goes on after a reply that was cut while it reasoned", async () => {
  const { agent } = await setUp([{ reasoning: "Hm", stop: "length" }, done])
  const conversation = Conversation.make()
  const run = () => Effect.runPromise(Agent.run(agent, "Go", { conversation }))

  expect((await run()).stopReason).toBe("length")
  expect((await run()).text).toBe("Done.")
})

it("runs a call once when its item id changes in the stream, as Copilot's does", async () => {
  const { inputs, run, sent } = await setUp([items(oslo), done])
  await run()

  expect(inputs).toEqual([{ city: "Oslo" }])
  expect(sent(1).slice(1)).toMatchObject([oslo, { call_id: "a", output: "Sunny in Oslo" }])
})

it("repeats no id when the server does", async () => {
  const { inputs, run } = await setUp([items(oslo), items(oslo), items({ ...oslo, id: "fc_2" }), done])

  expect((await run()).text).toBe("Done.")
  expect(inputs).toHaveLength(3)
})

it("leaves out reasoning that the server could not read back", async () => {
  const { run } = await setUp([items({ type: "reasoning", id: "rs_1", summary: [] }, oslo), done])

  expect((await run()).text).toBe("Done.")
})

it("reads typed output from the final answer, without the commentary", async () => {
  const said = (phase: string, text: string) => ({ type: "message", phase, content: [{ type: "output_text", text }] })
  const { model } = await setUp([items(said("commentary", "Counting."), said("final_answer", '{"n":1}'))])
  const agent = Agent.make("a", { instructions: "", model, outputSchema: Schema.Struct({ n: Schema.Finite }) })

  expect((await Effect.runPromise(Agent.run(agent, "Go"))).output).toEqual({ n: 1 })
})
