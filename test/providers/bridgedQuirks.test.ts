import { Effect } from "effect"
import { Agent, Conversation, type Message } from "effect-troupe"
import { describe, expect, it } from "vitest"
import { httpError, raw } from "../stand-ins/index.ts"
import { adapters, serve } from "./adapters.ts"
import { recorder } from "./anthropic/kit.ts"
import { picture } from "./bridgedContract.ts"

const only = (...names: Array<string>) => adapters.filter(([name]) => names.includes(name))

it.each(only("Anthropic", "LangChain Chat", "LangChain Responses", "effect/ai"))(
  "%s sends a note in place of an image that is refused, and still sends the others",
  async (_, adapt) => {
    const broken: Message.Part = { ...picture, filename: "broken.png", base64: btoa("\x89PNG broken") }
    const standIn = await serve(({ body }) =>
      JSON.stringify(body).includes(btoa("\x89PNG broken"))
        ? httpError(400, { error: { type: "invalid_request_error", message: "Could not process image" } })
        : { text: "Seen." }
    )
    const conversation = Conversation.make()
    const agent = Agent.make("a", { model: adapt(standIn) })
    for (const input of [[broken, picture], "And now?"])
      expect((await Effect.runPromise(Agent.run(agent, input, { conversation }))).text).toBe("Seen.")

    const sent = JSON.stringify(standIn.requests.at(-1)?.body)
    expect(sent).toMatch(/broken\.png.*refused/)
    expect(sent).toContain(picture.base64)
  }
)

it.each(only("LangChain Responses"))("%s leaves out reasoning that the provider refuses", async (_, adapt) => {
  const standIn = await serve(({ body }) =>
    JSON.stringify(body.input).includes('"reasoning"')
      ? httpError(400, { error: { message: "The encrypted content could not be verified." } })
      : { reasoning: "Hm.", text: "Yes." }
  )
  const conversation = Conversation.make()
  const agent = Agent.make("a", { model: adapt(standIn) })
  for (const input of ["Go", "Sure?"])
    expect((await Effect.runPromise(Agent.run(agent, input, { conversation }))).text).toBe("Yes.")
})

describe.each(only("LangChain Chat", "effect/ai"))("%s runs a streamed call once", (_, adapt) => {
  const piece = (text: string, id?: string, name?: string, index = 0) => ({
    index,
    id,
    type: "function",
    function: { name, arguments: text }
  })
  const chunk = (delta: object, finish_reason: string | null = null) => ({
    id: "r",
    model: "m",
    created: 1,
    choices: [{ index: 0, delta, finish_reason }]
  })
  const streamed = [piece("", "a", "look"), piece('{"to":'), piece('"ann"}')]

  it.each([
    ["when its id changes", [piece("", "a", "look"), piece('{"to":', "b"), piece('"ann"}', "b")]],
    ["when it is sent again whole", [...streamed, piece('{"to":"ann"}', "a", "look")]],
    ["when it is sent again at a new index", [...streamed, piece('{"to":"ann"}', "a", "look", 1)]]
  ])("%s", async (_, pieces) => {
    const chunks = [...pieces.map((call) => chunk({ role: "assistant", tool_calls: [call] })), chunk({}, "tool_calls")]
    const standIn = await serve([raw({ chunks: [...chunks, "data: [DONE]\n\n"] }), { text: "Done." }])
    const { inputs, tool } = recorder()
    await Effect.runPromise(Agent.run(Agent.make("a", { model: adapt(standIn), tools: [tool] }), "Go"))
    expect(inputs).toEqual([{ to: "ann" }])
  })
})
