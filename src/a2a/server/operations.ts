/**
 * The operations of A2A 1.0, such as `SendMessage` and `GetTask`, whichever binding carries them. Each takes its params
 * as parsed JSON, decodes them, and acts on the store and the live tasks.
 */
import { randomUUID } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { flow } from "effect/Function"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import { runCallback } from "../../call/options.ts"
import { Cancelled } from "../../errors/ToolError.ts"
import type { Caller } from "../../http/exchange.ts"
import { AnswerParams, CallParams, extensionUri } from "../extension.ts"
import * as Wire from "../protocol.ts"
import { asksForExtension } from "./caller.ts"
import { namedSkill, readAnswer } from "./input.ts"
import { LiveTask } from "./liveTask.ts"
import { decoder, noPush, type Refusal, refuse } from "./refusal.ts"
import { type Subscriber, Subscribers, toJson } from "./streams.ts"
import { type TaskRecord, TaskStore, toWireTask } from "./taskStore.ts"
import { type RawReply, type ServerContext, start, type TaskRequest } from "./work.ts"

type Decode<A> = (input: unknown) => Effect.Effect<A, Refusal>

const withCamelCase = (params: unknown): unknown =>
  Predicate.isObject(params) ? Record.mapKeys(params, Wire.toCamelCase) : params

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

const TaskQuery = Schema.Struct({ id: Schema.String, historyLength })

const isEmpty = ({ data, raw, text, url }: Wire.Part): boolean =>
  data === undefined && (text ?? raw ?? url ?? null) === null

const checkSend = (send: Send): Effect.Effect<Send, Refusal> => {
  const { messageId, parts, role } = send.message
  if (messageId === "") return refuse("InvalidParams", "The message needs a messageId")
  if (role !== "ROLE_USER") return refuse("InvalidParams", "The message's role must be ROLE_USER")
  if (parts.length === 0 || parts.some(isEmpty)) {
    return refuse("InvalidParams", "The message needs at least one part, and each part one of text, raw, url and data")
  }
  return send.configuration?.taskPushNotificationConfig ? noPush : Effect.succeed(send)
}

const decodeUnchecked = decoder("params", Send)
const underExtension = `metadata under ${extensionUri}`

const decodeSend: Decode<Send> = (input) => Effect.flatMap(decodeUnchecked(input), checkSend)
const decodeTaskQuery: Decode<typeof TaskQuery.Type> = flow(withCamelCase, decoder("params", TaskQuery))
const decodeCall: Decode<CallParams | undefined> = decoder(underExtension, Schema.UndefinedOr(CallParams))
const decodeAnswer: Decode<AnswerParams | undefined> = decoder(underExtension, Schema.UndefinedOr(AnswerParams))

interface Page {
  readonly tasks: ReadonlyArray<Wire.Task>
  /** Empty on the last page. */
  readonly nextPageToken: string
  readonly pageSize: number
  readonly totalSize: number
}

const decodeQuery = decoder(
  "params",
  Schema.Struct({
    contextId: Wire.optional(Schema.String),
    status: Wire.optional(Wire.TaskState),
    pageSize: Wire.optional(Schema.Int.check(Schema.isBetween({ minimum: 1, maximum: 100 }))),
    pageToken: Wire.optional(Schema.String),
    historyLength: Wire.optional(Schema.Natural),
    statusTimestampAfter: Wire.optional(Schema.String),
    includeArtifacts: Wire.optional(Schema.Boolean)
  })
)

/** A task's sort key, which is also the cursor in a page token. */
const positionOf = ({ status, taskId }: TaskRecord): string => `${status.timestamp} ${taskId}`

