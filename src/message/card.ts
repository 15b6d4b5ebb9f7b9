/**
 * The card that describes an agent, in our own shape. `a2a/card/` reads A2A's cards into it.
 */
import type { JsonSchema } from "../schema/compile.ts"

/** One thing that an agent can be asked to do. Without an `inputSchema` it takes `{ message }`. */
export interface Skill {
  readonly name: string
  readonly description?: string | undefined
  readonly inputSchema?: JsonSchema | undefined
  readonly outputSchema?: JsonSchema | undefined
}

/** Where to find an agent: an `address`, or a `host` and a `port`. Empty for an agent that is not served. */
export interface Endpoint {
  readonly address?: string | undefined
  readonly host?: string | undefined
  readonly port?: number | undefined
}

/** How an agent is called, as its published card says. */
export interface Protocol {
  readonly url: string
  readonly binding: "JSONRPC" | "HTTP+JSON"
  readonly version: "1.0" | "0.3"
  readonly tenant?: string | undefined
  readonly streaming: boolean
  /** Whether the agent declares the extension that carries the call tree. */
  readonly extension: boolean
  /** Set if its tasks outlive its processes, and a message runs once whichever of its replicas get it. */
  readonly durable?: boolean | undefined
}

/** What an agent says of itself, as plain JSON. */
export interface AgentCard {
  readonly agentId: string
  readonly name: string
  readonly version: string
  readonly description: string
  readonly skills: ReadonlyArray<Skill>
  /** The skill that answers a message which names none. */
  readonly defaultSkill?: string | undefined
  readonly endpoint: Endpoint
  /** Left out of a hand-written card: it is then read from the endpoint at the first call. */
  readonly protocol?: Protocol | undefined
}

/** The host of a URL as sockets take it: an IPv6 address has no brackets. */
export const hostOf = (url: URL): string => url.hostname.replace(/^\[|\]$/g, "")

/** The port of an `http(s)://` or `a2a(s)://` URL, whether it is written or not. */
export const portOf = (url: URL): number => Number(url.port || (url.protocol.endsWith("s:") ? 443 : 80))
