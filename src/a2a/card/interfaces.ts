/**
 * Finds where and how an A2A card's agent is best called.
 */
import * as Result from "effect/Result"
import type { Protocol } from "../../message/card.ts"
import { clip, isRecord } from "../../schema/json.ts"
import { field, type Fields, firstText, type Read, records, text, toUrl } from "./fields.ts"

type Interface = Pick<Protocol, "url" | "binding" | "version" | "tenant">

interface Offer {
  readonly url: string
  readonly binding: string
  readonly version: string
  readonly tenant: string | undefined
}

const urlFields = [
  "url",
  "endpoint",
  "a2aEndpoint",
  "a2aUrl",
  "endpointUrl",
  "serviceEndpoint",
  "serviceUrl",
  "baseUrl"
]

const toOffers = (entry: unknown, version: string): ReadonlyArray<Offer> => {
  const fields = isRecord(entry) ? entry : { url: entry }
  const url = firstText(fields, urlFields)?.trim()
  if (url === undefined) return []
  const binding = firstText(fields, ["protocolBinding", "transport", "binding", "protocol", "type"]) ?? "JSONRPC"
  return [{ url, binding, version: text(field(fields, "protocolVersion")) ?? version, tenant: text(fields.tenant) }]
}

const listOf = (value: unknown): ReadonlyArray<unknown> => (Array.isArray(value) ? value : [value])

/** Lists that the specification does not know hold all kinds of addresses, so only those labelled as A2A count. */
const labelledEntries = (list: unknown): ReadonlyArray<Fields> => {
  const entries: ReadonlyArray<Fields> = isRecord(list)
    ? Object.entries(list).map(([name, entry]) => ({ ...(isRecord(entry) ? entry : { url: entry }), name }))
    : records(list)
  return entries.filter((entry) =>
    ["name", "type", "protocol", "transport", "protocolBinding"].some((key) =>
      /^(a2a|json.?rpc|rpc$)/i.test(text(field(entry, key)) ?? "")
    )
  )
}

/** Every endpoint that a card names: those in the specification's fields or, failing that, in any other. */
export const offersOf = (card: Fields): ReadonlyArray<Offer> => {
  const version = text(field(card, "protocolVersion"))
  const main = { url: firstText(card, urlFields), transport: field(card, "preferredTransport") }
  const standard = [
    ...listOf(field(card, "supportedInterfaces")).flatMap((entry) => toOffers(entry, version ?? "1.0")),
    ...[main, ...listOf(field(card, "additionalInterfaces"))].flatMap((entry) => toOffers(entry, version ?? "0.3"))
  ]
  if (standard.length > 0) return standard
  const labelled = [card.interfaces, card.endpoints, card.services, card.protocols].flatMap(labelledEntries)
  return [card.endpoint, ...labelled].flatMap((entry) => toOffers(entry, version ?? "0.3"))
}

const readBinding = (written: string): Read<Protocol["binding"]> => {
  const spelling = written.toUpperCase().replace(/A2A|TRANSPORT|PROTOCOL|[^A-Z]/g, "")
  if (spelling.includes("GRPC")) return Result.fail("gRPC")
  if (/^(HTTPS?JSON|(HTTPS?)?REST(API)?)$/.test(spelling)) return Result.succeed("HTTP+JSON")
  const isJsonRpc = /^(HTTPS?)?(JSONRPC)?(OVER)?(HTTPS?)?(SSE)?$/.test(spelling)
  return isJsonRpc ? Result.succeed("JSONRPC") : Result.fail(clip(written, 40))
}

const resolveUrl = (written: string, base: URL | undefined): Read<URL> => {
  const shown = JSON.stringify(clip(written.replace(/\/\/[^/]*@/, "//…@"), 200))
  if (/^[^?#]*[{}<>]|^[A-Z][A-Z\d_]*$/.test(written)) return Result.fail(`its URL ${shown} is a placeholder`)
  if (/^([\w.-]+:\d+|localhost)(\/|$)/.test(written)) {
    return toUrl(`${/^[^/]*:443(\/|$)/.test(written) ? "https" : "http"}://${written}`)
  }
  if (/^([a-z\d-]+\.)+(?!json$|html$|php$)[a-z]{2,}(\/|$)/.test(written)) return toUrl(`https://${written}`)
  if (!/^([./]|[a-z][\w./-]*$)/.test(written)) return toUrl(written)
  if (base === undefined) return Result.fail(`its URL ${shown} is relative; connect to the agent's address instead`)
  const folder = base.origin + base.pathname.replace(/\/?$/, "/")
  return toUrl(URL.canParse(written, folder) ? new URL(written, folder).href : written)
}

interface Usable {
  readonly found: Interface
  /** A version that we do not know is tried last, and as 1.0: some cards give the agent's own version there. */
  readonly isKnown: boolean
}

/** The card's first binding, as the specification asks, in the later version if it has both. */
const preferred = (usable: ReadonlyArray<Usable>): Interface | undefined => {
  const known = usable.filter(({ isKnown }) => isKnown)
  const offered = (known.length > 0 ? known : usable).map(({ found }) => found)
  const [first] = offered
  return offered.find(({ binding, version }) => binding === first?.binding && version === "1.0") ?? first
}

/** `base` is where the card was found. */
export const chooseInterface = (card: Fields, base: URL | undefined): Read<Interface> => {
  const usable: Array<Usable> = []
  const unspoken = new Set<string>()
  let fault: string | undefined
  for (const { tenant, version, ...offer } of offersOf(card)) {
    const binding = readBinding(offer.binding)
    const url = resolveUrl(offer.url, base)
    if (Result.isFailure(binding)) unspoken.add(binding.failure)
    else if (Result.isFailure(url)) fault ??= url.failure
    else {
      // A server that binds every interface often publishes that address, which nobody can call.
      if (base && ["0.0.0.0", "[::]"].includes(url.success.hostname)) url.success.hostname = base.hostname
      const [, major, minor = "0"] = /^\s*(?:a2a\W?)?v?(\d+)(?:\.(\d+))?/i.exec(version) ?? []
      const found: Interface = {
        url: url.success.href,
        binding: binding.success,
        version: major === "0" ? "0.3" : "1.0",
        ...(tenant && { tenant })
      }
      usable.push({ found, isKnown: major === "0" || (major === "1" && minor === "0") })
    }
  }
  const best = preferred(usable)
  if (best !== undefined) return Result.succeed(best)
  if (fault !== undefined) return Result.fail(fault)
  return Result.fail(
    unspoken.size > 0
      ? `it offers only ${[...unspoken].slice(0, 4).join(" and ")}, not JSON-RPC or HTTP+JSON`
      : "it names no endpoint (no supportedInterfaces and no url)"
  )
}
