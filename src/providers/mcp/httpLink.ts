/**
 * An MCP server behind Streamable HTTP.
 */
import * as McpClient from "effect/ai/McpClient"
import type { McpClientError } from "effect/ai/McpClientError"
import * as Effect from "effect/Effect"
import * as Sse from "effect/encoding/Sse"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import * as HttpClient from "effect/http/HttpClient"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import type { HttpClientResponse } from "effect/http/HttpClientResponse"
import type * as Scope from "effect/Scope"
import { type Link, negotiating, protocol, reveal } from "./link.ts"
import type { HttpTarget } from "./options.ts"
import { type Framing, makeRelay } from "./progress.ts"
import { noteAccepted, renewing } from "./session.ts"

const events: Framing = (onMessage) => {
  const parser = Sse.makeParser((event) => {
    if (event._tag === "Event") onMessage(event.data)
  })
  return (text) => void parser.feed(text)
}

export const openHttp = Effect.fnUntraced(function* (
  target: HttpTarget
): Effect.fn.Return<Link, McpClientError, Scope.Scope> {
  const relay = makeRelay()
  const overheard = (response: HttpClientResponse): HttpClientResponse =>
    /^text\/event-stream/i.test(response.headers["content-type"] ?? "")
      ? Object.create(response, { stream: { get: () => relay.overhear(response.stream, events) } })
      : response

  let version: string = protocol.protocolVersion
  const client = (yield* Effect.provide(HttpClient.HttpClient, FetchHttpClient.layer)).pipe(
    HttpClient.mapRequest((request) =>
      // Added here, and not in the transport, because the version is known only after the first answer.
      HttpClientRequest.setHeader(request, "mcp-protocol-version", version)
    ),
    HttpClient.tap(({ status }) => (status < 300 ? noteAccepted : Effect.void)),
    HttpClient.transformResponse((response) =>
      response.pipe(
        Effect.map(overheard),
        // A redirect would take the headers to another origin, and a span would record them.
        Effect.provideService(FetchHttpClient.RequestInit, { redirect: "manual" }),
        Effect.provideService(HttpClient.TracerDisabledWhen, () => true)
      )
    )
  )
  const session = McpClient.http({ url: target.url, headers: reveal(target.headers), protocol }).pipe(
    Effect.provideService(HttpClient.HttpClient, client),
    Effect.map((transport) => negotiating(transport, (older) => (version = older)))
  )
  return { transport: relay.asking(yield* renewing(session)), lastWords: Effect.succeed(""), abandon: Effect.void }
})
