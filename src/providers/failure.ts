/**
 * Reads what a provider's SDK throws, or a provider says inside a stream, as a `ModelError`.
 */
import * as Predicate from "effect/Predicate"
import { ModelError } from "../call/ModelError.ts"
import { describeThrown } from "../call/ToolError.ts"

type Reason = ModelError["reason"]["_tag"]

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

/** An error in a stream has no status, so the provider's own codes and words come first. */
const reasonOf = (status: number | undefined, words: string): Reason => {
  if (status === 402 || /insufficient_quota|billing_(error|hard_limit)|credit balance/i.test(words))
    return "QuotaExhausted"
  if (status === 429 || /rate_limit/.test(words)) return "RateLimited"
  if (status === 413 || /context[_ ](length|window|size)|prompt is too long|request_too_large/i.test(words))
    return "ContextOverflow"
  if (
    status === 401 ||
    status === 403 ||
    /invalid_api_key|(authentication|permission)_error|resolve authentication method/.test(words)
  )
    return "Unauthenticated"
  if (status === 529 || /overloaded/i.test(words)) return "Overloaded"
  if (status !== undefined) return status >= 500 || status === 408 || status === 409 ? "Unavailable" : "InvalidRequest"
  if (/invalid_(request|prompt)/.test(words)) return "InvalidRequest"
  if (/terminated|(end of|in) JSON|premature close|UND_ERR_SOCKET/i.test(words)) return "Incomplete"
  return /server_error|api_error|timeout|timed out|connection error|fetch failed|\bECONN/i.test(words)
    ? "Unavailable"
    : "Failed"
}

export const toModelError = (model: string, thrown: unknown, now: number): ModelError => {
  if (thrown instanceof ModelError) return thrown
  const status = field(thrown, "status")
  const body = field(thrown, "error")
  const detail = describeThrown(thrown)
  // The SDKs parse the half event that a cut stream ends with.
  if (thrown instanceof SyntaxError) return ModelError.of("Incomplete", { model, detail, cause: thrown })
  const holders = [thrown, body, field(body, "error"), field(thrown, "cause")]
  const codes = holders.flatMap((holder) => [field(holder, "code"), field(holder, "type")]).filter(Predicate.isString)
  // Anthropic's SDK says only in the cause that a connection broke in the middle of a reply.
  const words = [...codes, detail, field(field(thrown, "cause"), "message")].filter(Predicate.isString)
  const reason = reasonOf(Predicate.isNumber(status) ? status : undefined, words.join(" "))
  return ModelError.of(reason, { model, detail, retryAfter: retryAfter(thrown, now), cause: thrown })
}