/** One page of the tasks that match, the most recently updated first. */
const listTasks = Effect.fnUntraced(function* (
  all: ReadonlyArray<TaskRecord>,
  params: unknown,
  snapshotOf: (record: TaskRecord, historyLength: number) => Wire.Task
): Effect.fn.Return<Page, Refusal> {
  const query = yield* decodeQuery(withCamelCase(params))
  const cursor = Buffer.from(query.pageToken ?? "", "base64url").toString()
  if (query.pageToken && !/^\S+Z [\da-f-]{36}$/.test(cursor)) {
    return yield* refuse("InvalidParams", "The pageToken is not one that this server gave out")
  }
  const since = query.statusTimestampAfter ? Date.parse(query.statusTimestampAfter) : -Infinity
  if (Number.isNaN(since)) return yield* refuse("InvalidParams", "statusTimestampAfter must be an ISO 8601 time")

  const state = query.status === "TASK_STATE_UNSPECIFIED" ? undefined : query.status
  const matches = all.filter(
    ({ contextId, status }) =>
      (!query.contextId || contextId === query.contextId) &&
      (!state || status.state === state) &&
      Date.parse(status.timestamp ?? "") >= since
  )
  const rest = matches
    .map((record) => ({ record, position: positionOf(record) }))
    .filter(({ position }) => cursor === "" || position < cursor)
    .sort((a, b) => (a.position < b.position ? 1 : -1))
  const pageSize = query.pageSize ?? 50
  const last = rest.length > pageSize ? rest[pageSize - 1] : undefined
  return {
    tasks: rest.slice(0, pageSize).map(({ record }) => {
      const snapshot = snapshotOf(record, query.historyLength ?? 0)
      return { ...snapshot, artifacts: query.includeArtifacts ? (snapshot.artifacts ?? []) : undefined }
    }),
    nextPageToken: Buffer.from(last?.position ?? "").toString("base64url"),
    pageSize,
    totalSize: matches.length
  }
})

export interface OperationRequest {
  readonly params: unknown
  readonly caller: Caller
  /** The size of the request's body. */
  readonly bytes: number
}

type Operation<A> = (request: OperationRequest) => Effect.Effect<A, Refusal>

export interface Operations {
  readonly sendMessage: Operation<Wire.StreamEvent>
  readonly sendStreamingMessage: Operation<Subscriber>
  readonly getTask: Operation<Wire.Task>
  readonly listTasks: Operation<Page>
  readonly cancelTask: Operation<Wire.Task>
  readonly subscribeToTask: Operation<Subscriber>
  readonly isDraining: () => boolean
  /** Refuses new tasks, gives the running ones `timeout` milliseconds and cancels the rest. */
  readonly drain: (timeout: number) => Effect.Effect<void>
}

/** How long a cancelled handler's finalizers are waited for. */
const finalizerTimeout = 5000

/** A message that a task has taken. Nothing runs until `proceed`, so a stream that opens first misses no event. */
interface Accepted {
  readonly record: TaskRecord
  readonly proceed?: () => void
}

