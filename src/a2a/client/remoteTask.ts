/**
 * Follows one task on a remote agent over as many requests as that takes: to its end, after a lost connection, or after
 * the run that started it has been away.
 */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { Disconnected, OutcomeUnknown, Protocol, type ToolReason } from "../../errors/ToolError.ts"
import { pause } from "../../http/client.ts"
import { isTerminal, type Message } from "../protocol.ts"
import { Exceeded, type ResolvedLimits, tooLarge } from "./connection.ts"
import type { Relay } from "./relay.ts"
import type { TaskView } from "./taskView.ts"
import type { Failure, Replies, Transport } from "./transport.ts"

/** The waits before each try to find a task again, in milliseconds. */
const recoveryWaits = [0, 50, 200, 500]
/** A stream that lasts this long was working, even if it said nothing. */
const healthyMillis = 1000
const longestPollWait = 1000
const cancelMillis = 1000

export interface RemoteTask {
  transport: Transport
  /** The request that is being read. It stays here after an interrupt, for `abandon`. */
  open?: Replies
  readonly view: TaskView
  readonly relay: Relay
  readonly limits: ResolvedLimits
  /** In a run that may be replayed: stores what is known of the task. `isNamed` says that its id has just come. */
  readonly save?: ((isNamed: boolean) => Effect.Effect<void>) | undefined
}

/** Reads the replies to a request until the task settles or they end. */
const read = Effect.fnUntraced(function* (task: RemoteTask, request: () => Replies, isSend = false) {
  const { relay, view } = task
  task.open?.exchange.destroy()
  const replies = (task.open = request())
  relay.restart()
  for (let isFirst = isSend; !view.isSettled; isFirst = false) {
    const event = yield* replies.next
    if (event === null) break
    const [id, spent] = [view.id, relay.spent]
    const isNews = view.fold(event, isFirst)
    const passed = relay.pass(event, isNews && !view.isSettled)
    if (task.save && (view.id !== id || relay.spent !== spent)) yield* task.save(view.id !== id)
    yield* passed
    if (view.size > task.limits.resultBytes) return yield* tooLarge("the agent's result", "resultBytes", task.limits)
    // A task that still waits for an answer which was lost would leave a subscriber waiting too.
    if (!isNews && !isSend) break
  }
  yield* replies.exchange.release()
})

type Mishap = Exclude<Failure, { readonly _tag: "TimedOut" }>

/** Gives the failure of a read, if another request might do better. One of the caller's own limits ends the call. */
const tolerate = (reading: Effect.Effect<void, Failure>): Effect.Effect<Mishap | undefined, Failure> =>
  Effect.matchEffect(reading, {
    onSuccess: () => Effect.undefined,
    onFailure: (failure) =>
      failure._tag === "TimedOut" || failure instanceof Exceeded ? Effect.fail(failure) : Effect.succeed(failure)
  })

/** Once a task exists, no failure may say that nothing was done. */
const lost = ({ transport: { address } }: RemoteTask, failure: Mishap | undefined): Disconnected =>
  new Disconnected({ address, detail: failure?.detail ?? "the stream ended before the task did" })

const recover = Effect.fnUntraced(function* (task: RemoteTask, id: string, cause: Mishap | undefined) {
  const { transport, view } = task
  let isThere = false
  for (let tries = 0; tries < recoveryWaits.length; tries++) {
    yield* pause(recoveryWaits[tries] ?? 0)
    const [updates, since] = [view.updates, performance.now()]
    const failure = yield* tolerate(read(task, () => transport.subscribe(id)))
    const wasOpen = failure === undefined || failure._tag === "Disconnected"
    if (view.updates > updates || (wasOpen && performance.now() - since > healthyMillis)) tries = 0
    // A task that ended meanwhile cannot be subscribed to.
    if (!view.isSettled) isThere = (yield* tolerate(read(task, () => transport.get(id)))) === undefined
    if (view.isSettled) return
  }
  // Some agents, and some proxies, can tell of a task but not stream it again.
  return yield* isThere ? poll(task, id) : lost(task, cause)
})

