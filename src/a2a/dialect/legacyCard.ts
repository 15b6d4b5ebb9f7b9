/**
 * What a client of A2A 0.3 looks for on a card.
 */
import { isRecord, mapValues } from "../../schema/json.ts"
import type { Protocol } from "../../message/card.ts"
import type { Fields } from "../protocol.ts"

/** The fields of a 1.0 card that 0.3 writes in another way. */
interface CurrentCard {
  readonly supportedInterfaces?: ReadonlyArray<object> | undefined
  readonly securitySchemes?: Fields | undefined
  readonly securityRequirements?: ReadonlyArray<unknown> | undefined
}

const schemeTypes = {
  apiKeySecurityScheme: "apiKey",
  httpAuthSecurityScheme: "http",
  oauth2SecurityScheme: "oauth2",
  openIdConnectSecurityScheme: "openIdConnect",
  mtlsSecurityScheme: "mutualTLS"
}

/** Both versions use the key `securitySchemes`, so a scheme holds both spellings side by side. */
const withLegacyScheme = (scheme: unknown): unknown => {
  if (!isRecord(scheme)) return scheme
  for (const [key, type] of Object.entries(schemeTypes)) {
    const wrapped = scheme[key]
    if (!isRecord(wrapped)) continue
    const { location, ...fields } = wrapped
    return { ...scheme, ...fields, type, ...(location !== undefined && { in: location }) }
  }
  return scheme
}

const legacyRequirement = (requirement: unknown): Fields =>
  isRecord(requirement) && isRecord(requirement.schemes)
    ? mapValues(requirement.schemes, (scopes) => (isRecord(scopes) ? (scopes.list ?? []) : []))
    : {}

/** The fields to spread over a 1.0 card so that it serves both versions. `urls` has each binding's endpoint. */
export const legacyCardFields = (card: CurrentCard, urls: Readonly<Record<Protocol["binding"], string>>): Fields => {
  const offered = Object.entries(urls)
  return {
    protocolVersion: "0.3.0",
    url: urls.JSONRPC,
    preferredTransport: "JSONRPC",
    additionalInterfaces: offered.map(([transport, url]) => ({ url, transport })),
    supportedInterfaces: [
      ...(card.supportedInterfaces ?? []),
      ...offered.map(([protocolBinding, url]) => ({ url, protocolBinding, protocolVersion: "0.3" }))
    ],
    ...(card.securitySchemes && { securitySchemes: mapValues(card.securitySchemes, withLegacyScheme) }),
    ...(card.securityRequirements && { security: card.securityRequirements.map(legacyRequirement) })
  }
}
