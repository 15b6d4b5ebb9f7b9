import * as AiError from "effect/ai/AiError"
import { ModelError } from "../../errors/ModelError.ts"
import { type Reason, toModelError } from "../failure.ts"

const reasons: Partial<Record<AiError.AiErrorReason["_tag"], Reason>> = {
  RateLimitError: "RateLimited",
  QuotaExhaustedError: "QuotaExhausted",
  AuthenticationError: "Unauthenticated",
  NetworkError: "Unavailable",
  InternalProviderError: "Unavailable",
  InvalidResponseError: "Incomplete",
  InvalidOutputError: "Incomplete",
  InvalidRequestError: "InvalidRequest",
  InvalidUserInputError: "InvalidRequest",
  ContentPolicyError: "InvalidRequest",
  UnsupportedSchemaError: "InvalidRequest",
  ToolConfigurationError: "InvalidRequest"
}

/** `AiError` has no reason for these, so they are read from the provider's status and words. */
const finer = new Set<Reason>(["ContextOverflow", "Overloaded", "QuotaExhausted"])

export const fromAiError = (model: string, error: unknown, now: number): ModelError => {
  if (!AiError.isAiError(error)) return toModelError(model, error, now)
  const { reason } = error
  const detail = reason.message
  const http = "http" in reason ? reason.http : undefined
  const said = Object.assign(new Error(`${detail} ${http?.body ?? ""}`), http?.response)
  const read = toModelError(model, said, now).reason
  const mapped = reason._tag === "NetworkError" && !reason.isRetryable ? "InvalidRequest" : reasons[reason._tag]
  const retryAfter = read.retryAfterMs ?? error.retryAfter
  return ModelError.of(finer.has(read._tag) ? read._tag : (mapped ?? read._tag), {
    model,
    detail,
    retryAfter,
    cause: error
  })
}
