// Asks a model that has no client: with no key, with the key given, and with its SDK hidden. Prints each outcome.
import { register } from "node:module"
import { AnthropicModel } from "effect-troupe/anthropic"
import { OpenAiModel } from "effect-troupe/openai"
import * as Effect from "effect/Effect"
import { ModelError } from "../../src/errors/ModelError.ts"

const [provider, key] = process.argv.slice(2)
const [make, variable, sdk] =
  provider === "openai"
    ? [OpenAiModel.make, "OPENAI_API_KEY", "openai"]
    : [AnthropicModel.make, "ANTHROPIC_API_KEY", "@anthropic-ai/sdk"]

const ask = (model: ReturnType<typeof make>) =>
  model
    .generate({
      agentId: "guide",
      instructions: "",
      messages: [{ role: "user", parts: [{ type: "text", text: "Go" }] }],
      tools: [],
      toolChoice: "auto",
      outputSchema: undefined,
      emit: () => Effect.void
    })
    .pipe(
      Effect.match({
        onSuccess: ({ text }) => text,
        onFailure: (error) => (error instanceof ModelError ? `${error.reason._tag}: ${error.message}` : error)
      }),
      Effect.runPromise
    )

const model = make({ model: "m" })
console.log(await ask(model))
process.env[variable] = key
console.log(await ask(model))

const hide = `export const resolve = (name, context, next) => next(name === "${sdk}" ? "not-installed" : name, context)`
register(`data:text/javascript,${encodeURIComponent(hide)}`)
console.log(await ask(make({ model: "m" })))
