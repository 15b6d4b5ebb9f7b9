import * as AiTool from "effect/ai/Tool"
import type * as Toolkit from "effect/ai/Toolkit"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { toText } from "../../message/Message.ts"
import { type ToolDefinition, toOpenAIResponsesTools } from "../../tool/formats.ts"
import type { Toolbox } from "../../tool/Toolbox.ts"
import { toModelOutput } from "./parts.ts"

type TextTool = AiTool.Tool<
  string,
  {
    readonly parameters: typeof Schema.Unknown
    readonly success: typeof Schema.String
    readonly failure: typeof Schema.String
    readonly failureMode: "return"
  }
>

const outcome = (text: string): { result: string; encodedResult: string; preliminary: false } => ({
  result: text,
  encodedResult: text,
  preliminary: false
})

export const toAiTools = (tools: ReadonlyArray<ToolDefinition>): Record<string, TextTool> =>
  Object.fromEntries(
    // The provider is unknown here, and this form is within the limits of each.
    toOpenAIResponsesTools(tools).map(({ description, name, parameters }) => [
      name,
      AiTool.dynamic(name, {
        description,
        parameters,
        success: Schema.String,
        failure: Schema.String,
        failureMode: "return"
      }).annotate(AiTool.Strict, false)
    ])
  )

/**
 * A toolbox as a toolkit with handlers, for the `toolkit` option of `LanguageModel`. Each call takes the toolbox's
 * pipeline, so approvals go to the tree's `onInput`. A failure is a result that the model reads.
 */
export const toToolkit = (toolbox: Toolbox): Toolkit.WithHandler<Record<string, TextTool>> => ({
  tools: toAiTools(toolbox.tools),
  handle: (name, params) =>
    toolbox.callParts(name, params).pipe(
      Effect.match({
        onFailure: (error) => ({ ...outcome(error.message), isFailure: true }),
        onSuccess: (parts) => ({
          ...outcome(toText(parts)),
          isFailure: false,
          ...(parts.some(({ type }) => type === "file") && { modelOutput: parts.map(toModelOutput) })
        })
      }),
      Stream.fromEffect,
      Effect.succeed
    )
})
