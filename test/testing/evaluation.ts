/** An evaluation whose last run waits for a line, or for the end of its standard input. */
import { once } from "node:events"
import { createInterface } from "node:readline"
import { Effect } from "effect"
import { Agent, Message, Model } from "effect-troupe"
import { Eval } from "effect-troupe/testing"

const lines = createInterface({ input: process.stdin })
const released = Promise.race([once(lines, "line"), once(lines, "close")]).then(() => lines.close())

const model = Model.make({
  name: "m",
  generate: ({ messages }) => {
    const text = Message.toText(messages[0]?.parts ?? [])
    return text === "fails"
      ? Effect.fail("no")
      : Effect.as(text === "waits" ? Effect.promise(() => released) : Effect.void, { text })
  }
})
const cases = ["passes", "fails", "waits"].map((name) => ({ name, input: name }))
console.log(await Effect.runPromise(Eval.run(Agent.make("a", { model }), cases, { scorers: { ok: () => true } })))
