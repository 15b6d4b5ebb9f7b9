import Anthropic from "@anthropic-ai/sdk"
import OpenAI from "openai"
import type { StandIn } from "./server.ts"

/** The real OpenAI client, with its address and key given here and not read from the environment. */
export const openaiClient = ({ openaiUrl, apiKey }: StandIn): OpenAI =>
  new OpenAI({
    baseURL: openaiUrl,
    apiKey,
    adminAPIKey: null,
    organization: null,
    project: null,
    webhookSecret: null,
    maxRetries: 0
  })

/** The real Anthropic client, with its address and key given here and not read from the environment. */
export const anthropicClient = ({ anthropicUrl, apiKey }: StandIn): Anthropic =>
  new Anthropic({ baseURL: anthropicUrl, apiKey, authToken: null, maxRetries: 0 })
