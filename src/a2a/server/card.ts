import { createHash } from "node:crypto"
import type { AgentCard } from "../../message/card.ts"
import { toEndpoint } from "../address.ts"
import { legacyCardFields } from "../dialect/legacyCard.ts"
import { type CardParams, extensionUri } from "../extension.ts"
import { securityFields, type SecurityScheme } from "./authenticate.ts"
import { header, type HttpReply, type HttpRequest } from "./exchange.ts"

/** The card of an agent that is served at `url`. */
export const servedAt = (card: AgentCard, url: URL): AgentCard => ({
  ...card,
  endpoint: toEndpoint(url),
  protocol: { url: url.href, binding: "JSONRPC", version: "1.0", streaming: true, extension: true }
})

const modes = ["text/plain", "application/json"]

/** What the card says of the server, as opposed to the agent. */
export interface Offer {
  readonly legacy: boolean
  readonly scheme: SecurityScheme | undefined
}

const toWireCard = (card: AgentCard, { legacy, scheme }: Offer, url: string): object => {
  const { agentId, defaultSkill, description, name, skills, version } = card
  const urls = { JSONRPC: url, "HTTP+JSON": url.replace(/\/$/, "") }
  const params: CardParams = {
    agentId,
    defaultSkill,
    skills: skills.map(({ inputSchema, name: id, outputSchema }) => ({ id, inputSchema, outputSchema }))
  }
  const extension = { uri: extensionUri, description: "Typed skills and call trees", required: false, params }
  const current = {
    name,
    description,
    version,
    supportedInterfaces: Object.entries(urls).map(([protocolBinding, url]) => ({
      url,
      protocolBinding,
      protocolVersion: "1.0"
    })),
    ...(scheme && securityFields(scheme)),
    capabilities: { streaming: true, pushNotifications: false, extensions: [extension] },
    defaultInputModes: modes,
    defaultOutputModes: modes,
    skills: skills.map((skill) => ({
      id: skill.name,
      name: skill.name,
      description: skill.description || skill.name,
      tags: [skill.name]
    }))
  }
  return legacy ? { ...current, ...legacyCardFields(current, urls) } : current
}

/** Answers requests for the card. `since` is when it last changed, and `url` is where that caller should send calls. */
export const publishCard = (
  card: AgentCard,
  offer: Offer,
  since: number
): ((request: HttpRequest, url: string) => HttpReply) => {
  const modified = new Date(since).toUTCString()
  let latest:
    | { readonly url: string; readonly legacy: boolean; readonly body: string; readonly etag: string }
    | undefined
  return (request, url) => {
    // The 0.3 form of a security scheme would hide the 1.0 form from the official SDK's resolver.
    const legacy = offer.legacy && !(offer.scheme && header(request, "a2a-version")?.startsWith("1."))
    if (latest?.url !== url || latest.legacy !== legacy) {
      const body = JSON.stringify(toWireCard(card, { ...offer, legacy }, url))
      latest = { url, legacy, body, etag: `"${createHash("sha256").update(body).digest("base64url")}"` }
    }
    const headers = { etag: latest.etag, "last-modified": modified, "cache-control": "max-age=60", vary: "a2a-version" }
    const isFresh =
      header(request, "if-none-match")?.includes(latest.etag) ?? header(request, "if-modified-since") === modified
    return isFresh
      ? { status: 304, headers, body: "" }
      : { status: 200, headers: { ...headers, "content-type": "application/json" }, body: latest.body }
  }
}
