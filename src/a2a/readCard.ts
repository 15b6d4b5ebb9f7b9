/**
 * Reads agent cards as people write them: our own, and those of any version of A2A.
 */
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { make } from "../agent/AgentCard.ts"
import { describeThrown } from "../call/ToolError.ts"
import type { AgentCard, Endpoint, Protocol, Skill } from "../message/card.ts"
import { clip, isRecord, type JsonSchema, kindOf } from "../schema/json.ts"
import { addressOf, hostOf, parseAddress, portOf, toEndpoint } from "./address.ts"
import { CardParams, extensionUri } from "./extension.ts"

type Fields = Record<string, unknown>
type Read<A> = Result.Result<A, string>

/** A field under its camelCase or its snake_case name. */
const field = (fields: Fields, name: string): unknown =>
  fields[name] ?? fields[name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)]

const text = (value: unknown): string | undefined =>
  Predicate.isNumber(value) ? String(value) : Predicate.isString(value) && value.trim() !== "" ? value : undefined

const records = (value: unknown): ReadonlyArray<Fields> => (Array.isArray(value) ? value.filter(isRecord) : [])

const toUrl = (address: string): Read<URL> => Result.mapError(parseAddress(address), (error) => error.message)

// Our own cards

const maybe = <S extends Schema.Top>(schema: S): Schema.optional<Schema.NullOr<S>> =>
  Schema.optional(Schema.NullOr(schema))
const AnySchema = maybe(Schema.Record(Schema.String, Schema.Unknown))

const decodeOwn = Schema.decodeUnknownResult(
  Schema.Struct({
    agentId: Schema.String,
    name: maybe(Schema.String),
    version: maybe(Schema.String),
    description: maybe(Schema.String),
    defaultSkill: maybe(Schema.String),
    skills: maybe(
      Schema.Array(
        Schema.Struct({
          name: Schema.String,
          description: maybe(Schema.String),
          inputSchema: AnySchema,
          outputSchema: AnySchema
        })
      )
    ),
    endpoint: maybe(
      Schema.Struct({ address: maybe(Schema.String), host: maybe(Schema.String), port: maybe(Schema.Finite) })
    ),
    protocol: maybe(
      Schema.Struct({
        url: Schema.String,
        binding: Schema.Literals(["JSONRPC", "HTTP+JSON"]),
        version: Schema.Literals(["1.0", "0.3"]),
        tenant: Schema.optional(Schema.String),
        streaming: Schema.Boolean,
        extension: Schema.Boolean
      })
    )
  })
)

const completeEndpoint = (endpoint: Endpoint): Read<Endpoint> => {
  const address = addressOf(endpoint)
  if (address !== undefined) {
    return Result.map(toUrl(address), (url) => ({ address, host: hostOf(url), port: portOf(url) }))
  }
  return endpoint.host || endpoint.port
    ? Result.fail(`its endpoint ${JSON.stringify(endpoint)} needs an address, or both a host and a port`)
    : Result.succeed({})
}

const readOwn = (raw: Fields, base: URL | undefined): Read<AgentCard> =>
  Result.gen(function* () {
    const own = yield* Result.mapError(decodeOwn(raw), (error) => error.message.replace(/\s+/g, " "))
    const { address, host, port } = own.endpoint ?? {}
    const written = { address: address ?? undefined, host: host ?? undefined, port: port ?? undefined }
    if (own.protocol) yield* toUrl(own.protocol.url)
    const card = make({
      agentId: own.agentId,
      name: own.name ?? undefined,
      version: own.version ?? undefined,
      description: own.description ?? undefined,
      defaultSkill: own.defaultSkill || undefined,
      skills: own.skills?.map(({ description, inputSchema, name, outputSchema }) => ({
        name,
        ...(Predicate.isString(description) && { description }),
        ...(inputSchema && { inputSchema }),
        ...(outputSchema && { outputSchema })
      })),
      endpoint: base ? toEndpoint(base) : yield* completeEndpoint(written)
    })
    return own.protocol ? { ...card, protocol: own.protocol } : card
  })

// A2A cards

type Interface = Pick<Protocol, "url" | "binding" | "version" | "tenant">

const bindings = new Map<string, Protocol["binding"]>([
  ["JSONRPC", "JSONRPC"],
  ["JSONRPCHTTP", "JSONRPC"],
  ["HTTP", "JSONRPC"],
  ["HTTPJSON", "HTTP+JSON"],
  ["REST", "HTTP+JSON"]
])

const resolveUrl = (written: string, base: URL | undefined): Read<URL> => {
  if (/^[\w.-]+:\d+(\/|$)/.test(written)) return toUrl(`http://${written}`)
  const isRelative = /^([./]|[a-z][\w/-]*$)/.test(written)
  if (base === undefined || !isRelative) return toUrl(written)
  return toUrl(new URL(written, base.origin + base.pathname.replace(/\/?$/, "/")).href)
}

const readInterface = (entry: Fields, version: string, base: URL | undefined): Read<Interface> => {
  const written = text(field(entry, "protocolBinding") ?? entry.transport ?? entry.type) ?? "JSONRPC"
  const spelling = written.toUpperCase().replace(/[^A-Z]/g, "")
  const binding = bindings.get(spelling)
  if (binding === undefined) {
    return Result.fail(`it offers only ${spelling === "GRPC" ? "gRPC" : clip(written, 40)}, not JSON-RPC or HTTP+JSON`)
  }
  const tenant = text(entry.tenant)
  return Result.map(resolveUrl(text(entry.url)?.trim() ?? "", base), (url) => {
    // A server that binds every interface often publishes that address, which nobody can call.
    if (base && (url.hostname === "0.0.0.0" || url.hostname === "[::]")) url.hostname = base.hostname
    const isLegacy = /^v?0/.test(text(field(entry, "protocolVersion")) ?? version)
    return { url: url.href, binding, version: isLegacy ? "0.3" : "1.0", ...(tenant && { tenant }) }
  })
}

