/**
 * Keeps web pages out. A page can make its visitor's browser call any server that the visitor can reach: openly, with
 * an Origin header, or by pointing a name of its own at that server, which shows in the Host header.
 */
import { isIP } from "node:net"
import { hostname } from "node:os"
import * as Effect from "effect/Effect"
import { hostOf, isLoopback } from "../address.ts"
import { header, type HttpRequest } from "./exchange.ts"
import { type Refusal, refuse } from "./refusal.ts"

const nameIn = (address: string): string => {
  const url = address.includes("://") ? address : `http://${address}`
  return URL.canParse(url) ? hostOf(new URL(url)).replace(/\.$/, "") : ""
}

const forbid = (message: string): Effect.Effect<never, Refusal> => refuse("InvalidRequest", message, { status: 403 })

/** Without `allowedHosts`, only callers on this machine have their Host checked: others use names that it cannot know. */
export const guardOrigin = (
  allowedHosts: ReadonlyArray<string> | undefined,
  publicUrl: URL | undefined,
  localUrl: URL | undefined
): ((request: HttpRequest) => Effect.Effect<void, Refusal>) => {
  const allowed = new Set([...(allowedHosts ?? []), ...(publicUrl ? [publicUrl.href] : [])].map(nameIn).filter(Boolean))
  const own = new Set(["localhost", nameIn(hostname()), localUrl?.hostname])
  const isKnown = (name: string): boolean =>
    isIP(name) !== 0 || own.has(name) || name.endsWith(".localhost") || allowed.has(name) || allowed.has("*")
  // Nearly every request has the Host of the one before, and reading it takes a URL parser.
  let lastKnown: string | undefined
  const isKnownHost = (host: string): boolean => {
    if (host !== lastKnown && isKnown(nameIn(host))) lastKnown = host
    return host === lastKnown
  }

  return (request) => {
    const origin = header(request, "origin")
    if (origin !== undefined && !allowed.has(nameIn(origin))) {
      return forbid("Web pages may not call this agent, unless their host is in the server's allowedHosts")
    }
    const host = header(request, "host")
    const isChecked = allowedHosts !== undefined || isLoopback(request.remoteAddress ?? "")
    return host === undefined || !isChecked || isKnownHost(host)
      ? Effect.void
      : forbid(`This agent is not served as ${JSON.stringify(host)}; add that to the server's allowedHosts`)
  }
}
