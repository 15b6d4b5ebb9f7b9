/**
 * `troupe tools`: agents' skills as a provider takes them.
 */
import * as Effect from "effect/Effect"
import { toAnthropicTools, toOpenAIResponsesTools, toOpenAITools } from "../../tool/formats.ts"
import * as Toolbox from "../../tool/Toolbox.ts"
import { connectAll } from "../agents.ts"
import { printJson } from "../print.ts"

const formats = { openai: toOpenAITools, responses: toOpenAIResponsesTools, anthropic: toAnthropicTools }

export const tools = Effect.fnUntraced(function* (options: {
  readonly sources: ReadonlyArray<string>
  readonly format: keyof typeof formats
  readonly strict: boolean
  readonly headers: ReadonlyArray<string>
  readonly json: boolean
}): Effect.fn.Return<void, unknown> {
  const toolbox = yield* Toolbox.make(yield* connectAll(options.sources, options.headers), { toolSearch: false })
  yield* printJson(formats[options.format](toolbox.tools, options), options.json ? undefined : 2)
})
