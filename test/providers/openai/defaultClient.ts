// Runs agents whose models have no client, in an environment that the test gave, and prints their outcomes.
import { register } from "node:module"
import * as Agent from "effect-troupe/Agent"
import { OpenAiModel } from "effect-troupe/openai"
import * as Effect from "effect/Effect"

const makeRun = () => {
  const agent = Agent.make("guide", { instructions: "", model: OpenAiModel.make({ model: "gpt-5.5", maxRetries: 0 }) })
  const outcome = Effect.match(Agent.run(agent, "Go"), { onSuccess: ({ text }) => text, onFailure: String })
  return () => Effect.runPromise(outcome)
}

const run = makeRun()
const withoutKey = await run()
process.env.OPENAI_API_KEY = process.argv[2]
const withKey = await run()

const hide = `export const resolve = (name, context, next) => next(name === "openai" ? "not-installed" : name, context)`
register(`data:text/javascript,${encodeURIComponent(hide)}`)
const withoutPackage = await makeRun()()

process.stdout.write(JSON.stringify({ withoutKey, withKey, withoutPackage }))
