import { Effect } from "effect"
import { Agent, Tool } from "effect-troupe"
import { expect, it } from "vitest"
import { enforcing, holds, rule } from "../../stand-ins/strict.ts"
import { call, deltas, setUp } from "./kit.ts"

const terse = ["Bad Request", "Request contains an invalid argument.", "Provider returned error"]
const vague = [...terse, "The conversation could not be rendered", "Malformed entry in messages"]
const thoughtfulCall = deltas([
  { reasoning_content: "Hm." },
  { tool_calls: [{ index: 0, id: "call_a", function: { name: "weather", arguments: "{}" } }] }
])

it.each(vague.flatMap((words) => ["call_a", "reasoning_content"].map((refused) => [refused, words] as const)))(
  "a conversation goes on when its %s is refused with only %j",
  async (refused, words) => {
    const script = enforcing([rule(holds(refused), words)], [thoughtfulCall, { text: "Done." }])
    const { inputs, run } = await setUp(script, { api: "chat" })

    expect((await run()).text).toBe("Done.")
    expect(inputs).toHaveLength(1)
  }
)

it.each(terse)("a conversation goes on when its image is refused with only %j", async (words) => {
  const script = enforcing([rule(holds("image_url"), words)], [call({}, "photo"), { text: "Done." }])
  const { model } = await setUp(script, { api: "chat" })
  const photo = Tool.make("photo", {
    description: "Takes a photo",
    execute: () => Effect.succeed(Tool.content([{ type: "file", mediaType: "image/png", base64: "iVBORw0KGgo=" }]))
  })

  expect((await Effect.runPromise(Agent.run(Agent.make("a", { model, tools: [photo] }), "Go"))).text).toBe("Done.")
})

it.each(vague)("a first request that is refused with %j is not sent again", async (words) => {
  const { run, standIn } = await setUp(enforcing([rule(() => true, words)], []), { api: "chat" })

  await expect(run()).rejects.toThrow(words)
  expect(standIn.requests).toHaveLength(1)
})
