/** The model that `--model` names. */
import type Anthropic from "@anthropic-ai/sdk"
import * as Effect from "effect/Effect"
import type { OpenAI } from "openai"
import type { Model } from "../model/Model.ts"
import * as AnthropicModel from "../providers/anthropic/AnthropicModel.ts"
import * as OpenAiModel from "../providers/openai/OpenAiModel.ts"
import { requirePeer } from "../providers/peer.ts"
import { explain, Mistake } from "./failure.ts"

interface Provider {
  /** The SDK reads its key from one of these variables. */
  readonly keys: ReadonlyArray<string>
  readonly make: (model: string, options: { readonly baseURL?: string }) => Model
}

const openAi = (api: "responses" | "chat"): Provider => ({
  keys: ["OPENAI_API_KEY"],
  make: (model, options) =>
    OpenAiModel.make({ api, model, client: new (requirePeer<{ OpenAI: typeof OpenAI }>("openai").OpenAI)(options) })
})

const anthropic: Provider = {
  keys: ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
  make: (model, options) =>
    AnthropicModel.make({
      model,
      client: new (requirePeer<{ default: typeof Anthropic }>("@anthropic-ai/sdk").default)(options)
    })
}

const providers = new Map([
  ["openai", openAi("responses")],
  ["openai-chat", openAi("chat")],
  ["anthropic", anthropic]
])

export const chooseModel = Effect.fnUntraced(function* (
  choice: string,
  baseURL: string | undefined
): Effect.fn.Return<Model, Mistake> {
  const [, name = "", id = ""] = /^([\w-]+):(\S+)$/.exec(choice) ?? []
  const provider = providers.get(name)
  if (provider === undefined) {
    return yield* new Mistake({
      message: `--model takes openai:<id>, openai-chat:<id> or anthropic:<id>, not "${choice}"`
    })
  }
  if (baseURL !== undefined && !(/^https?:\/\//i.test(baseURL) && URL.canParse(baseURL))) {
    return yield* new Mistake({ message: "--base-url is not an HTTP address; write it as http://host:port/v1" })
  }
  if (!provider.keys.some((key) => process.env[key]?.trim())) {
    const keyless = baseURL === undefined ? "" : " (to any text, if the server needs no key)"
    return yield* new Mistake({ message: `There is no key for ${choice}; set ${provider.keys.join(" or ")}${keyless}` })
  }
  return yield* Effect.try({
    try: () => provider.make(id, baseURL === undefined ? {} : { baseURL }),
    catch: (error) => new Mistake({ message: explain(error) })
  })
})
