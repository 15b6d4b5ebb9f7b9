/**
 * An MCP server's tools as a module.
 */
import * as McpClient from "effect/ai/McpClient"
import type { McpClientError } from "effect/ai/McpClientError"
import type * as McpSchema from "effect/ai/McpSchema"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import * as Scope from "effect/Scope"
import { currentFrame } from "../../call/frame.ts"
import { toMillis } from "../../call/options.ts"
import { ConnectError, InvalidAddress } from "../../errors/ConnectError.ts"
import {
  describeThrown,
  Disconnected,
  Failed,
  Protocol,
  ToolError,
  Unauthorized,
  Unreachable
} from "../../errors/ToolError.ts"
import { toText } from "../../message/Message.ts"
import * as Tool from "../../tool/Tool.ts"
import { fromResult } from "./content.ts"
import type { ConnectOptions } from "./options.ts"
import { type Connection, openHttp, openStdio } from "./transports.ts"

const identity = { name: "effect-troupe", version: "1" }
const startTimeout = 60_000
const discoveryLimits = { maxPages: 10_000, maxItems: 100_000 }

/** Names the server in errors, without the arguments or the query, which may be secret. */
const addressOf = (id: string, { command, url }: ConnectOptions): Effect.Effect<string, ConnectError> => {
  if (command && url === undefined) return Effect.succeed(command)
  const parsed = command === undefined && URL.canParse(String(url)) ? new URL(String(url)) : undefined
  if (parsed && /^https?:$/.test(parsed.protocol) && parsed.username + parsed.password === "") {
    return Effect.succeed(parsed.origin + parsed.pathname)
  }
  const detail = command === undefined && url !== undefined ? "its url cannot be used" : "it needs a command or a url"
  const advice = "give an MCP server either a command or an http(s) url, with any credentials in headers"
  return Effect.fail(new ConnectError({ address: id, reason: new InvalidAddress({ detail, advice }) }))
}

const rootCause = (error: unknown): unknown =>
  Predicate.hasProperty(error, "cause") && error.cause !== undefined ? rootCause(error.cause) : error

/** Turns the client's error into one of our reasons. `Lost` is the reason for a server that gave no answer. */
const toReason = Effect.fnUntraced(function* <L>(
  { reason }: McpClientError,
  Lost: new (fields: { readonly address: string; readonly detail: string }) => L,
  address: string,
  connection?: Connection
): Effect.fn.Return<L | Unauthorized | Protocol> {
  const root = rootCause(reason)
  const detail = root === reason ? reason.message : `${reason.message}: ${describeThrown(root)}`
  switch (reason._tag) {
    case "TransportError":
    case "ClosedError":
    case "TimeoutError":
      return new Lost({ address, detail: detail + (connection ? yield* connection.failureDetail : "") })
    case "HttpError":
      return [401, 403].includes(reason.status) ? new Unauthorized({ detail }) : new Protocol({ detail })
    default:
      return new Protocol({ detail })
  }
})

const firstText = (...texts: ReadonlyArray<string | undefined>): string | undefined =>
  texts.find((text) => text?.trim())

const acquire = Effect.fnUntraced(function* (id: string, address: string, options: ConnectOptions) {
  const timeout = options.timeout === undefined ? startTimeout : toMillis("timeout", options.timeout)
  const refuse = (error: McpClientError, connection?: Connection): Effect.Effect<never, ConnectError> =>
    Effect.flatMap(toReason(error, Unreachable, address, connection), (reason) => new ConnectError({ address, reason }))

  const connection = yield* Effect.catch(options.url === undefined ? openStdio(options) : openHttp(options), (error) =>
    refuse(error)
  )
  const { client, listed } = yield* McpClient.make({ ...identity, timeout, discoveryLimits }).pipe(
    Effect.flatMap((client) => Effect.map(client.listTools(), (listed) => ({ client, listed }))),
    Effect.provideService(McpClient.Transport, connection.transport),
    Effect.onError(() => connection.kill),
    Effect.catch((error) => refuse(error, connection))
  )

  const call = Effect.fnUntraced(function* (tool: McpSchema.Tool, input: Record<string, unknown>) {
    const name = (yield* currentFrame).tool ?? tool.name
    const result = yield* Effect.catch(client.callTool({ tool, arguments: input }), (error) =>
      Effect.flatMap(
        toReason(error, Disconnected, address, connection),
        (reason) => new ToolError({ tool: name, reason })
      )
    )
    const parts = fromResult(result)
    if (result.isError !== true) return Tool.content(parts)
    const detail = toText(parts) || "the server reported an error and gave no reason"
    return yield* new ToolError({ tool: name, reason: new Failed({ detail }) })
  })
  const toTool = (tool: McpSchema.Tool): Effect.Effect<Tool.Tool, ConnectError> =>
    Effect.try({
      try: () =>
        Tool.make(`${id}_${tool.name}`, {
          description: firstText(tool.description) ?? tool.name,
          inputSchema: tool.inputSchema,
          timeout: options.timeout,
          idempotent: tool.annotations?.idempotentHint === true || tool.annotations?.readOnlyHint === true,
          execute: (input) => call(tool, input)
        }),
      catch: (thrown) => {
        const detail = `its tool "${tool.name}" cannot be used: ${describeThrown(thrown)}`
        return new ConnectError({ address, reason: new Protocol({ detail }) })
      }
    })

  // A list that changes between pages can name a tool twice.
  const tools = yield* Effect.forEach(new Map(listed.map((tool) => [tool.name, tool])).values(), toTool)
  const { description, name } = client.serverInfo ?? {}
  return { id, description: firstText(options.description, description, name) ?? id, tools }
})

export const connect = Effect.fnUntraced(function* (
  id: string,
  options: ConnectOptions
): Effect.fn.Return<Tool.Module, ConnectError, Scope.Scope> {
  const address = yield* addressOf(id, options)
  // A failed attempt is released at once, since the caller may go on without this server.
  const scope = yield* Scope.fork(yield* Effect.scope)
  return yield* acquire(id, address, options).pipe(
    Scope.provide(scope),
    Effect.onError((cause) => Scope.close(scope, Exit.failCause(cause))),
    Effect.catchIf(
      () => options.optional === true,
      ({ message }) =>
        Effect.succeed({ id, description: firstText(options.description) ?? id, tools: [], unavailable: message })
    )
  )
})
