/**
 * The operations of A2A 1.0, apart from any binding. Each takes its params as they were parsed.
 */
import { randomUUID } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { attempt } from "../../call/options.ts"
import { Cancelled } from "../../errors/ToolError.ts"
import { type AnswerParams, type CallParams, extensionUri } from "../extension.ts"
import type * as Wire from "../protocol.ts"
import { Audience } from "./audience.ts"
import type { Caller } from "./exchange.ts"
import { asksForExtension } from "./headers.ts"
import { namedSkill, readAnswer } from "./input.ts"
import { listTasks, type Page } from "./listing.ts"
import type { RawReply } from "./onMessage.ts"
import { decodeAnswer, decodeCall, decodeSend, decodeTaskQuery, type Send } from "./params.ts"
import { type Refusal, refuse } from "./refusal.ts"
import { Store } from "./store.ts"
import type { Subscriber } from "./subscriber.ts"
import { Task } from "./task.ts"
import { toJson } from "./updates.ts"
import { type Host, type Order, start } from "./work.ts"

export interface Request {
  readonly params: unknown
  readonly caller: Caller
  /** The size of the request's body. */
  readonly bytes: number
}

type Operation<A> = (request: Request) => Effect.Effect<A, Refusal>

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
  readonly task: Task
  readonly proceed?: () => void
}