export const makeOperations = (server: ServerContext): Operations => {
  /** A finished task stays here only if it has buffered events for a caller who may reconnect. Else its record is enough. */
  const liveTasks = new Map<string, LiveTask>()
  const store = new TaskStore(server.limits, server.clock, (taskId) => liveTasks.delete(taskId))
  let isDraining = false

  const find = ({ caller }: OperationRequest, id: string): Effect.Effect<TaskRecord, Refusal> => {
    const record = store.get(caller.principal, id)
    return record ? Effect.succeed(record) : refuse("TaskNotFound", `There is no task "${id}"; it may have expired`)
  }

  const snapshotOf = (record: TaskRecord, historyLength?: number): Wire.Task =>
    liveTasks.get(record.taskId)?.snapshot(historyLength) ?? toWireTask(record, historyLength)

  const finish = (task: LiveTask): void => {
    const { record, subscribers } = task
    task.saveUsage()
    if (task.isOver && !subscribers.hasBuffered) liveTasks.delete(record.taskId)
    store.markFinished(record, subscribers.bufferedBytes)
  }

  const tooManyStreams = refuse("Busy", `the task is at its limit of ${server.limits.subscribers} streams`)

  /** The refusal for a message that may not start a task, or `undefined` if it may. */
  const checkAdmission = (
    { bytes, caller }: OperationRequest,
    { contextId }: Wire.Message
  ): Effect.Effect<never, Refusal> | undefined => {
    const whyFull = isDraining ? "it is shutting down" : store.whyFull(bytes)
    if (whyFull !== undefined) return refuse("Busy", whyFull)
    if (!contextId || store.mayJoin(caller.principal, contextId)) return undefined
    return refuse("InvalidParams", `The context "${contextId}" is not one of yours; leave it out to start a new one`)
  }

  /** Creates and stores the task for a message. Its work starts at `proceed`. */
  const begin = (
    send: Send,
    params: CallParams | undefined,
    raw: TaskRequest["raw"],
    request: OperationRequest
  ): Accepted => {
    const { message } = send
    const { caller } = request
    const origin = {
      contextId: message.contextId || randomUUID(),
      principal: caller.principal,
      isDurable: params?.durable === true,
      isRaw: raw !== undefined,
      callerMayReconnect: params !== undefined
    }
    const task = new LiveTask(origin, server)
    const { record } = task
    task.addMessage(message)
    liveTasks.set(record.taskId, task)
    store.add(record, !message.contextId)
    store.addMessage(record, message.messageId, request.bytes)
    const skill = params?.skill ?? namedSkill(message.metadata) ?? namedSkill(send.metadata)
    return { record, proceed: () => start(server, task, { message, caller, skill, params, raw }, () => finish(task)) }
  }

  /** Offers `onMessage` a message that would start a task. */
  const tryOnMessage = (
    request: OperationRequest,
    message: Wire.Message
  ): Effect.Effect<RawReply | undefined, Refusal> => {
    const { limits, onMessage } = server
    const { principal } = request.caller
    if (!onMessage || message.taskId || store.withMessage(principal, message.messageId)) return Effect.undefined
    const reply = runCallback(() => onMessage(message, { principal }))
    return checkAdmission(request, message) ?? Effect.orDie(Effect.timeout(reply, limits.requestTimeout))
  }

  /** Gives a message to the task that it names, as the answer to that task's request for input. */
  const answer = (
    record: TaskRecord,
    message: Wire.Message,
    params: AnswerParams | undefined,
    bytes: number
  ): Effect.Effect<Accepted, Refusal> => {
    const { contextId, status, taskId } = record
    if (message.contextId && message.contextId !== contextId) {
      return refuse("InvalidParams", `The task "${taskId}" does not belong to the context "${message.contextId}"`)
    }
    const task = liveTasks.get(taskId)
    if (task === undefined || task.isOver) {
      return refuse("UnsupportedOperation", `The task has ended (${status.state}); start a new one`)
    }
    const { request } = task
    // An answer to a request that was withdrawn must not settle the next one.
    if (params !== undefined && params.requestId !== request?.id) return Effect.succeed({ record })
    if (request === undefined) return refuse("UnsupportedOperation", "The task is working and has asked for no input")
    // A full server takes the answer but leaves it out of the history. If it refused, its tasks could never end.
    const isKept = store.hasRoom(bytes)
    if (isKept) task.addMessage(message)
    store.addMessage(record, message.messageId, isKept ? bytes : message.messageId.length)
    if (record.isRaw) task.lastAnswer = message
    return Effect.succeed({ record, proceed: task.resume(params ? params.answer : readAnswer(request, message)) })
  }

  /** Gives a message to a task: the one that already has it, the one that it answers, or a new one. */
  const accept = (request: OperationRequest, send: Send, raw: TaskRequest["raw"]): Effect.Effect<Accepted, Refusal> => {
    const { message } = send
    const extension = message.metadata?.[extensionUri]
    const repeatOr = (take: () => Effect.Effect<Accepted, Refusal>): Effect.Effect<Accepted, Refusal> => {
      const record = store.withMessage(request.caller.principal, message.messageId)
      if (record === undefined) return take()
      return liveTasks.get(record.taskId)?.subscribers.isFull ? tooManyStreams : Effect.succeed({ record })
    }
    return message.taskId
      ? Effect.flatMap(Effect.all([find(request, message.taskId), decodeAnswer(extension)]), ([record, params]) =>
          repeatOr(() => answer(record, message, params, request.bytes))
        )
      : Effect.flatMap(decodeCall(extension), (params) =>
          repeatOr(() => checkAdmission(request, message) ?? Effect.succeed(begin(send, params, raw, request)))
        )
  }

  /**
   * Handles a sent message. `replied` gives the result when there is nothing to wait for: `onMessage` replied with a bare
   * message, or the message repeats one whose task has finished. Otherwise `follow` does, after the task has taken the
   * message and before it acts on it. This is uninterruptible, so a task that has taken a message always acts on it.
   */
  const receive = Effect.fnUntraced(function* <A>(
    request: OperationRequest,
    replied: (event: Wire.StreamEvent) => A,
    follow: (task: LiveTask, historyLength: number | undefined, send: Send) => A
  ) {
    const send = yield* decodeSend(request.params)
    const { configuration, message } = send
    const raw = yield* Effect.interruptible(tryOnMessage(request, message))
    if (raw !== undefined && "reply" in raw) {
      const contextId = message.contextId || randomUUID()
      return replied({ message: { messageId: randomUUID(), role: "ROLE_AGENT", contextId, parts: raw.reply } })
    }
    const { proceed, record } = yield* accept(request, send, raw)
    const historyLength = configuration?.historyLength ?? (message.metadata?.[extensionUri] ? 0 : undefined)
    const task = liveTasks.get(record.taskId)
    if (task === undefined) return replied({ task: toWireTask(record, historyLength) })
    try {
      return follow(task, historyLength, send)
    } finally {
      proceed?.()
    }
  }, Effect.uninterruptible)

  /** A stream of just one event. */
  const streamOf = (event: Wire.StreamEvent): Subscriber =>
    new Subscribers(server.card, server.limits, false).subscribe(toJson(event), true)

  const awaitFinalizers = (wait: Effect.Effect<unknown>): Effect.Effect<void> =>
    Effect.timeoutOrElse(Effect.asVoid(wait), {
      duration: finalizerTimeout,
      orElse: () => Effect.logWarning(`A cancelled handler of ${server.agent.id} has not stopped; it is left running`)
    })

  return {
    sendMessage: (request) =>
      Effect.flatten(
        receive<Effect.Effect<Wire.StreamEvent>>(request, Effect.succeed, (task, length, { configuration }) => {
          const wait = configuration?.returnImmediately
            ? Effect.sync(() => task.subscribers.markPolled())
            : task.subscribers.whileBlocking(task.settled.await)
          return Effect.map(wait, () => ({ task: task.snapshot(length) }))
        })
      ),

    sendStreamingMessage: (request) =>
      receive(request, streamOf, (task, length) => task.subscribe({ historyLength: length, endIfBlocked: true })),

    getTask: Effect.fnUntraced(function* (request) {
      const query = yield* decodeTaskQuery(request.params)
      const record = yield* find(request, query.id)
      liveTasks.get(record.taskId)?.subscribers.markPolled()
      return snapshotOf(record, query.historyLength ?? undefined)
    }),

    listTasks: ({ caller, params }) =>
      Effect.suspend(() => listTasks(store.all(caller.principal), params ?? {}, snapshotOf)),

    cancelTask: Effect.fnUntraced(function* (request) {
      const record = yield* find(request, (yield* decodeTaskQuery(request.params)).id)
      const { state } = record.status
      if (Wire.isTerminal(state) && state !== "TASK_STATE_CANCELED") {
        return yield* refuse("TaskNotCancelable", `The task has already ended (${state})`)
      }
      const task = liveTasks.get(record.taskId)
      task?.stop(new Cancelled({ detail: "a caller cancelled the task" }))
      if (task?.fiber !== undefined) yield* awaitFinalizers(Fiber.await(task.fiber))
      return snapshotOf(record)
    }),

    subscribeToTask: Effect.fnUntraced(function* (request) {
      const { status, taskId } = yield* find(request, (yield* decodeTaskQuery(request.params)).id)
      const task = liveTasks.get(taskId)
      if (task === undefined || (task.isOver && !(task.subscribers.hasBuffered && asksForExtension(request.caller)))) {
        return yield* refuse("UnsupportedOperation", `The task has ended (${status.state}); read it with GetTask`)
      }
      return task.subscribers.isFull ? yield* tooManyStreams : task.subscribe({ endIfBlocked: false })
    }),

    isDraining: () => isDraining,

    drain: Effect.fnUntraced(function* (timeout) {
      isDraining = true
      if (store.running.size === 0) return
      yield* Effect.timeoutOption(store.idle.await, timeout)
      const running = Array.from(store.running).flatMap((taskId) => liveTasks.get(taskId) ?? [])
      for (const task of running) task.stop(new Cancelled({ detail: "the server shut down" }))
      yield* awaitFinalizers(store.idle.await)
      for (const task of running) finish(task)
    })
  }
}
