/**
 * Reads the two hard parts of a card from another A2A project: where its agent is called, and its skills. Published
 * cards often stray from the specification, so each field is looked for in every spelling and shape that is in use.
 */
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Struct from "effect/Struct"
import type { Protocol, Skill } from "../../message/card.ts"
import { clip, isRecord, type JsonSchema } from "../../schema/json.ts"
import { parseAddress } from "../address.ts"
import type { CardParams } from "../extension.ts"
import type { Fields } from "../protocol.ts"

/** The failure says what is wrong with the card. */
export type Read<A> = Result.Result<A, string>

/** A field under its camelCase or its snake_case name. */
export const field = (fields: Fields, name: string): unknown =>
  fields[name] ?? fields[name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)]

export const text = (value: unknown): string | undefined =>
  Predicate.isNumber(value)
    ? String(value)
    : Predicate.isString(value) && value.trim() !== ""
      ? value.toWellFormed()
      : undefined

export const records = (value: unknown): ReadonlyArray<Fields> => (Array.isArray(value) ? value.filter(isRecord) : [])

export const toUrl = (address: string): Read<URL> => Result.mapError(parseAddress(address), (error) => error.message)

/** The first of these fields that holds some text. */
export const firstText = (fields: Fields, names: ReadonlyArray<string>): string | undefined =>
  names.map((name) => text(field(fields, name))).find(Predicate.isString)

type Interface = Pick<Protocol, "url" | "binding" | "version" | "tenant">

interface ListedInterface {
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

const toListed = (entry: unknown, version: string): ReadonlyArray<ListedInterface> => {
  const fields = isRecord(entry) ? entry : { url: entry }
  const url = firstText(fields, urlFields)?.trim()
  if (url === undefined) return []
  const binding = firstText(fields, ["protocolBinding", "transport", "binding", "protocol", "type"]) ?? "JSONRPC"
  return [{ url, binding, version: text(field(fields, "protocolVersion")) ?? version, tenant: text(fields.tenant) }]
}

const listOf = (value: unknown): ReadonlyArray<unknown> => (Array.isArray(value) ? value : [value])

/** The entries of a non-standard list that are labelled as A2A. Such lists also hold other kinds of address. */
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
export const listedInterfaces = (card: Fields): ReadonlyArray<ListedInterface> => {
  const version = text(field(card, "protocolVersion"))
  const main = { url: firstText(card, urlFields), transport: field(card, "preferredTransport") }
  const standard = [
    ...listOf(field(card, "supportedInterfaces")).flatMap((entry) => toListed(entry, version ?? "1.0")),
    ...[main, ...listOf(field(card, "additionalInterfaces"))].flatMap((entry) => toListed(entry, version ?? "0.3"))
  ]
  if (standard.length > 0) return standard
  const labelled = [card.interfaces, card.endpoints, card.services, card.protocols].flatMap(labelledEntries)
  return [card.endpoint, ...labelled].flatMap((entry) => toListed(entry, version ?? "0.3"))
}

const readBinding = (written: string): Read<Protocol["binding"]> => {
  const spelling = written.toUpperCase().replace(/A2A|TRANSPORT|PROTOCOL|[^A-Z]/g, "")
  if (spelling.includes("GRPC")) return Result.fail("gRPC")
  if (/^(HTTPS?JSON|(HTTPS?)?REST(API)?)$/.test(spelling)) return Result.succeed("HTTP+JSON")
  const isJsonRpc = /^(HTTPS?)?(JSONRPC)?(OVER)?(HTTPS?)?(SSE)?$/.test(spelling)
  return isJsonRpc ? Result.succeed("JSONRPC") : Result.fail(clip(written, 40))
}

/** Reads a URL that may lack its scheme, or be relative to `base`. */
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

/** Picks the URL, binding and version by which the agent is best called. `base` is where the card was found. */
export const chooseInterface = (card: Fields, base: URL | undefined): Read<Interface> => {
  const usable: Array<Usable> = []
  const unsupported = new Set<string>()
  let fault: string | undefined
  for (const { tenant, version, ...listed } of listedInterfaces(card)) {
    const binding = readBinding(listed.binding)
    const url = resolveUrl(listed.url, base)
    if (Result.isFailure(binding)) unsupported.add(binding.failure)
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
    unsupported.size > 0
      ? `it offers only ${[...unsupported].slice(0, 4).join(" and ")}, not JSON-RPC or HTTP+JSON`
      : "it names no endpoint (no supportedInterfaces and no url)"
  )
}

const fromParameterList = (list: ReadonlyArray<Fields>): JsonSchema | undefined => {
  const named = list.filter(({ name }) => Predicate.isString(name))
  if (named.length === 0) return undefined
  return {
    type: "object",
    properties: Object.fromEntries(
      named.map((parameter) => [parameter.name, Struct.omit(parameter, ["name", "required"])])
    ),
    required: named.filter(({ required }) => required === true).map(({ name }) => name)
  }
}

/** A schema that is only a remote `$ref`, or that describes no object, says nothing that a tool could use. */
const objectSchema = (value: unknown): JsonSchema | undefined => {
  if (!isRecord(value)) return fromParameterList(records(value))
  const isLocalRef = Predicate.isString(value.$ref) && value.$ref.startsWith("#")
  if (value.type === "object" || isRecord(value.properties) || isLocalRef) return value
  const byName = Object.entries(value).map(([name, parameter]): Fields => ({
    ...(isRecord(parameter) && parameter),
    name
  }))
  return byName.every(({ type }) => Predicate.isString(type)) ? fromParameterList(byName) : undefined
}

/** Reads a card's skills, with the schemas that our extension or another project's convention gives them. */
export const readSkills = (listed: unknown, params: CardParams | undefined): ReadonlyArray<Skill> => {
  const declared = new Map(params?.skills.map((skill) => [skill.id, skill]))
  const entries = isRecord(listed)
    ? Object.entries(listed).map(([id, skill]) => ({ id, ...(isRecord(skill) ? skill : { description: skill }) }))
    : Array.isArray(listed)
      ? listed.map((skill: unknown) => (Predicate.isString(skill) ? { id: skill } : skill))
      : []
  const taken = new Set<string>()
  const repeats = new Map<string, number>()
  return records(entries).map((skill) => {
    const id = firstText(skill, ["id", "skillId", "name", "title"]) ?? "skill"
    let name = id
    while (taken.has(name)) name = `${id}_${repeats.set(id, (repeats.get(id) ?? 1) + 1).get(id)}`
    taken.add(name)
    const description = firstText(skill, ["description", "summary", "name"])
    const { inputSchema, outputSchema } = declared.get(id) ?? {
      inputSchema: objectSchema(field(skill, "inputSchema") ?? skill.parameters),
      outputSchema: objectSchema(field(skill, "outputSchema"))
    }
    return {
      name,
      ...(description && { description }),
      ...(inputSchema && { inputSchema }),
      ...(outputSchema && { outputSchema })
    }
  })
}
