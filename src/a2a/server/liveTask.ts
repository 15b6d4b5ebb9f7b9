/**
 * Makes events fit the wire.
 */
import { randomUUID } from "node:crypto"
import type * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Schema from "effect/Schema"
import type { AgentEvent } from "../../call/AgentEvent.ts"
import { Meter } from "../../call/meter.ts"
import { Failed, isRefusal, ToolReason } from "../../errors/ToolError.ts"
import type { AgentCard } from "../../message/card.ts"
import type { Answer, InputRequest } from "../../message/inputRequest.ts"
import { type Part, toText } from "../../message/Message.ts"
import { noUsage } from "../../message/usage.ts"
import { clip } from "../../schema/json.ts"
import type { UpdateParams } from "../extension.ts"
import * as Wire from "../protocol.ts"
import type { ResolvedLimits } from "./limits.ts"
import {
  agentMessage,
  type Subscribers,
  statusJson,
  type Subscriber,
  type TaskIds,
  toJson,
  toMetadata,
  toTimestamp,
  type Update
} from "./streams.ts"

const leftOut = "[left out: too large to send]"

const split = (text: string, length: number): Array<string> => {
  const pieces: Array<string> = []
  for (let start = 0; start < text.length;) {
    const splitsPair = (text.codePointAt(start + length - 1) ?? 0) > 0xffff
    const end = start + length - (splitsPair ? 1 : 0)
    pieces.push(text.slice(start, end))
    start = end
  }
  return pieces
}

/** What to send for an event of more than `maxBytes`: a delta in pieces, and any other with its payload cut short. */
export const shrink = (event: AgentEvent, maxBytes: number): ReadonlyArray<AgentEvent> => {
  // A character takes up to six bytes in JSON, and an update holds some texts twice.
  const length = Math.floor(maxBytes / 16)
  const brief = (parts: ReadonlyArray<Part>): Array<Part> => [{ type: "text", text: clip(toText(parts), length) }]
  switch (event._tag) {
    case "TextDelta":
    case "ReasoningDelta":
      return split(event.text, length).map((text) => ({ ...event, text }))
    case "AgentStarted":
      return [{ ...event, input: brief(event.input) }]
    case "ToolStarted":
      return [{ ...event, input: leftOut }]
    case "ToolFinished":
      return [{ ...event, parts: brief(event.parts) }]
    case "Progress":
      return [{ ...event, text: clip(event.text, length), ...(event.data !== undefined && { data: leftOut }) }]
    case "Retrying":
      return [{ ...event, error: clip(event.error, length) }]
    case "AgentFinished":
      return [{ ...event, result: { ...event.result, text: clip(event.result.text, length), output: leftOut } }]
    default:
      return [event]
  }
}

const encodeReason = Schema.encodeSync(ToolReason)

/** A UTF-16 unit is at most three bytes, so most texts need no counting. */
const exceeds = (text: string, bytes: number): boolean => 3 * text.length > bytes && Buffer.byteLength(text) > bytes

const stateFor = (reason: ToolReason): Wire.TaskState =>
  reason._tag === "Cancelled" ? "TASK_STATE_CANCELED" : isRefusal(reason) ? "TASK_STATE_REJECTED" : "TASK_STATE_FAILED"

/** Whose task it is. */
interface Owner {
  readonly contextId: string
  readonly principal: string | undefined
  readonly isDurable: boolean
  /** `onMessage` took it, and tells repeated messages apart itself. */
  readonly isRaw: boolean
}

/** One task's state, which lives apart from any stream. Once that is terminal, nothing changes it. */
export class LiveTask implements TaskIds {
  readonly taskId: string = randomUUID()
  readonly contextId: string
  readonly principal: string | undefined
  readonly isDurable: boolean
  readonly isRaw: boolean
  readonly subscribers: Subscribers
  readonly meter = new Meter()
  /** Closed while the task awaits input. */
  readonly unblocked = Latch.makeUnsafe(true)
  /** Closed while the task is working. */
  readonly settled = Latch.makeUnsafe(false)
  readonly history: Array<Wire.Message> = []
  status: Wire.TaskStatus
  resultBytes = 0
  /** When it began, or last got an answer. */
  workingSince: number
  /** For `onMessage`: the message that answered the latest request. */
  lastAnswer: Wire.Message | undefined
  /** Set until the handler and its finalizers have ended. */
  fiber: Fiber.Fiber<unknown, unknown> | undefined
  private question: { readonly request: InputRequest; readonly answer: Deferred.Deferred<Answer> } | undefined
  private artifacts:
    | Map<string, { readonly artifact: Wire.Artifact; readonly parts: Array<Wire.Part>; bytes: number }>
    | undefined
  private params: UpdateParams | undefined
  private usageSent = noUsage
  private readonly clock: Clock.Clock
  private readonly limits: ResolvedLimits

