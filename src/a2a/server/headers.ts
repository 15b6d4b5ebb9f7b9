import * as Tracer from "effect/Tracer"
import { isCredential } from "../../call/options.ts"
import { extensionUri } from "../extension.ts"
import { type Caller, header } from "./exchange.ts"

const transport =
  /^(:.*|host|connection|keep-alive|te|trailer|transfer-encoding|upgrade|expect|via|date|range|pragma|priority|origin|referer|user-agent|cache-control|last-event-id|traceparent|tracestate|baggage|forwarded|x-real-ip|accept(-.*)?|(content|if|sec|proxy|x-forwarded|(x-)?a2a)-.*)$/

// Nobody declared a header to be metadata, so one that only looks like a secret is left out too.
const secret =
  /(^|[-_])(auth|authentication|\w*token|\w*secret|password|credentials?|(?<!idempotency-)key|signature|jwt|assertion|dpop|session)($|[-_](?!id$))/

/** A task's metadata: the keys that the caller declared, and each other header that is neither a secret nor HTTP's own. */
export const readMetadata = (
  caller: Caller,
  declared: Readonly<Record<string, string>> = {},
  credentialHeader?: string
): Record<string, string> => {
  const copies = new Set(Object.keys(declared).map((key) => key.toLowerCase()))
  const fromHeaders = Object.keys(caller.headers)
    .filter((name) => !transport.test(name) && !isCredential(name) && !secret.test(name) && !copies.has(name))
    .map((name) => [name, header(caller, name) ?? ""] as const)
  const kept = Object.entries(declared).filter(([key]) => key.toLowerCase() !== credentialHeader)
  return Object.fromEntries([...fromHeaders, ...kept])
}

export const asksForExtension = (caller: Caller): boolean =>
  ["a2a-extensions", "x-a2a-extensions"].some((name) => header(caller, name)?.includes(extensionUri))

const traceparent = /^(?!ff)[\da-f]{2}-(?!0{32})([\da-f]{32})-(?!0{16})([\da-f]{16})-([\da-f]{2})(-|$)/

/** The span that a W3C `traceparent` names. A malformed one is ignored, as that standard asks. */
export const readParentSpan = (caller: Caller): Tracer.ExternalSpan | undefined => {
  const [, traceId, spanId, flags = "00"] = traceparent.exec(header(caller, "traceparent") ?? "") ?? []
  if (traceId === undefined || spanId === undefined) return undefined
  return Tracer.externalSpan({ traceId, spanId, sampled: (Number.parseInt(flags, 16) & 1) === 1 })
}