export const makeOperations = (host: Host): Operations => {
  const store = new Store(host.bounds, host.clock)
  let isDraining = false

  const find = ({ caller }: Request, id: string): Effect.Effect<Task, Refusal> => {
    const task = store.get(caller.principal, id)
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

  const admit = (
    { bytes, caller }: Request,
    { contextId }: Wire.Message
  ): Effect.Effect<never, Refusal> | undefined => {
    const shortage = isDraining ? "it is shutting down" : store.shortage(bytes)
    if (shortage !== undefined) return refuse("Busy", shortage)
    if (!contextId || store.mayJoin(caller.principal, contextId)) return undefined
    return refuse("InvalidParams", `The context "${contextId}" is not one of yours; leave it out to start a new one`)
  }

  const begin = (send: Send, params: CallParams | undefined, raw: Order["raw"], request: Request): Accepted => {
    const { message } = send
    const { caller } = request
    const contextId = message.contextId || randomUUID()
    const owner = {
      contextId,
      principal: caller.principal,
      isDurable: params?.durable === true,
      isRaw: raw !== undefined
    }
    const task = new Task(owner, new Audience(host.card, host.bounds, params !== undefined), host.bounds, host.clock)
    store.add(task, !message.contextId)
    record(task, message, request.bytes)
    const skill = params?.skill ?? namedSkill(message.metadata) ?? namedSkill(send.metadata)
    return { task, proceed: () => start(host, task, { message, caller, skill, params, raw }, () => store.retire(task)) }
  }

  /** Offers `onMessage` a message that would start a task. */
  const consult = (request: Request, message: Wire.Message): Effect.Effect<RawReply | undefined, Refusal> => {
    const { bounds, onMessage } = host
    const { principal } = request.caller
    if (!onMessage || message.taskId || store.withMessage(principal, message.messageId)) return Effect.undefined
    const reply = attempt(() => onMessage(message, { principal }))
    return admit(request, message) ?? Effect.orDie(Effect.timeout(reply, bounds.requestTimeout))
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
    // Refusing it would keep a full server's tasks from ever ending.
    if (store.hasRoom(bytes)) record(task, message, bytes)
    else store.record(task, message.messageId, message.messageId.length)
    if (task.isRaw) task.lastAnswer = message
    return Effect.succeed({ task, proceed: task.resume(params ? params.answer : readAnswer(request, message)) })
  }

  const accept = (request: Request, send: Send, raw: Order["raw"]): Effect.Effect<Accepted, Refusal> => {
    const { message } = send
    const extension = message.metadata?.[extensionUri]
    const repeatOr = (take: () => Effect.Effect<Accepted, Refusal>): Effect.Effect<Accepted, Refusal> => {
      const task = store.withMessage(request.caller.principal, message.messageId)
      if (task === undefined) return take()
      return task.audience.isFull ? crowded : Effect.succeed({ task })
    }
    return message.taskId
      ? Effect.flatMap(Effect.all([find(request, message.taskId), decodeAnswer(extension)]), ([task, params]) =>
          repeatOr(() => answer(task, message, params, request.bytes))
        )
      : Effect.flatMap(decodeCall(extension), (params) =>
          repeatOr(() => admit(request, message) ?? Effect.succeed(begin(send, params, raw, request)))
        )
  }

  /** `follow` runs between a task taking the message and acting on it. No interrupt can part the two. */
  const receive = Effect.fnUntraced(function* <A>(
    request: Request,
    replied: (event: Wire.StreamEvent) => A,
    follow: (task: Task, historyLength: number | undefined, send: Send) => A
  ) {
    const send = yield* decodeSend(request.params)
    const { configuration, message } = send
    const raw = yield* Effect.interruptible(consult(request, message))
    if (raw !== undefined && "reply" in raw) {
      const contextId = message.contextId || randomUUID()
      return replied({ message: { messageId: randomUUID(), role: "ROLE_AGENT", contextId, parts: raw.reply } })
    }
    const { proceed, task } = yield* accept(request, send, raw)
    try {
      return follow(task, configuration?.historyLength ?? (message.metadata?.[extensionUri] ? 0 : undefined), send)
    } finally {
      proceed?.()
    }
  }, Effect.uninterruptible)

  const streamOf = (event: Wire.StreamEvent): Subscriber =>
    new Audience(host.card, host.bounds, false).subscribe(toJson(event), true)

  const finalized = (wait: Effect.Effect<unknown>): Effect.Effect<void> =>
    Effect.timeoutOrElse(Effect.asVoid(wait), {
      duration: finalizerTimeout,
      orElse: () => Effect.logWarning(`A cancelled handler of ${host.agent.id} has not stopped; it is left running`)
    })

  return {
    sendMessage: (request) =>
      Effect.flatten(
        receive<Effect.Effect<Wire.StreamEvent>>(request, Effect.succeed, (task, length, { configuration }) => {
          const wait = configuration?.returnImmediately
            ? Effect.sync(() => task.audience.polled())
            : task.audience.attend(task.settled.await)
          return Effect.map(wait, () => ({ task: task.snapshot(length) }))
        })
      ),

    sendStreamingMessage: (request) =>
      receive(request, streamOf, (task, length) => task.subscribe({ historyLength: length, endIfBlocked: true })),

    getTask: Effect.fnUntraced(function* (request) {
      const query = yield* decodeTaskQuery(request.params)
      const task = yield* find(request, query.id)
      task.audience.polled()
      return task.snapshot(query.historyLength ?? undefined)
    }),

    listTasks: ({ caller, params }) => Effect.suspend(() => listTasks(store.all(caller.principal), params ?? {})),

    cancelTask: Effect.fnUntraced(function* (request) {
      const task = yield* find(request, (yield* decodeTaskQuery(request.params)).id)
      if (task.isOver && task.status.state !== "TASK_STATE_CANCELED") {
        return yield* refuse("TaskNotCancelable", `The task has already ended (${task.status.state})`)
      }
      task.stop(new Cancelled({ detail: "a caller cancelled the task" }))
      if (task.fiber !== undefined) yield* finalized(Fiber.await(task.fiber))
      return task.snapshot()
    }),

    subscribeToTask: Effect.fnUntraced(function* (request) {
      const task = yield* find(request, (yield* decodeTaskQuery(request.params)).id)
      if (task.isOver && !(task.audience.hasKept && asksForExtension(request.caller))) {
        return yield* refuse("UnsupportedOperation", `The task has ended (${task.status.state}); read it with GetTask`)
      }
      return task.audience.isFull ? yield* crowded : task.subscribe({ endIfBlocked: false })
    }),

    isDraining: () => isDraining,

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
