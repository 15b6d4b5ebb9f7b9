/**
 * A server may end an HTTP session at any time, and its client must then start another. Effect's transport only fails.
 */
import type { Transport } from "effect/ai/McpClient"
import { McpClientError, ProtocolError } from "effect/ai/McpClientError"
import type * as McpSchema from "effect/ai/McpSchema"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"

const OnAccepted = Context.Reference<() => void>("effect-troupe/Mcp/OnAccepted", { defaultValue: () => () => {} })

/** Says that the server took the request in hand. It may then have acted, so it is never sent again. */
export const noteAccepted: Effect.Effect<void> = Effect.flatMap(OnAccepted, (note) => Effect.sync(note))

const hasExpired = ({ reason }: McpClientError): boolean =>
  reason._tag === "ClosedError" && reason.sessionExpired === true

/** A request that is turned away for its session goes once more, in a new one. The old one's calls may still finish. */
export const renewing = Effect.fnUntraced(function* (
  open: Effect.Effect<Transport, McpClientError, Scope.Scope>
): Effect.fn.Return<Transport, McpClientError, Scope.Scope> {
  const outer = yield* Effect.scope
  const lock = yield* Semaphore.make(1)
  let current = yield* open
  let greeting: McpSchema.JsonRpcRequest | undefined

  const start = Effect.fnUntraced(function* (initialize: McpSchema.JsonRpcRequest) {
    const fresh = yield* open
    const response = yield* fresh.request(initialize)
    if ("error" in response) {
      const { code, message: description } = response.error
      return yield* new McpClientError({ reason: new ProtocolError({ code, description }) })
    }
    yield* fresh.notify({ jsonrpc: "2.0", method: "notifications/initialized" })
    return fresh
  })

  const renew = Effect.fnUntraced(function* (stale: Transport) {
    if (current !== stale || greeting === undefined) return current
    const scope = yield* Scope.fork(outer)
    return (current = yield* start(greeting).pipe(
      Scope.provide(scope),
      Effect.onError((cause) => Scope.close(scope, Exit.failCause(cause)))
    ))
  }, lock.withPermits(1))

  return {
    ...current,
    notify: (message) => Effect.suspend(() => current.notify(message)),
    request: (message, tool) =>
      Effect.suspend(() => {
        if (message.method === "initialize") greeting = message
        const session = current
        let isAccepted = false
        return session.request(message, tool).pipe(
          Effect.provideService(OnAccepted, () => void (isAccepted = true)),
          Effect.catchIf(
            (error) => hasExpired(error) && !isAccepted,
            () => Effect.flatMap(renew(session), (fresh) => fresh.request(message, tool))
          )
        )
      })
  }
})