  constructor(
    { contextId, isDurable, isRaw, principal }: Owner,
    subscribers: Subscribers,
    limits: ResolvedLimits,
    clock: Clock.Clock
  ) {
    this.contextId = contextId
    this.principal = principal
    this.isDurable = isDurable
    this.isRaw = isRaw
    this.limits = limits
    this.workingSince = clock.currentTimeMillisUnsafe()
    this.subscribers = subscribers
    this.clock = clock
    this.status = this.statusOf("TASK_STATE_WORKING")
  }

  get isOver(): boolean {
    return Wire.isTerminal(this.status.state)
  }

  /** How long it waits for an answer, and how long it is kept once it has ended. */
  get expiry(): number {
    return this.isDurable ? this.limits.durableTaskExpiry : this.limits.taskExpiry
  }

  get request(): InputRequest | undefined {
    return this.question?.request
  }

  private statusOf(state: Wire.TaskState, text?: string): Wire.TaskStatus {
    const timestamp = toTimestamp(this.clock.currentTimeMillisUnsafe())
    return { state, message: text === undefined ? undefined : agentMessage(this, text), timestamp }
  }

  private moveTo(state: Wire.TaskState, text?: string, params?: UpdateParams): void {
    this.status = this.statusOf(state, text)
    this.params = params
    this.announce()
  }

  /** What the extension says of the task as it is now, if anything. */
  private currentParams(): UpdateParams | undefined {
    return this.meter.isEmpty ? this.params : { ...this.params, usage: this.meter.usage }
  }

  private announce(): void {
    this.subscribers.send({ json: statusJson(this, this.status, this.currentParams()) })
  }

  /** `historyLength` keeps only that many of the latest messages. */
  snapshot(historyLength = Infinity): Wire.Task {
    return {
      id: this.taskId,
      contextId: this.contextId,
      status: this.status,
      artifacts:
        this.artifacts && Array.from(this.artifacts.values(), ({ artifact, parts }) => ({ ...artifact, parts })),
      history: historyLength > 0 ? this.history.slice(-historyLength) : undefined,
      metadata: toMetadata(this.currentParams())
    }
  }

  /** A stream of the task as it is now and then of its updates. With `endIfBlocked`, a request for input is all of it. */
  subscribe(options: { readonly historyLength?: number | undefined; readonly endIfBlocked: boolean }): Subscriber {
    const { subscribers } = this
    const task = this.snapshot(options.historyLength)
    if (this.question !== undefined) return subscribers.subscribe(toJson({ task }), options.endIfBlocked)
    if (this.isOver && !subscribers.hasBuffered) return subscribers.subscribe(toJson({ task }), true)
    // A caller that comes back has had the latest progress or is about to, and it stops reading at a terminal state.
    const status = subscribers.callerMayReconnect ? this.statusOf("TASK_STATE_WORKING") : task.status
    const subscriber = subscribers.subscribe(toJson({ task: { ...task, status } }), false)
    subscribers.flushBuffer()
    if (this.isOver) {
      this.announce()
      subscribers.endStreams()
    }
    return subscriber
  }

  /** Passes on an event of the subtree. It throws if the event is not JSON. */
  report(event: AgentEvent, sender: AgentCard, isShrunk = false): Effect.Effect<void> {
    if (this.isOver) return Effect.void
    if (this.question !== undefined && !this.subscribers.canBuffer) {
      return Effect.flatMap(this.unblocked.await, () => this.report(event, sender, isShrunk))
    }
    const { usage } = this.meter
    const isProgress = event._tag === "Progress"
    const status = this.statusOf("TASK_STATE_WORKING", isProgress ? event.text : undefined)
    const json = statusJson(this, status, { event, usage: usage === this.usageSent ? undefined : usage })
    if (!isShrunk && exceeds(json, this.limits.eventBytes)) {
      const pieces = shrink(event, this.limits.eventBytes)
      return Effect.forEach(pieces, (piece) => this.report(piece, sender, true), { discard: true })
    }
    const update = { json, sender: isProgress ? sender : undefined }
    this.usageSent = usage
    if (this.question !== undefined) {
      this.subscribers.buffer(update)
      return Effect.void
    }
    if (isProgress) this.status = status
    return this.subscribers.publish(update)
  }

