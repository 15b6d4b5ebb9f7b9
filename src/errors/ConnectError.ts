import * as Schema from "effect/Schema"
import { Protocol, Unauthorized, Unreachable } from "./ToolError.ts"

export class InvalidAddress extends Schema.TaggedError<InvalidAddress>()("InvalidAddress", {
  detail: Schema.String,
  /** How to mend it. Default: the forms of an agent's address. */
  advice: Schema.optionalKey(Schema.String)
}) {
  readonly isRetryable = false
  override get message(): string {
    const advice = this.advice ?? "write it as a2a://host:port, a2as://host:port or an http(s) URL"
    return `the address is malformed (${this.detail}); ${advice}`
  }
}

export class InvalidCard extends Schema.TaggedError<InvalidCard>()("InvalidCard", { detail: Schema.String }) {
  readonly isRetryable = false
  override get message(): string {
    return `its agent card cannot be used: ${this.detail}`
  }
}

export class AddressInUse extends Schema.TaggedError<AddressInUse>()("AddressInUse", {}) {
  readonly isRetryable = true
  override readonly message =
    "the port is already in use (EADDRINUSE); stop what holds it, or use port 0 for a free one"
}

export class CannotListen extends Schema.TaggedError<CannotListen>()("CannotListen", { detail: Schema.String }) {
  readonly isRetryable = false
  override get message(): string {
    return `the server cannot listen there: ${this.detail}`
  }
}

/** An agent could not be found at an address, or served on one. `reason._tag` is open to additions. */
export class ConnectError extends Schema.TaggedError<ConnectError>()("ConnectError", {
  address: Schema.String,
  reason: Schema.Union([InvalidAddress, InvalidCard, Unreachable, Unauthorized, Protocol, AddressInUse, CannotListen])
}) {
  override get message(): string {
    return `Cannot use "${this.address}": ${this.reason.message}`
  }
}
