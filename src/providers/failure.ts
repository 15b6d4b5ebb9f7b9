/**
 * Reads what a provider's SDK throws, or a provider says inside a stream, as a `ModelError`.
 */
import * as Predicate from "effect/Predicate"
import { ModelError } from "../errors/ModelError.ts"
import { describeThrown } from "../errors/ToolError.ts"

export type Reason = ModelError["reason"]["_tag"]

const field = (holder: unknown, key: string): unknown => (Predicate.hasProperty(holder, key) ? holder[key] : undefined)

const header = (thrown: unknown, name: string): string | undefined => {
  const headers = field(thrown, "headers")
  const value = headers instanceof Headers ? headers.get(name) : field(headers, name)
  return Predicate.isString(value) && value.trim() !== "" ? value : undefined
}

/** `retry-after-ms` wins over `retry-after`, which is seconds or a date. */
const retryAfter = (thrown: unknown, now: number): number | undefined => {
  const after = header(thrown, "retry-after") ?? ""
  const waits = [
    Number(header(thrown, "retry-after-ms")),
    after === "" ? NaN : Number(after) * 1000,
    Date.parse(after) - now
  ]
  const wait = waits.find(Number.isFinite)
  return wait === undefined ? undefined : Math.max(0, wait)
}

const codeKeys = ["code", "type", "name", "errorCode", "error_code"]

/**
 * Classifies an error by its HTTP status, and by the codes and messages in `words` where the status is not enough. An
 * error inside a stream has no status.
 */
const reasonOf = (status: number | undefined, words: string): Reason => {
  const says = (pattern: RegExp): boolean => pattern.test(words)
  if (status === 402 || says(/insufficient_quota|billing_(error|hard_limit)|spend_limit_reached|credit balance/i))
    return "QuotaExhausted"
  // The message of a 4xx may quote a tool's name or a user's text, such as "overloaded". That must not make it look
  // retryable.
  const isRefused = status !== undefined && status >= 400 && status < 500 && ![408, 409, 429].includes(status)
  if (status === 429 || (!isRefused && says(/rate_limit/))) return "RateLimited"
  if (status === 413 || says(/context[_ ](length|window|size)|prompt is too long|request_too_large/i))
    return "ContextOverflow"
  if (status === 401 || status === 403 || says(/invalid_(api_key|grant)|(authentication|permission)_error/))
    return "Unauthenticated"
  if (isRefused) return "InvalidRequest"
  if (status === 529 || says(/overloaded/i)) return "Overloaded"
  if (status !== undefined) return status >= 400 ? "Unavailable" : "InvalidRequest"
  if (says(/\b(CredentialsError|SubjectTokenProviderError|OPENAI_API_KEY)\b|resolve authentication method/))
    return "Unauthenticated"
  if (says(/invalid_(request|prompt)|not_found_error/)) return "InvalidRequest"
  if (says(/terminated|(end of|in) JSON|premature close|UND_ERR_SOCKET/i)) return "Incomplete"
  if (says(/(server|api|conflict)_error|RetryableError|timeout|timed out|connection error|fetch failed|\bECONN/i))
    return "Unavailable"
  // The codes of OpenAI's failed responses, such as `invalid_image` and `bio_policy`.
  return says(/_image|image_|_policy|residency_mismatch/) ? "InvalidRequest" : "Failed"
}

/** The finish reasons by which a provider, or a compatible server, says that a reply failed. */
export const failedEndings: ReadonlyMap<string | undefined, Reason> = new Map([
  ["error", "Unavailable"],
  ["insufficient_system_resource", "Overloaded"],
  ["abort", "Incomplete"],
  ["schema_enforcement_failed", "Incomplete"]
])

export const toModelError = (model: string, thrown: unknown, now: number): ModelError => {
  if (thrown instanceof ModelError) return thrown
  const status = field(thrown, "status")
  const body = field(thrown, "error")
  const detail = describeThrown(thrown)
  // The SDKs parse the half event that a cut stream ends with.
  if (thrown instanceof SyntaxError) return ModelError.of("Incomplete", { model, detail, cause: thrown })
  const holders = [thrown, body, field(body, "error"), field(thrown, "cause")]
  const codes = holders.flatMap((holder) => codeKeys.map((key) => field(holder, key)))
  // Anthropic's SDK says only in the cause that a connection broke in the middle of a reply.
  const words = [
    ...codes,
    // This error of OpenAI's has no `name`, and minifying renames its class, so it is known by its `provider` field.
    field(thrown, "name") === "Error" && field(thrown, "provider") !== undefined && "SubjectTokenProviderError",
    detail,
    field(field(thrown, "cause"), "message")
  ].filter(Predicate.isString)
  const reason = reasonOf(Predicate.isNumber(status) ? status : undefined, words.join(" "))
  return ModelError.of(reason, { model, detail, retryAfter: retryAfter(thrown, now), cause: thrown })
}
