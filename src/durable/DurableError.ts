import * as Schema from "effect/Schema"

const reasons = [
  "FileInUse",
  "NewerFormat",
  "Damaged",
  "Unavailable",
  "UnknownAgent",
  "UnknownRun",
  "RunIdReused",
  "UnknownRequest",
  "AlreadyAnswered",
  "InvalidInput"
] as const

/** The store refused something, and changed nothing. `reason._tag` is open to additions. */
export class DurableError extends Schema.TaggedError<DurableError>()("DurableError", {
  reason: Schema.Struct({ _tag: Schema.Literals(reasons), message: Schema.String })
}) {
  override get message(): string {
    return this.reason.message
  }
}

export const refusal = (_tag: (typeof reasons)[number], message: string): DurableError =>
  new DurableError({ reason: { _tag, message } })
