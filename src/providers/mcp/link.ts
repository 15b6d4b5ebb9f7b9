/**
 * A way to an MCP server, whatever carries it.
 */
import type * as McpClient from "effect/ai/McpClient"
import * as McpProtocol from "effect/ai/McpProtocol"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Redacted from "effect/Redacted"

export interface Link {
  readonly transport: McpClient.Transport
  /** What to add to the detail of a failure. */
  readonly lastWords: Effect.Effect<string>
  /** Stops a server that never became ready, without the wait that an orderly close allows it. */
  readonly abandon: Effect.Effect<void>
}

export const protocol = McpProtocol.v2025_11_25

const olderVersions = new Set(["2025-06-18", "2025-03-26", "2024-11-05"])

/**
 * Effect's client takes only the revision that it offered, while a server may answer with an older one.
 * Their tool lists and results are subsets of ours, so the client is told that the server agreed.
 */
export const negotiating = (
  transport: McpClient.Transport,
  onOlder?: (version: string) => void
): McpClient.Transport => ({
  ...transport,
  request: (message, tool) =>
    Effect.map(transport.request(message, tool), (response) => {
      if (message.method !== "initialize" || "error" in response) return response
      const { result } = response
      if (!Predicate.isObject(result) || !Predicate.isString(result.protocolVersion)) return response
      if (!olderVersions.has(result.protocolVersion)) return response
      onOlder?.(result.protocolVersion)
      return {
        jsonrpc: response.jsonrpc,
        id: message.id,
        result: { ...result, protocolVersion: protocol.protocolVersion }
      }
    })
})

export const reveal = (values: Readonly<Record<string, string | Redacted.Redacted>> = {}): Record<string, string> =>
  Record.map(values, (value) => (Redacted.isRedacted(value) ? Redacted.value(value) : value))
