import * as Formatter from "effect/Formatter"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { Failed, ToolReason } from "./toolReasons.ts"

/** A tool call failed. Its message is written for a model to read; `reason._tag` is open to additions. */
export class ToolError extends Schema.TaggedError<ToolError>()("ToolError", {
  tool: Schema.String,
  reason: ToolReason
}) {
  override get message(): string {
    return `Tool "${this.tool}" failed: ${this.reason.message}`
  }
}

/** Attaches a cause outside the error's schema, so that it is never stored or sent to another process. */
export const withCause = <E extends Error>(error: E, cause: unknown): E =>
  Object.defineProperty(error, "cause", { value: cause, configurable: true, writable: true })

/** What anything thrown has to say for itself, without its stack. */
export const describeThrown = (thrown: unknown): string => {
  if (Predicate.isString(thrown)) return thrown
  if (Predicate.hasProperty(thrown, "message") && Predicate.isString(thrown.message) && thrown.message !== "") {
    return thrown.message
  }
  if (!Predicate.isError(thrown)) return Formatter.format(thrown)
  // A tagged error often has fields and no message.
  const fields = Object.entries(thrown).filter(([key]) => !["_tag", "name", "stack", "cause"].includes(key))
  return fields.length === 0 ? thrown.name : `${thrown.name} ${Formatter.format(Object.fromEntries(fields))}`
}

const codeOf = (thrown: unknown): string | undefined => {
  if (!Predicate.isObject(thrown)) return undefined
  // A failure keeps the code that it began with, through however many tools pass it on.
  if (thrown.reason instanceof Failed) return thrown.reason.code ?? thrown.reason._tag
  const code = thrown.code ?? (Predicate.hasProperty(thrown.reason, "_tag") ? thrown.reason._tag : thrown._tag)
  return Predicate.isString(code) || Predicate.isNumber(code) ? String(code) : undefined
}

/**
 * Reads what a tool's code threw as that tool's failure. A nested call's error is wrapped like any other:
 * that the inner call never acted says nothing of the outer one.
 */
export const toToolError = (tool: string, thrown: unknown): ToolError => {
  if (thrown instanceof ToolError && thrown.tool === tool) return thrown
  const code = codeOf(thrown)
  const reason = new Failed({ detail: describeThrown(thrown), ...(code !== undefined && { code }) })
  return withCause(new ToolError({ tool, reason }), thrown)
}