  /** Waits in input-required for an answer. Only one request may be open at a time. */
  ask(request: InputRequest): Effect.Effect<Answer> {
    return Effect.suspend(() => {
      if (this.isOver) return Effect.interrupt
      const question = (this.question = { request, answer: Deferred.makeUnsafe<Answer>() })
      this.unblocked.closeUnsafe()
      this.moveTo("TASK_STATE_INPUT_REQUIRED", request.question, { request })
      if (this.status.message) this.history.push(this.status.message)
      this.subscribers.endStreams()
      this.settled.openUnsafe()
      return Effect.onInterrupt(Deferred.await(question.answer), () =>
        Effect.sync(() => {
          if (this.question === question) this.resume(null)()
        })
      )
    })
  }

  /** Goes back to working. The handler gets `answer` only when the result is called, so a stream can open first. */
  resume(answer: Answer): () => void {
    const { question } = this
    if (question === undefined) return () => {}
    this.question = undefined
    this.settled.closeUnsafe()
    this.workingSince = this.clock.currentTimeMillisUnsafe()
    this.moveTo("TASK_STATE_WORKING")
    return () => {
      this.subscribers.flushBuffer()
      this.unblocked.openUnsafe()
      Deferred.doneUnsafe(question.answer, Effect.succeed(answer))
    }
  }

  private end(state: Wire.TaskState, text?: string, params?: UpdateParams): void {
    this.question = undefined
    this.moveTo(state, text, params)
    if (state === "TASK_STATE_CANCELED" && !this.isDurable) this.subscribers.clearBuffer()
    this.subscribers.close()
    this.settled.openUnsafe()
  }

  /** Adds or replaces an artifact, or appends to one. It fails the task if the result grows past its limit. */
  addArtifact(artifact: Wire.Artifact, chunk: Pick<Wire.ArtifactUpdate, "append" | "lastChunk">): Update | undefined {
    if (this.isOver) return undefined
    const { limits, contextId, taskId } = this
    const earlier = this.artifacts?.get(artifact.artifactId)
    const kept = chunk.append && earlier ? earlier : { artifact, parts: [], bytes: 0 }
    const append = kept === earlier
    const json = toJson({ artifactUpdate: { taskId, contextId, artifact, append, lastChunk: chunk.lastChunk ?? true } })
    const bytes = Buffer.byteLength(json)
    const total = this.resultBytes + bytes - (append ? 0 : (earlier?.bytes ?? 0))
    if (total > limits.resultBytes) {
      const detail = `it ran, but its result of ${total} bytes is past the server's limit of ${limits.resultBytes}`
      this.stop(new Failed({ detail, code: "ResultTooLarge" }))
      return undefined
    }
    for (const part of artifact.parts) kept.parts.push(part)
    kept.bytes += bytes
    this.artifacts = (this.artifacts ?? new Map()).set(artifact.artifactId, kept)
    this.resultBytes = total
    return { json }
  }

  /** `parts` become the artifact `result`, and `text` the message of the last status. */
  complete(parts: ReadonlyArray<Wire.Part>, text?: string): void {
    const update = parts.length > 0 ? this.addArtifact({ artifactId: "result", parts }, {}) : undefined
    if (update !== undefined) this.subscribers.send(update)
    if (!this.isOver) this.end("TASK_STATE_COMPLETED", text)
  }

  fail(reason: ToolReason, state = stateFor(reason)): void {
    if (this.isOver) return
    const room = Math.floor(this.limits.eventBytes / 4)
    const reported =
      reason.message.length > room ? new Failed({ detail: clip(reason.message, room), code: reason._tag }) : reason
    this.resultBytes += 2 * reported.message.length
    this.end(state, reported.message, { error: encodeReason(reported) })
  }

  /** Ends the task now and interrupts its handler. */
  stop(reason: ToolReason): void {
    this.fail(reason)
    this.fiber?.interruptUnsafe()
  }
}
