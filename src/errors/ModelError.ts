import * as Duration from "effect/Duration"
import * as Schema from "effect/Schema"
import { withCause } from "./ToolError.ts"

const fields = {
  /** What the provider said. */
  detail: Schema.String,
  /** How long the provider asked us to wait. */
  retryAfterMs: Schema.optionalKey(Schema.Finite)
}

class RateLimited extends Schema.TaggedError<RateLimited>()("RateLimited", fields) {
  readonly isRetryable = true
  override readonly message = "it is rate limited; slow down or raise the limit"
}

class Overloaded extends Schema.TaggedError<Overloaded>()("Overloaded", fields) {
  readonly isRetryable = true
  override readonly message = "the provider is overloaded; try again later or add a fallback"
}

class Unavailable extends Schema.TaggedError<Unavailable>()("Unavailable", fields) {
  readonly isRetryable = true
  override readonly message = "the provider cannot be reached or had an error; check the base URL, or try again later"
}

class Incomplete extends Schema.TaggedError<Incomplete>()("Incomplete", fields) {
  readonly isRetryable = true
  override readonly message = "its reply ended early; try again"
}

class Stalled extends Schema.TaggedError<Stalled>()("Stalled", fields) {
  readonly isRetryable = true
  override readonly message = "its reply stalled; raise idleTimeout if it needs longer to think"
}

class QuotaExhausted extends Schema.TaggedError<QuotaExhausted>()("QuotaExhausted", fields) {
  readonly isRetryable = false
  override readonly message = "the account's quota is used up; check its plan and billing"
}

class Unauthenticated extends Schema.TaggedError<Unauthenticated>()("Unauthenticated", fields) {
  readonly isRetryable = false
  override readonly message = "the API key is missing or was refused; check the key and what it may use"
}

class ContextOverflow extends Schema.TaggedError<ContextOverflow>()("ContextOverflow", fields) {
  readonly isRetryable = false
  override readonly message =
    "the conversation is too long for it; shorten the history or the input, lower maxResultSize, or set compaction"
}

class InvalidRequest extends Schema.TaggedError<InvalidRequest>()("InvalidRequest", fields) {
  readonly isRetryable = false
  override readonly message = "the provider refused the request; check the model id and its options"
}

class Missing extends Schema.TaggedError<Missing>()("Missing", fields) {
  readonly isRetryable = false
  override readonly message = "the agent has no model; give it one, or provide Model.layer"
}

class Unpriced extends Schema.TaggedError<Unpriced>()("Unpriced", fields) {
  readonly isRetryable = false
  override readonly message = "it has no price, so it may not run under a costBudget; give it one"
}

class Failed extends Schema.TaggedError<Failed>()("Failed", fields) {
  readonly isRetryable = false
  override readonly message = "its code failed"
}

const reasons = {
  RateLimited,
  Overloaded,
  Unavailable,
  Incomplete,
  Stalled,
  QuotaExhausted,
  Unauthenticated,
  ContextOverflow,
  InvalidRequest,
  Missing,
  Unpriced,
  Failed
}

/** A model call failed. One whose `reason.isRetryable` is retried. `reason._tag` is open to additions. */
export class ModelError extends Schema.TaggedError<ModelError>()("ModelError", {
  model: Schema.String,
  reason: Schema.Union(Object.values(reasons))
}) {
  override get message(): string {
    const { detail, message } = this.reason
    return `Model "${this.model}" failed: ${message}${detail === "" ? "" : ` (${detail})`}`
  }

  /** Makes one by the tag of its reason, for your own model or a test's script. */
  static of(
    reason: keyof typeof reasons,
    options: {
      readonly model?: string | undefined
      readonly detail?: string | undefined
      readonly retryAfter?: Duration.Input | undefined
      readonly cause?: unknown
    } = {}
  ): ModelError {
    const { cause, detail = "", model = "", retryAfter } = options
    const retryAfterMs = retryAfter === undefined ? Infinity : Duration.toMillis(retryAfter)
    const made = new reasons[reason]({ detail, ...(Number.isFinite(retryAfterMs) && { retryAfterMs }) })
    const error = new ModelError({ model, reason: made })
    return cause === undefined ? error : withCause(error, cause)
  }
}
