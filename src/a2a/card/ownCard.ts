/**
 * Reads a card in our own shape, as `AgentCard.make` and `readCard` give it or as a user writes it by hand.
 */
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { make } from "../../agent/AgentCard.ts"
import type { AgentCard, Endpoint } from "../../message/card.ts"
import { addressOf, hostOf, portOf, toEndpoint } from "../address.ts"
import { optional } from "../protocol.ts"
import { type Fields, type Read, toUrl } from "./fields.ts"

const AnySchema = optional(Schema.Record(Schema.String, Schema.Unknown))

const decodeOwn = Schema.decodeUnknownResult(
  Schema.Struct({
    agentId: Schema.String,
    name: optional(Schema.String),
    version: optional(Schema.String),
    description: optional(Schema.String),
    defaultSkill: optional(Schema.String),
    skills: optional(
      Schema.Array(
        Schema.Struct({
          name: Schema.String,
          description: optional(Schema.String),
          inputSchema: AnySchema,
          outputSchema: AnySchema
        })
      )
    ),
    endpoint: optional(
      Schema.Struct({ address: optional(Schema.String), host: optional(Schema.String), port: optional(Schema.Finite) })
    ),
    protocol: optional(
      Schema.Struct({
        url: Schema.String,
        binding: Schema.String,
        version: Schema.String,
        tenant: Schema.optional(Schema.String),
        streaming: Schema.Boolean,
        extension: Schema.Boolean
      })
    )
  })
)

const isSpoken = Schema.is(
  Schema.Struct({ binding: Schema.Literals(["JSONRPC", "HTTP+JSON"]), version: Schema.Literals(["1.0", "0.3"]) })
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

export const readOwn = (raw: Fields, base: URL | undefined): Read<AgentCard> =>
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
    if (!own.protocol) return card
    if (isSpoken(own.protocol)) return { ...card, protocol: own.protocol }
    // A later release may have chosen a way that this one lacks. The first call then looks for another at the endpoint.
    if (addressOf(card.endpoint) !== undefined) return card
    return yield* Result.fail("it has no endpoint, and its protocol is not JSONRPC or HTTP+JSON in version 1.0 or 0.3")
  })
