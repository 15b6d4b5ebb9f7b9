/**
 * An MCP server behind Streamable HTTP.
 */
import * as McpClient from "effect/ai/McpClient"
import type { McpClientError } from "effect/ai/McpClientError"
import * as Effect from "effect/Effect"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import * as HttpClient from "effect/http/HttpClient"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import type * as Scope from "effect/Scope"
import { type Link, negotiating, protocol, reveal } from "./link.ts"
import type { HttpTarget } from "./options.ts"

export const open = Effect.fnUntraced(function* (
  target: HttpTarget
): Effect.fn.Return<Link, McpClientError, Scope.Scope> {
  let version: string = protocol.protocolVersion
  const client = (yield* Effect.provide(HttpClient.HttpClient, FetchHttpClient.layer)).pipe(
    HttpClient.mapRequest((request) =>
      // Added here, and not in the transport, because the version is known only after the first answer.
      HttpClientRequest.setHeader(request, "mcp-protocol-version", version)
    ),
    HttpClient.transformResponse((response) =>
      response.pipe(
        // A redirect would take the headers to another origin, and a span would record them.
        Effect.provideService(FetchHttpClient.RequestInit, { redirect: "manual" }),
        Effect.provideService(HttpClient.TracerDisabledWhen, () => true)
      )
    )
  )
  const transport = yield* McpClient.http({ url: target.url, headers: reveal(target.headers), protocol }).pipe(
    Effect.provideService(HttpClient.HttpClient, client)
  )
  return {
    transport: negotiating(transport, (older) => (version = older)),
    lastWords: Effect.succeed(""),
    abandon: Effect.void
  }
})
