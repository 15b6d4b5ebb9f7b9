/**
 * A bridge to `effect/ai`, in both directions. That module is unstable, so these types follow it.
 */
import * as LanguageModel from "effect/ai/LanguageModel"
import type * as Toolkit from "effect/ai/Toolkit"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { ModelError } from "../../errors/ModelError.ts"
import type { Request, CommonOptions } from "../../model/definition.ts"
import * as Model from "../../model/Model.ts"
import { memoize } from "../../schema/json.ts"
import { makeReplay, withRemedies } from "../neutral.ts"
import { fromAiError, makeDraft } from "./reply.ts"
import { toPrompt } from "./request.ts"
import { toAiTools } from "./toolkit.ts"

export { fromToolkit, toToolkit } from "./toolkit.ts"

type Declared = Toolkit.WithHandler<ReturnType<typeof toAiTools>>

const toolkitOf = memoize((tools: Request["tools"]): Declared => ({
  tools: toAiTools(tools),
  handle: (name) => Effect.die(new Error(`The LanguageModel tried to run "${name}", though tool resolution is off`))
}))

interface Options extends CommonOptions {
  /** The key of its tokens in `usage.byModel`. Default: `"effect/ai"`. */
  readonly name?: string | undefined
  /** Who serves it, such as `"openai"`, for spans and metrics. Default: `"unknown"`. */
  readonly provider?: string | undefined
}

/**
 * The `LanguageModel` in scope as a `Model`. `streamText` takes no response format, so an `outputSchema` is stated in
 * the instructions.
 */
export const model = (options: Options = {}): Model.Model<LanguageModel.LanguageModel> => {
  const { idleTimeout, maxRetries, name = "effect/ai", provider } = options

  const generate = Effect.fnUntraced(function* (request: Request) {
    const replay = makeReplay("effectAi", name, request)
    const draft = makeDraft(replay.toProviderData)
    const fail = (error: unknown): Effect.Effect<never, ModelError> =>
      Effect.flatMap(Clock.currentTimeMillis, (now) => fromAiError(name, error, now))

    yield* LanguageModel.streamText({
      prompt: toPrompt(replay),
      toolkit: toolkitOf(request.tools),
      toolChoice: request.toolChoice,
      disableToolCallResolution: true,
      toolCallValidation: "deferred"
    }).pipe(
      Stream.catch((error) => (draft.tolerates(error) ? Stream.empty : Stream.fromEffect(fail(error)))),
      Stream.runForEach((part) => (part.type === "error" ? fail(part.error) : request.emit(draft.add(part))))
    )
    return (
      draft.reply(request.tools.map(({ name }) => name)) ??
      (yield* ModelError.of("Incomplete", { detail: "the stream did not finish its reply" }))
    )
  })
  return Model.make({ name, provider, price: options.price, maxRetries, idleTimeout, generate: withRemedies(generate) })
}
