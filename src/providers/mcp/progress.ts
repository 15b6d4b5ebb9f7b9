/**
 * Turns a server's progress notifications into `Call.progress`. Effect's transports drop every notification, so each
 * connection also passes its incoming bytes through a router, which picks them out.
 */
import type * as McpClient from "effect/ai/McpClient"
import * as McpSchema from "effect/ai/McpSchema"
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import * as Call from "../../call/Call.ts"
import { parseJson } from "../../schema/json.ts"

/**
 * Splits a transport's text into messages: the function that it returns takes chunks, and calls `onMessage` for each
 * whole message.
 */
export type Framing = (onMessage: (json: string) => void) => (text: string) => void

interface ProgressRouter {
  /** Has each tool call ask for progress, and report it before its result. */
  readonly withProgress: (transport: McpClient.Transport) => McpClient.Transport
  /** Passes bytes through unchanged, and routes the progress notifications in them to their calls. */
  readonly tap: <E>(bytes: Stream.Stream<Uint8Array, E>, framing: Framing) => Stream.Stream<Uint8Array, E>
}

const Report = Schema.Struct({
  progressToken: McpSchema.ProgressToken,
  progress: Schema.Finite,
  total: Schema.optionalKey(Schema.NullOr(Schema.Finite)),
  message: Schema.optionalKey(Schema.NullOr(Schema.String))
})
type Report = typeof Report.Type

const isNotification = Schema.is(Schema.Struct({ method: Schema.Literal("notifications/progress"), params: Report }))

/**
 * All calls share one connection, so a slow reader must not block it. Past this many queued reports, a call loses its
 * oldest.
 */
const backlog = 1024

const report = ({ message, progress, total }: Report): Effect.Effect<void> =>
  typeof total === "number"
    ? Call.progress(message || `${progress} of ${total}`, { progress, total })
    : Call.progress(message || `${progress}`, { progress })

export const makeProgressRouter = (): ProgressRouter => {
  const calls = new Map<McpSchema.ProgressToken, Queue.Queue<Report, Cause.Done>>()

  const route = (json: string): void => {
    const message = json.includes('"progressToken"') ? parseJson(json) : undefined
    if (!isNotification(message)) return
    const reports = calls.get(message.params.progressToken)
    if (reports !== undefined) Queue.offerUnsafe(reports, message.params)
  }

  return {
    withProgress: (transport) => ({
      ...transport,
      request: Effect.fnUntraced(function* (message, tool) {
        if (message.method !== "tools/call") return yield* transport.request(message, tool)
        const reports = yield* Queue.sliding<Report, Cause.Done>(backlog)
        const params = { ...message.params, _meta: { progressToken: message.id } }
        const answered = Effect.acquireUseRelease(
          Effect.sync(() => calls.set(message.id, reports)),
          () => transport.request({ ...message, params }, tool),
          () => Effect.suspend(() => (calls.delete(message.id), Queue.end(reports)))
        )
        const reported = Stream.runForEach(Stream.fromQueue(reports), report)
        const [response] = yield* Effect.all([answered, reported], { concurrency: 2 })
        return response
      })
    }),

    tap: (bytes, framing) =>
      Stream.suspend(() => {
        const decoder = new TextDecoder()
        const read = framing(route)
        return Stream.tap(bytes, (chunk) => Effect.sync(() => read(decoder.decode(chunk, { stream: true }))))
      })
  }
}