const rank = ({ binding, version }: Interface): number => (version === "1.0" ? 0 : 2) + (binding === "JSONRPC" ? 0 : 1)

const chooseInterface = (raw: Fields, base: URL | undefined): Read<Interface> => {
  const version = text(field(raw, "protocolVersion"))
  const named = (entries: unknown): ReadonlyArray<Fields> => records(entries).filter(({ url }) => text(url))
  const main = { url: raw.url ?? raw.endpoint, transport: field(raw, "preferredTransport") }
  const offered = [
    ...named(field(raw, "supportedInterfaces")).map((entry) => readInterface(entry, version ?? "1.0", base)),
    ...named([main, ...records(field(raw, "additionalInterfaces"))]).map((entry) =>
      readInterface(entry, version ?? "0.3", base)
    )
  ]
  const [best] = offered
    .flatMap((read) => (Result.isSuccess(read) ? [read.success] : []))
    .sort((a, b) => rank(a) - rank(b))
  if (best !== undefined) return Result.succeed(best)
  const faults = offered.flatMap((read) => (Result.isFailure(read) ? [read.failure] : []))
  return Result.fail(
    faults.find((fault) => !fault.startsWith("it offers only")) ??
      faults[0] ??
      "it names no endpoint (no supportedInterfaces and no url)"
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
  return value.type === "object" || isRecord(value.properties) || isLocalRef ? value : undefined
}

const readSkills = (listed: unknown, params: CardParams | undefined): ReadonlyArray<Skill> => {
  const declared = new Map(params?.skills.map((skill) => [skill.id, skill]))
  const entries = isRecord(listed)
    ? Object.entries(listed).map(([id, skill]) => ({ id, ...(isRecord(skill) ? skill : { description: skill }) }))
    : Array.isArray(listed)
      ? listed.map((skill: unknown) => (Predicate.isString(skill) ? { id: skill } : skill))
      : []
  const taken = new Set<string>()
  const repeats = new Map<string, number>()
  return records(entries).map((skill) => {
    const id = text(skill.id) ?? text(skill.name) ?? "skill"
    let name = id
    while (taken.has(name)) name = `${id}_${repeats.set(id, (repeats.get(id) ?? 1) + 1).get(id)}`
    taken.add(name)
    const description = text(skill.description) ?? text(skill.name)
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

const slug = (name: string): string =>
  name
    .normalize("NFKC")
    .toLowerCase()
    .match(/[\p{L}\p{M}\p{N}]+/gu)
    ?.join("-") ?? "agent"

const isCardParams = Schema.is(CardParams)

const readA2a = (raw: Fields, base: URL | undefined): Read<AgentCard> => {
  const name = text(raw.name) ?? text(raw.id)
  if (name === undefined) return Result.fail("it has no name, so it is not an agent card")
  const listed: ReadonlyArray<unknown> = Array.isArray(raw.capabilities) ? raw.capabilities : []
  const capabilities = isRecord(raw.capabilities) ? raw.capabilities : { streaming: listed.includes("streaming") }
  const extension = records(capabilities.extensions).find(({ uri }) => uri === extensionUri)
  const params = isCardParams(extension?.params) ? extension.params : undefined
  const skills = readSkills(raw.skills, params)
  const description = Predicate.isString(raw.description) ? raw.description : name
  return Result.map(chooseInterface(raw, base), (chosen) => ({
    ...make({
      agentId: params?.agentId ?? slug(name),
      name,
      version: text(raw.version),
      description,
      skills: skills.length > 0 || params ? skills : [{ name: "ask", description }],
      defaultSkill: params?.defaultSkill,
      endpoint: toEndpoint(base ?? new URL(chosen.url))
    }),
    protocol: { ...chosen, streaming: capabilities.streaming === true, extension: extension !== undefined }
  }))
}

const isOwn = (raw: Fields): boolean =>
  isRecord(raw.endpoint)
    ? "agentId" in raw || !("url" in raw || field(raw, "supportedInterfaces"))
    : "agentId" in raw && !(raw.url ?? raw.endpoint ?? field(raw, "supportedInterfaces"))

const withoutWellKnown = (url: URL): URL =>
  new URL(url.origin + url.pathname.replace(/\/\.well-known\/agent(-card)?\.json$/, ""))

/**
 * Reads a card, or its JSON text, as plain JSON that shares nothing with `raw`. `base` is where it was found, which
 * becomes its endpoint. The failure says what is wrong with it.
 */
export const readCard = (raw: unknown, base?: URL): Result.Result<AgentCard, string> =>
  Result.flatMap(
    Result.try({
      try: (): Read<AgentCard> => {
        const json = Predicate.isString(raw) ? raw.replace(/^\uFEFF/, "") : (JSON.stringify(raw) ?? "null")
        const card: unknown = JSON.parse(json)
        if (!isRecord(card)) return Result.fail(`it must be an object, not ${kindOf(card ?? raw)}`)
        return (isOwn(card) ? readOwn : readA2a)(card, base && withoutWellKnown(base))
      },
      catch: (thrown) => (thrown instanceof SyntaxError ? `it is not JSON (${thrown.message})` : describeThrown(thrown))
    }),
    (read) => read
  )