const poll = Effect.fnUntraced(function* (task: RemoteTask, id: string) {
  let failures = 0
  for (let wait = 10; !task.view.isSettled; wait = Math.min(wait * 1.5, longestPollWait)) {
    yield* pause(Math.max(wait, recoveryWaits[failures] ?? 0))
    const failure = yield* tolerate(read(task, () => task.transport.get(id)))
    if (failure === undefined) failures = 0
    else if (++failures === recoveryWaits.length) return yield* lost(task, failure)
  }
})

/** Follows a task that exists, with no open request for it, until it ends or waits for its caller. */
const follow = (task: RemoteTask, id: string, cause?: Mishap): Effect.Effect<void, Failure> =>
  task.transport.streaming ? recover(task, id, cause) : poll(task, id)

const unnamed = ({ address, streaming }: Transport): Failure =>
  streaming
    ? new Disconnected({ address, detail: "the stream ended before it named a task" })
    : new Protocol({ detail: "the agent's reply is not A2A: it holds neither a task nor a message" })

/** Sends a message, once, and follows the task until it ends or waits for its caller. */
export const send = Effect.fnUntraced(function* (
  task: RemoteTask,
  message: Message,
  metadata?: Readonly<Record<string, unknown>>
): Effect.fn.Return<void, Failure> {
  const { transport, view } = task
  const failure = yield* tolerate(read(task, () => transport.send(message, metadata), true))
  if (view.isSettled) return
  if (view.id === undefined) return yield* failure ?? unnamed(transport)
  if (failure?.isRetryable) return yield* lost(task, failure)
  if (failure && failure._tag !== "Disconnected") return yield* failure
  return yield* follow(task, view.id, failure)
})

const cancel = Effect.fnUntraced(function* (task: RemoteTask) {
  const { open, relay, transport, view } = task
  while (view.id === undefined && !view.isSettled && open?.exchange.sent) {
    const event = yield* open.next
    if (event === null) break
    view.fold(event, true)
  }
  if (view.id === undefined || isTerminal(view.status.state)) return
  const replies = (task.open = transport.cancel(view.id))
  const event = yield* replies.next
  if (event?.task) {
    view.fold(event, false)
    yield* relay.pass(event, false)
  }
  yield* replies.exchange.release()
})

/** Cancels the task unless it has ended. If its id is still on the way, that is waited for, but not for long. */
export const abandon = (task: RemoteTask): Effect.Effect<void> =>
  Effect.suspend(() => {
    const { open } = task
    return Effect.ensuring(
      Effect.raceFirst(Effect.ignore(cancel(task)), pause(cancelMillis)),
      Effect.sync(() => {
        open?.exchange.destroy()
        task.open?.exchange.destroy()
      })
    )
  })

/** Stops listening, and leaves the task at work. */
export const detach = (task: RemoteTask): Effect.Effect<void> => Effect.sync(() => task.open?.exchange.destroy())

/** Follows the task that an earlier attempt at the run had started. If it is gone, nobody knows what it did. */
export const reattach = (task: RemoteTask, id: string): Effect.Effect<void, ToolReason> =>
  Effect.catchTag(follow(task, id), "Disconnected", () => new OutcomeUnknown())

/** All that it takes to answer a task that waits for input, from any process. */
export interface Thread {
  readonly taskId: string
  readonly contextId: string | undefined
  readonly requestId: string | undefined
  /** The digest of the status that asked. */
  readonly asked: string
}

// A model has to copy it, so it is a bare tuple.
const Packed = Schema.fromJsonString(Schema.Tuple([Schema.String, Schema.String, Schema.String, Schema.String]))
const unpack = Schema.decodeUnknownOption(Packed)

export const encodeThread = ({ asked, contextId = "", requestId = "", taskId }: Thread): string =>
  Buffer.from(JSON.stringify([taskId, contextId, requestId, asked])).toString("base64url")

export const decodeThread = (thread: string): Thread | undefined =>
  Option.getOrUndefined(
    Option.map(unpack(Buffer.from(thread, "base64url").toString()), ([taskId, contextId, requestId, asked]) => ({
      taskId,
      contextId: contextId || undefined,
      requestId: requestId || undefined,
      asked
    }))
  )
