/**
 * Converts tools in both directions: an `effect/ai` toolkit to a module, and a toolbox to a toolkit.
 */
import * as Prompt from "effect/ai/Prompt"
import * as AiTool from "effect/ai/Tool"
import type * as Toolkit from "effect/ai/Toolkit"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import * as Call from "../../call/Call.ts"
import { currentFrame } from "../../call/frame.ts"
import { runCallback } from "../../call/options.ts"
import { type Part, toText } from "../../message/Message.ts"
import { type ToolDefinition, toOpenAIResponsesTools } from "../../tool/formats.ts"
import * as Tool from "../../tool/Tool.ts"
import type { Toolbox } from "../../tool/Toolbox.ts"

const locate = (data: Prompt.FilePart["data"]): { readonly base64: string } | { readonly url: string } => {
  if (data instanceof Uint8Array) return { base64: Buffer.from(data).toString("base64") }
  const text = String(data).replace(/^data:[^,]*;base64,/, "")
  // Base64 has no colon, so whatever still has one is an address.
  return text.includes(":") ? { url: text } : { base64: text }
}

const fromModelOutput = (part: Prompt.ToolModelOutputPart): Part =>
  part.type === "text"
    ? { type: "text", text: part.text }
    : {
        type: "file",
        mediaType: part.mediaType,
        ...(part.fileName !== undefined && { filename: part.fileName }),
        ...locate(part.data)
      }

export const toModelOutput = (part: Part): Prompt.ToolModelOutputPart => {
  if (part.type === "file") {
    const data = part.base64 ?? (part.url !== undefined && URL.canParse(part.url) ? new URL(part.url) : undefined)
    if (data !== undefined) return Prompt.filePart({ mediaType: part.mediaType, fileName: part.filename, data })
  }
  return Prompt.textPart({ text: toText([part]) })
}

/**
 * A tool whose parameters decode without services. The pipeline decodes arguments before a tool's services are
 * provided.
 */
type Bridgeable = AiTool.Any & { readonly parametersSchema: Schema.ConstraintDecoder<unknown> }

type Requirements<Tools extends Record<string, AiTool.Any>> =
  | AiTool.HandlersFor<Tools>
  | AiTool.HandlerServices<Tools[keyof Tools]>

const hasHandler = (tool: AiTool.Any): boolean =>
  AiTool.isProviderDefined(tool) ? tool.requiresHandler : tool.execution !== "client"

/**
 * Calls the handler directly. `Toolkit.handle` would decode the arguments again, and lose what a tool's `resolve` made
 * of them.
 */
const executor = (tool: AiTool.Any): ((input: unknown) => Effect.Effect<unknown, unknown, unknown>) => {
  const Handler = Context.Service<AiTool.Handler<string>>(tool.id)
  const encode = Schema.encodeUnknownEffect(Schema.toCodecJson(tool.successSchema))
  const toJson = (result: unknown): Effect.Effect<unknown, Error, unknown> =>
    Effect.mapError(
      encode(result),
      (cause) => new Error(`it ran, but its result does not match its schema: ${cause.message}`, { cause })
    )
  const preliminary = (result: unknown): Effect.Effect<void, never, unknown> =>
    Effect.flatMap(Effect.orDie(toJson(result)), (json) =>
      typeof json === "string" ? Call.progress(json) : Call.progress(JSON.stringify(json), json)
    )

  return Effect.fnUntraced(function* (input) {
    const { context, handler } = yield* Handler
    let output: ReadonlyArray<Prompt.ToolModelOutputPart> | undefined
    const result = yield* handler(input, {
      toolCallId: (yield* currentFrame).key,
      preliminary,
      modelOutput: (parts: typeof output) => Effect.sync(() => void (output = parts))
    }).pipe(Effect.updateContext((callers: Context.Context<never>) => Context.merge(context, callers)))
    const json = yield* toJson(result)
    output ??= tool.toModelOutput?.(result)
    if (output !== undefined) return Tool.content(output.map(fromModelOutput))
    return result === undefined ? undefined : json
  })
}

const bridge = (tool: Bridgeable): Tool.Tool<unknown> => {
  const { annotations, name, needsApproval } = tool
  return Tool.make(name, {
    description: AiTool.getDescription(tool) ?? name,
    inputSchema: (AiTool.isDynamic(tool) && tool.jsonSchema) || tool.parametersSchema,
    idempotent: Context.get(annotations, AiTool.Idempotent) || Context.get(annotations, AiTool.Readonly),
    needsApproval:
      typeof needsApproval === "function"
        ? (input) =>
            Effect.flatMap(currentFrame, ({ key }) =>
              runCallback(() => needsApproval(input, { toolCallId: key, messages: [] }))
            )
        : needsApproval,
    execute: executor(tool)
  })
}

/**
 * A toolkit as a module, which requires the toolkit's handlers. Preliminary results become progress, and in either
 * `failureMode` a handler's failure is the call's `ToolError`. A `needsApproval` function gets no `messages`.
 * Throws a `TypeError` for tools that have no handler: those that a provider or a client runs.
 */
export const fromToolkit = <Tools extends Record<string, Bridgeable>>(
  id: string,
  toolkit: Toolkit.Toolkit<Tools>,
  options: {
    /** What the module is for. */
    readonly description: string
  }
): Tool.Module<Requirements<Tools>> => {
  const tools = Object.values(toolkit.tools)
  const elsewhere = tools.filter((tool) => !hasHandler(tool)).map(({ name }) => `"${name}"`)
  if (elsewhere.length > 0) {
    throw new TypeError(
      `The toolkit "${id}" has no handler for ${elsewhere.join(", ")}, which a provider or a client runs; leave them out`
    )
  }
  // `AiTool.Any` erases what each tool requires; the toolkit's own type still has it.
  return { id, description: options.description, tools: tools.map(bridge) } as Tool.Module<Requirements<Tools>>
}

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
