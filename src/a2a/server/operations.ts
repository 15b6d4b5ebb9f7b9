/**
 * The operations of A2A 1.0, apart from any binding. Each takes its params as they were parsed.
 */
import { randomUUID } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Schema from "effect/Schema"
import { Cancelled } from "../../call/toolReasons.ts"
import { AnswerParams, CallParams, extensionUri } from "../extension.ts"
import * as Wire from "../protocol.ts"
import { Audience } from "./audience.ts"
import type { Caller } from "./exchange.ts"
import { namedSkill, readAnswer } from "./input.ts"
import { listTasks, type Page } from "./listing.ts"
import { decoder, type Refusal, refuse } from "./refusal.ts"
import { Store } from "./store.ts"
import type { Subscriber } from "./subscriber.ts"
import { Task } from "./task.ts"
import { type Host, start } from "./work.ts"

export interface Request {
  readonly params: unknown
  readonly caller: Caller
  /** The size of the request's body. */
  readonly bytes: number
}

type Operation<A> = (request: Request) => Effect.Effect<A, Refusal>

export interface Operations {
  readonly sendMessage: Operation<{ readonly task: Wire.Task }>
  readonly sendStreamingMessage: Operation<Subscriber>
  readonly getTask: Operation<Wire.Task>
  readonly listTasks: Operation<Page>
  readonly cancelTask: Operation<Wire.Task>
  readonly subscribeToTask: Operation<Subscriber>
  /** Refuses new tasks, gives the running ones `timeout` milliseconds and cancels the rest. */
  readonly drain: (timeout: number) => Effect.Effect<void>
}

const historyLength = Wire.optional(Schema.Natural)

const Send = Schema.Struct({
  message: Wire.Message,
  configuration: Wire.optional(
    Schema.Struct({
      historyLength,
      returnImmediately: Wire.optional(Schema.Boolean),
      taskPushNotificationConfig: Schema.optional(Schema.Unknown)
    })
  ),
  metadata: Wire.Message.fields.metadata
})
type Send = typeof Send.Type

const decodeSend = decoder("params", Send)
const decodeTaskQuery = decoder("params", Schema.Struct({ id: Schema.String, historyLength }))
const decodeCall = decoder(`metadata under ${extensionUri}`, Schema.UndefinedOr(CallParams))
const decodeAnswer = decoder(`metadata under ${extensionUri}`, Schema.UndefinedOr(AnswerParams))

/** How long a cancelled handler's finalizers are waited for. */
const finalizerTimeout = 5000

const isEmpty = ({ data, raw, text, url }: Wire.Part): boolean =>
  data === undefined && (text ?? raw ?? url ?? null) === null

const checkSend = (send: Send): Effect.Effect<Send, Refusal> => {
  const { messageId, parts, role } = send.message
  if (messageId === "") return refuse("InvalidParams", "The message needs a messageId")
  if (role !== "ROLE_USER") return refuse("InvalidParams", "The message's role must be ROLE_USER")
  if (parts.length === 0 || parts.some(isEmpty)) {
    return refuse("InvalidParams", "The message needs at least one part, and each part one of text, raw, url and data")
  }
  return send.configuration?.taskPushNotificationConfig
    ? refuse("PushNotificationNotSupported", "This agent sends no push notifications; stream or poll instead")
    : Effect.succeed(send)
}

/** A message that a task has taken. Nothing runs until `proceed`, so a stream that opens first misses no event. */
interface Accepted {
  readonly task: Task
  readonly proceed?: () => void
}

