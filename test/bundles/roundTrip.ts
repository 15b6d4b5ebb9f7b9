import assert from "node:assert/strict"
import { Effect } from "effect"
import { Agent, type Model, Tool } from "effect-troupe"

const ping = Tool.fromPromise("ping", { description: "Answers", execute: () => "pong" })

/** The stand-in that the environment names calls the first tool, and then repeats its result. */
export const roundTrip = async (model: Model.Model) => {
  const { text } = await Effect.runPromise(Agent.run(Agent.make("a", { model, tools: [ping] }), "Go"))
  assert.equal(text, "It said pong")
}
