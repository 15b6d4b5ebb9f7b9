import * as Schema from "effect/Schema"
import { Usage } from "../message/usage.ts"
import { TimedOut } from "./toolReasons.ts"

/** A run ended without an answer. `reason._tag` is open to additions. */
export class RunError extends Schema.TaggedError<RunError>()("RunError", {
  reason: Schema.Union([TimedOut]),
  usage: Usage
}) {
  override get message(): string {
    return `The run failed: ${this.reason.message}`
  }
}