export const makeOperations = (host: Host): Operations => {
  const store = new Store(host.bounds, host.clock)
  let isDraining = false

  const find = (id: string): Effect.Effect<Task, Refusal> => {
    const task = store.get(id)
    return task ? Effect.succeed(task) : refuse("TaskNotFound", `There is no task "${id}"; it may have expired`)
  }

  const crowded = refuse("Busy", `the task is at its limit of ${host.bounds.subscribers} streams`)

  // The call tree's metadata and team are for the handler, not for whoever reads the task later.
  const record = (task: Task, message: Wire.Message, bytes: number): void => {
    const { [extensionUri]: params, ...others } = message.metadata ?? {}
    const { contextId, taskId } = task
    task.history.push({ ...message, taskId, contextId, ...(params !== undefined && { metadata: others }) })
    store.record(task, message.messageId, bytes)
  }

  const begin = (send: Send, params: CallParams | undefined, request: Request): Effect.Effect<Accepted, Refusal> => {
    const shortage = isDraining ? "it is shutting down" : store.shortage(request.bytes)
    if (shortage !== undefined) return refuse("Busy", shortage)
    const { message } = send
    const task = new Task(message.contextId || randomUUID(), new Audience(host.card, host.bounds), host.clock)
    store.add(task)
    record(task, message, request.bytes)
    const skill = params?.skill ?? namedSkill(message.metadata) ?? namedSkill(send.metadata)
    const order = { message, caller: request.caller, skill, params }
    return Effect.succeed({ task, proceed: () => start(host, task, order, () => store.retire(task)) })
  }

  const answer = (
    task: Task,
    message: Wire.Message,
    params: AnswerParams | undefined,
    bytes: number
  ): Effect.Effect<Accepted, Refusal> => {
    if (message.contextId && message.contextId !== task.contextId) {
      return refuse("InvalidParams", `The task "${task.taskId}" does not belong to the context "${message.contextId}"`)
    }
    if (task.isOver) return refuse("UnsupportedOperation", `The task has ended (${task.status.state}); start a new one`)
    const { request } = task
    // An answer to a request that was withdrawn must not settle the next one.
    if (params !== undefined && params.requestId !== request?.id) return Effect.succeed({ task })
    if (request === undefined) return refuse("UnsupportedOperation", "The task is working and has asked for no input")
    record(task, message, bytes)
    return Effect.succeed({ task, proceed: task.resume(params ? params.answer : readAnswer(request, message)) })
  }

  const repeatOr = (
    { messageId }: Wire.Message,
    accept: () => Effect.Effect<Accepted, Refusal>
  ): Effect.Effect<Accepted, Refusal> => {
    const task = store.withMessage(messageId)
    if (task === undefined) return accept()
    return task.audience.isFull ? crowded : Effect.succeed({ task })
  }

  /** `follow` runs between a task taking the message and acting on it. No interrupt can part the two. */
  const receive = Effect.fnUntraced(function* <A>(
    request: Request,
    follow: (task: Task, historyLength: number | undefined, send: Send) => A
  ) {
    const send = yield* Effect.flatMap(decodeSend(request.params), checkSend)
    const { message } = send
    const extension = message.metadata?.[extensionUri]
    const { proceed, task } = yield* message.taskId
      ? Effect.flatMap(Effect.all([find(message.taskId), decodeAnswer(extension)]), ([found, params]) =>
          repeatOr(message, () => answer(found, message, params, request.bytes))
        )
      : Effect.flatMap(decodeCall(extension), (params) => repeatOr(message, () => begin(send, params, request)))
    try {
      return follow(task, send.configuration?.historyLength ?? (extension === undefined ? undefined : 0), send)
    } finally {
      proceed?.()
    }
  }, Effect.uninterruptible)

  const finalized = (wait: Effect.Effect<unknown>): Effect.Effect<void> =>
    Effect.timeoutOrElse(Effect.asVoid(wait), {
      duration: finalizerTimeout,
      orElse: () => Effect.logWarning(`A cancelled handler of ${host.agent.id} has not stopped; it is left running`)
    })

  return {
    sendMessage: (request) =>
      Effect.flatten(
        receive(request, (task, length, { configuration }) => {
          const wait = configuration?.returnImmediately ? Effect.void : task.audience.attend(task.settled.await)
          return Effect.map(wait, () => ({ task: task.snapshot(length) }))
        })
      ),

    sendStreamingMessage: (request) =>
      receive(request, (task, length) => task.subscribe({ historyLength: length, endIfBlocked: true })),

    getTask: Effect.fnUntraced(function* ({ params }) {
      const query = yield* decodeTaskQuery(params)
      const task = yield* find(query.id)
      task.audience.polled()
      return task.snapshot(query.historyLength ?? undefined)
    }),

    listTasks: ({ params }) => Effect.suspend(() => listTasks(store.all(), params ?? {})),

    cancelTask: Effect.fnUntraced(function* ({ params }) {
      const task = yield* find((yield* decodeTaskQuery(params)).id)
      if (task.isOver && task.status.state !== "TASK_STATE_CANCELED") {
        return yield* refuse("TaskNotCancelable", `The task has already ended (${task.status.state})`)
      }
      task.stop(new Cancelled({ detail: "a caller cancelled the task" }))
      if (task.fiber !== undefined) yield* finalized(Fiber.await(task.fiber))
      return task.snapshot()
    }),

    subscribeToTask: Effect.fnUntraced(function* ({ params }) {
      const task = yield* find((yield* decodeTaskQuery(params)).id)
      if (task.isOver) {
        return yield* refuse("UnsupportedOperation", `The task has ended (${task.status.state}); read it with GetTask`)
      }
      return task.audience.isFull ? yield* crowded : task.subscribe({ endIfBlocked: false })
    }),

    drain: Effect.fnUntraced(function* (timeout) {
      isDraining = true
      if (store.running.size === 0) return
      yield* Effect.timeoutOption(store.idle.await, timeout)
      for (const task of store.running) task.stop(new Cancelled({ detail: "the server shut down" }))
      yield* finalized(store.idle.await)
      for (const task of store.running) store.retire(task)
    })
  }
}
