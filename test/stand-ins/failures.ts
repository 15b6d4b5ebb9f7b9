import { usageOf } from "./api.ts"
import type { Fault } from "./fault.ts"
import { type Json, objectOf, stringOf } from "./json.ts"
import type { Answer, ApiName, Reply, Verbatim } from "./script.ts"

export const openaiError = (type: string, message: string, code?: string, param?: string): Json => ({
  error: { message, type, param: param ?? null, code: code ?? null }
})

export const anthropicError = (type: string, message: string): Json => ({
  type: "error",
  error: { type, message },
  request_id: "req_stand_in"
})

export const serverErrorMessage = "The server had an error while processing your request. Sorry about that!"

const byVendor = (openai: Verbatim, anthropic: Verbatim): Reply => ({
  verbatim: (api) => (api === "anthropic" ? anthropic : openai)
})

/** A body or chunks sent as given, for the quirks of compatible servers. */
export const raw = (response: Verbatim): Reply => ({ verbatim: () => response })

export const httpError = (status: number, body: unknown, headers: Record<string, string> = {}): Reply =>
  raw({ status, body, headers })

/** A 429 that passes. `retryAfter` is the header's value: seconds or a date. */
export const rateLimited = (options: { retryAfter?: number | string; retryAfterMs?: number } = {}): Reply => {
  const headers = {
    ...(options.retryAfter !== undefined && { "retry-after": `${options.retryAfter}` }),
    ...(options.retryAfterMs !== undefined && { "retry-after-ms": `${options.retryAfterMs}` })
  }
  return byVendor(
    { status: 429, headers, body: openaiError("requests", "Rate limit reached for requests", "rate_limit_exceeded") },
    { status: 429, headers, body: anthropicError("rate_limit_error", "This request would exceed your rate limit.") }
  )
}

/** No credit is left, so no retry helps: OpenAI's 429 or Anthropic's 402. */
export const insufficientQuota = (): Reply =>
  byVendor(
    { status: 429, body: openaiError("insufficient_quota", "You exceeded your current quota.", "insufficient_quota") },
    { status: 402, body: anthropicError("billing_error", "Your credit balance is too low to access the API.") }
  )

/** OpenAI's 503 or Anthropic's 529. */
export const overloaded = (): Reply =>
  byVendor(
    { status: 503, body: openaiError("server_error", "The engine is currently overloaded, please try again later.") },
    { status: 529, body: anthropicError("overloaded_error", "Overloaded") }
  )

export const serverError = (): Reply =>
  byVendor(
    { status: 500, body: openaiError("server_error", serverErrorMessage) },
    { status: 500, body: anthropicError("api_error", "Internal server error") }
  )

const overflows = {
  chat: openaiError(
    "invalid_request_error",
    "This model's maximum context length is 128000 tokens. However, your messages resulted in 130512 tokens. Please reduce the length of the messages.",
    "context_length_exceeded",
    "messages"
  ),
  responses: openaiError(
    "invalid_request_error",
    "Your input exceeds the context window of this model. Please adjust your input and try again.",
    "context_length_exceeded",
    "input"
  ),
  anthropic: anthropicError("invalid_request_error", "prompt is too long: 210266 tokens > 200000 maximum")
}

/** Whether a request has more tokens than `window`, counted as its usage would be. */
export const isTooLong = (body: Json, window = Infinity): boolean =>
  window < Infinity && usageOf(body, {}).input > window

export const overflowFault = (api: ApiName): Fault => {
  const { code, message } = objectOf(overflows[api].error)
  return { message: stringOf(message), ...(code !== undefined && { code: stringOf(code) }) }
}

export const contextOverflow = (): Reply => ({ verbatim: (api) => ({ status: 400, body: overflows[api] }) })

/** A 200 stream that carries `before` and then an error event. A plain request gets a 500. */
export const errorInStream = (before: Answer = {}): Reply => ({ ...before, cut: "error" })

/** A response whose status is "failed". The APIs that have no such thing act as for `errorInStream`. */
export const responseFailed = (before: Answer = {}): Reply => ({ ...before, cut: "failed" })

/** A stream that closes cleanly without its closing events. A plain request gets half a body. */
export const endsEarly = (before: Answer = {}): Reply => ({ ...before, cut: "end" })

/** Like `endsEarly`, but the connection is dropped. */
export const dropsConnection = (before: Answer = {}): Reply => ({ ...before, cut: "reset" })

/** Sends `before` and then nothing, with the connection open. */
export const stalls = (before: Answer = {}): Reply => ({ ...before, cut: "stall" })

/** Never sends even the headers. */
export const hangs = (): Reply => ({ hang: true })
