/**
 * Keeps web pages out. A page can make its visitor's browser call any server that the visitor can reach: openly, with
 * an Origin header, or by pointing a name of its own at that server, which shows in the Host header.
 */
import { isIP } from "node:net"
import { hostname } from "node:os"
import { hostOf } from "../message/card.ts"
import { header, type HttpRequest } from "./exchange.ts"
import { isLoopback } from "./port.ts"

const nameIn = (address: string): string => {
  const url = address.includes("://") ? address : `http://${address}`
  return URL.canParse(url) ? hostOf(new URL(url)).replace(/\.$/, "") : ""
}

/**
 * Makes a check that returns why a request is forbidden, or `undefined` if it may pass. Without `allowedHosts`, the Host
 * header is checked only for callers on this machine, since remote callers use names that the server cannot know.
 */
export const guardOrigin = (
  allowedHosts: ReadonlyArray<string> | undefined,
  publicUrl: URL | undefined,
  localUrl: URL | undefined
): ((request: HttpRequest) => string | undefined) => {
  const allowed = new Set([...(allowedHosts ?? []), ...(publicUrl ? [publicUrl.href] : [])].map(nameIn).filter(Boolean))
  const own = new Set(["localhost", nameIn(hostname()), localUrl?.hostname])
  const isKnown = (name: string): boolean =>
    isIP(name) !== 0 || own.has(name) || name.endsWith(".localhost") || allowed.has(name) || allowed.has("*")
  // Caches the last Host that passed. Nearly every request repeats it, and checking one takes a URL parser.
  let lastKnown: string | undefined
  const isKnownHost = (host: string): boolean => {
    if (host !== lastKnown && isKnown(nameIn(host))) lastKnown = host
    return host === lastKnown
  }

  return (request) => {
    const origin = header(request, "origin")
    if (origin !== undefined && !allowed.has(nameIn(origin))) {
      return "Web pages may not call this agent, unless their host is in the server's allowedHosts"
    }
    const host = header(request, "host")
    const isChecked = allowedHosts !== undefined || isLoopback(request.remoteAddress ?? "")
    return host === undefined || !isChecked || isKnownHost(host)
      ? undefined
      : `This agent is not served as ${JSON.stringify(host)}; add that to the server's allowedHosts`
  }
}
