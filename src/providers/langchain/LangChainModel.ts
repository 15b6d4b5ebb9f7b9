/**
 * Any LangChain chat model as a `Model`.
 */
import type { BaseChatModel, BaseChatModelCallOptions } from "@langchain/core/language_models/chat_models"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { ModelError } from "../../errors/ModelError.ts"
import type { Request, CommonOptions } from "../../model/definition.ts"
import * as Model from "../../model/Model.ts"
import { memoize } from "../../schema/json.ts"
import { toOpenAITools } from "../../tool/formats.ts"
import { readChunks } from "../client.ts"
import { makeReplay, withRemedies } from "../neutral.ts"
import { withoutRefusedAllowedTools } from "../remedies.ts"
import { chatToolChoice, responsesToolChoice } from "../toolChoice.ts"
import { loadMessages } from "./load.ts"
import { makeDraft } from "./reply.ts"
import { toMessages } from "./request.ts"

/** A chat model, and how its calls are retried. */
export interface Options extends CommonOptions {
  /** Its own settings apply, except its retries. */
  readonly model: BaseChatModel
  /** The key of its tokens in `usage.byModel`. Default: its model id, or else its type. */
  readonly name?: string | undefined
}

type Streamer = Pick<ReturnType<NonNullable<BaseChatModel["bindTools"]>>, "stream">

/** OpenAI's Responses API makes tools strict unless it is told not to. */
const lenient: Partial<BaseChatModelCallOptions> & { readonly strict: false } = { strict: false }

const isChatModel = (value: unknown): value is BaseChatModel =>
  Predicate.hasProperty(value, "_llmType") && Predicate.hasProperty(value, "stream")

/** LangChain drops `tool_choice: "none"` on its way to OpenAI's Responses API, where leaving out the tools does as well. */
const dropsToolChoice = (model: BaseChatModel): boolean =>
  model["_llmType"]().includes("openai") && model.invocationParams({ tool_choice: "none" })?.tool_choice === undefined

/** LangChain passes on OpenAI's `allowed_tools` as it is given, so it must have the form of the API in use. */
const narrowing = (model: BaseChatModel, request: Request): object | undefined =>
  dropsToolChoice(model) ? responsesToolChoice(request) : chatToolChoice(request)

/**
 * Adapts a chat model, given alone or with options. LangChain has no common way to stream structured output beside
 * tools, so an `outputSchema` is stated in the instructions.
 */
export const make = (given: Options | BaseChatModel): Model.Model => {
  const options: Options = isChatModel(given) ? { model: given } : given
  const { idleTimeout, maxRetries, model } = options
  if (!isChatModel(model)) {
    throw new TypeError('LangChainModel.make needs a LangChain chat model, such as new ChatOpenAI({ model: "…" })')
  }
  const classes = loadMessages()
  const type = model["_llmType"]()
  const id = Predicate.hasProperty(model, "model") && Predicate.isString(model.model) ? model.model : type
  const name = options.name ?? id
  const canNarrow = type.includes("openai")

  const withTools = memoize((tools: Request["tools"]): Streamer => {
    const streamer = tools.length === 0 ? model : model.bindTools?.(toOpenAITools(tools), lenient)
    if (streamer !== undefined) return streamer
    throw ModelError.of("InvalidRequest", { detail: "the agent has tools, and this chat model has no bindTools" })
  })

  const generate = Effect.fnUntraced(function* (request: Request) {
    const replay = makeReplay("langchain", `${type}/${id}`, request)
    const draft = makeDraft(classes, replay.toProviderData)
    const open = (signal: AbortSignal): ReturnType<Streamer["stream"]> => {
      const isLast = request.toolChoice === "none"
      const tools = isLast && dropsToolChoice(model) ? [] : request.tools
      const callOptions = {
        signal,
        maxRetries: 0,
        outputVersion: "v0" as const,
        ...(isLast && tools.length > 0 && { tool_choice: "none" }),
        ...(canNarrow && !isLast && request.allowedTools && narrowing(model, request))
      }
      return withTools(tools).stream(toMessages({ classes, type }, replay), callOptions)
    }
    yield* readChunks(name, request, open, draft.add)
    const reply = draft.reply(request.tools.map(({ name }) => name))
    return reply instanceof ModelError ? yield* reply : reply
  })
  return Model.make({
    name,
    provider: type,
    price: options.price,
    maxRetries,
    idleTimeout,
    generate: canNarrow ? withoutRefusedAllowedTools(withRemedies(generate)) : withRemedies(generate)
  })
}
