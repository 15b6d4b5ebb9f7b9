/**
 * `troupe tools`: agents' skills as a provider takes them.
 */
import * as Effect from "effect/Effect"
import { toAnthropicTools, toOpenAIResponsesTools, toOpenAITools } from "../../tool/formats.ts"
import { toolboxOf } from "../agents.ts"
import { printJson } from "../print.ts"
import { readTimeout } from "../timeout.ts"

const formats = { openai: toOpenAITools, responses: toOpenAIResponsesTools, anthropic: toAnthropicTools }

export const tools = Effect.fnUntraced(function* (options: {
  readonly sources: ReadonlyArray<string>
  readonly format: keyof typeof formats
  readonly strict: boolean
  readonly headers: ReadonlyArray<string>
  readonly timeout: string | undefined
  readonly json: boolean
}): Effect.fn.Return<void, unknown> {
  const cardTimeout = yield* readTimeout(options.timeout)
  const toolbox = yield* toolboxOf(options.sources, { headers: options.headers, cardTimeout })
  yield* printJson(formats[options.format](toolbox.tools, options), options.json ? undefined : 2)
})
