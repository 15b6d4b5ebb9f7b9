/**
 * Reads a request's body as JSON, within the server's bounds.
 */
import * as Effect from "effect/Effect"
import { describeThrown } from "../../errors/ToolError.ts"
import { header, type HttpRequest } from "./exchange.ts"
import type { Bounds } from "./limits.ts"
import { type Refusal, refuse } from "./refusal.ts"

export interface Body {
  readonly json: unknown
  readonly bytes: number
}

/** Counts brackets outside strings, so that nothing is built from a text that nests too deeply. */
const textNestsDeeperThan = (limit: number, text: string): boolean => {
  let depth = 0
  let inString = false
  for (let index = 0; index < text.length; index++) {
    const char = text[index]
    if (char === '"') inString = !inString
    else if (inString) index += char === "\\" ? 1 : 0
    else if (char === "]" || char === "}") depth--
    else if ((char === "[" || char === "{") && ++depth > limit) return true
  }
  return false
}

const parse = (text: string | undefined, { bodyBytes, jsonDepth }: Bounds): Effect.Effect<Body, Refusal> => {
  if (text === undefined) {
    const message = `The request is larger than the server's limit of ${bodyBytes} bytes`
    return refuse("InvalidRequest", message, { status: 413 })
  }
  if (textNestsDeeperThan(jsonDepth, text)) {
    return refuse("InvalidRequest", `The request's JSON nests deeper than the server's limit of ${jsonDepth} levels`)
  }
  return Effect.try({
    try: (): Body => ({ json: JSON.parse(text), bytes: text.length }),
    catch: (thrown): Refusal => ({ kind: "ParseError", message: `The body is not JSON: ${describeThrown(thrown)}` })
  })
}

/** A browser sends no JSON media type to another origin without asking first, and the server never agrees. */
export const readBody = (request: HttpRequest, bounds: Bounds): Effect.Effect<Body, Refusal> => {
  if (!/^application\/(a2a\+)?json\s*(;|$)/i.test(header(request, "content-type") ?? "")) {
    return refuse("ContentTypeNotSupported", "Send the body with Content-Type: application/json", { status: 415 })
  }
  const late = (): Effect.Effect<never, Refusal> =>
    refuse("InvalidRequest", `The body did not arrive within the server's limit of ${bounds.requestTimeout} ms`, {
      status: 408,
      headers: { connection: "close" }
    })
  return Effect.flatMap(
    Effect.timeoutOrElse(request.text(bounds.bodyBytes), { duration: bounds.requestTimeout, orElse: late }),
    (text) => parse(text, bounds)
  )
}
