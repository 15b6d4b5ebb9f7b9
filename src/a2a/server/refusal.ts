/**
 * The errors with which the server refuses a request.
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { clip } from "../../schema/json.ts"
import type { errorCodes } from "../protocol.ts"

/** An A2A error, which each binding writes in its own way. */
export interface Refusal {
  readonly kind: keyof typeof errorCodes
  readonly message: string
  /** Set when the fault is in the HTTP request itself, whatever the binding. */
  readonly status?: number
  readonly headers?: Readonly<Record<string, string>>
}

/** Fails with a refusal. `message` may quote the request, so it is cut to 1,000 characters. */
export const refuse = (
  kind: Refusal["kind"],
  message: string,
  http?: Pick<Refusal, "status" | "headers">
): Effect.Effect<never, Refusal> => Effect.fail({ kind, message: clip(message, 1000), ...http })

export const noPush: Effect.Effect<never, Refusal> = refuse(
  "PushNotificationNotSupported",
  "This agent sends no push notifications; stream or poll instead"
)

/** Decodes part of a request, and refuses it with the path and the rule that it broke. */
export const decoder = <A, I>(
  what: string,
  schema: Schema.Codec<A, I>
): ((input: unknown) => Effect.Effect<A, Refusal>) => {
  const decode = Schema.decodeUnknownEffect(schema)
  return (input) =>
    Effect.catch(decode(input), ({ message }) => refuse("InvalidParams", `Invalid ${what}: ${message.slice(0, 500)}`))
}

/** The refusal as a `google.rpc.ErrorInfo`. */
export const toErrorInfo = ({ kind }: Refusal): Readonly<Record<string, string>> => ({
  "@type": "type.googleapis.com/google.rpc.ErrorInfo",
  reason: kind.replace(/(?<=.)[A-Z]/g, "_$&").toUpperCase(),
  domain: kind === "Busy" ? "effect-troupe" : "a2a-protocol.org"
})
