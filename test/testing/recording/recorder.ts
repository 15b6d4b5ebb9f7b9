/** Takes `<file> <mode> <input>`, records one run, and closes its layer when its standard input ends. */
import { Effect } from "effect"
import { Agent, Model } from "effect-troupe"
import { Recording } from "effect-troupe/testing"

const [file = "", mode, input = ""] = process.argv.slice(2)
const model = Model.make({ name: "counting", generate: () => Effect.succeed({ text: `from ${input}` }) })

const program = Effect.gen(function* () {
  yield* Agent.run(Agent.make("a", { model }), input)
  console.log("recorded.")
  yield* Effect.callback<void>((resume) => void process.stdin.on("end", () => resume(Effect.void)).resume())
})
await Effect.runPromise(Effect.provide(program, Recording.layer({ file, mode: mode === "record" ? mode : "auto" })))
