import { randomUUID } from "node:crypto"
import type * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Schema from "effect/Schema"
import type { AgentEvent } from "../../call/AgentEvent.ts"
import type { Answer, InputRequest } from "../../call/inputRequest.ts"
import { Meter } from "../../call/meter.ts"
import { isRefusal, ToolReason } from "../../call/toolReasons.ts"
import type { AgentCard } from "../../message/card.ts"
import type { Part } from "../../message/Message.ts"
import { noUsage } from "../../message/usage.ts"
import { extensionUri, type UpdateParams } from "../extension.ts"
import * as Wire from "../protocol.ts"
import type { Audience } from "./audience.ts"
import type { Subscriber } from "./subscriber.ts"
import { agentMessage, statusJson, type TaskIds, toJson } from "./updates.ts"

const encodeReason = Schema.encodeSync(ToolReason)

const stateFor = (reason: ToolReason): Wire.TaskState =>
  reason._tag === "Cancelled" ? "TASK_STATE_CANCELED" : isRefusal(reason) ? "TASK_STATE_REJECTED" : "TASK_STATE_FAILED"

/** One task's state, which lives apart from any stream. Once that is terminal, nothing changes it. */
export class Task implements TaskIds {
  readonly taskId: string = randomUUID()
  readonly contextId: string
  readonly audience: Audience
  readonly meter = new Meter()
  /** Closed while the task awaits input. */
  readonly unblocked = Latch.makeUnsafe(true)
  /** Closed while the task is working. */
  readonly settled = Latch.makeUnsafe(false)
  readonly history: Array<Wire.Message> = []
  status: Wire.TaskStatus
  resultBytes = 0
  /** Set until the handler and its finalizers have ended. */
  fiber: Fiber.Fiber<void> | undefined
  private question: { readonly request: InputRequest; readonly answer: Deferred.Deferred<Answer> } | undefined
  private artifacts: ReadonlyArray<Wire.Artifact> | undefined
  private params: UpdateParams = {}
  private usageSent = noUsage
  private readonly clock: Clock.Clock

  constructor(contextId: string, audience: Audience, clock: Clock.Clock) {
    this.contextId = contextId
    this.audience = audience
    this.clock = clock
    this.status = this.statusOf("TASK_STATE_WORKING")
  }

  get isOver(): boolean {
    return Wire.isTerminal(this.status.state)
  }

  get request(): InputRequest | undefined {
    return this.question?.request
  }

  private statusOf(state: Wire.TaskState, text?: string): Wire.TaskStatus {
    const timestamp = new Date(this.clock.currentTimeMillisUnsafe()).toISOString()
    return { state, message: text === undefined ? undefined : agentMessage(this, text), timestamp }
  }

  private moveTo(state: Wire.TaskState, text: string | undefined, params: UpdateParams): void {
    this.status = this.statusOf(state, text)
    this.params = params
    this.audience.send({ json: statusJson(this, this.status, { ...params, usage: this.meter.usage }) })
  }

  /** `historyLength` keeps only that many of the latest messages. */
  snapshot(historyLength = Infinity): Wire.Task {
    return {
      id: this.taskId,
      contextId: this.contextId,
      status: this.status,
      artifacts: this.artifacts,
      history: historyLength > 0 ? this.history.slice(-historyLength) : undefined,
      metadata: { [extensionUri]: { ...this.params, usage: this.meter.usage } }
    }
  }

  /** A stream of the task as it is now and then of its updates. With `endIfBlocked`, a request for input is all of it. */
  subscribe(options: { readonly historyLength?: number | undefined; readonly endIfBlocked: boolean }): Subscriber {
    const isBlocked = this.question !== undefined
    const first = toJson({ task: this.snapshot(options.historyLength) })
    const subscriber = this.audience.subscribe(first, this.isOver || (isBlocked && options.endIfBlocked))
    if (!isBlocked) this.audience.catchUp()
    return subscriber
  }

  /** Passes on an event of the subtree. It throws if the event is not JSON. */
  report(event: AgentEvent, sender: AgentCard): Effect.Effect<void> {
    if (this.isOver) return Effect.void
    if (this.question !== undefined && !this.audience.canKeep) {
      return Effect.flatMap(this.unblocked.await, () => this.report(event, sender))
    }
    const { usage } = this.meter
    const isProgress = event._tag === "Progress"
    const status = this.statusOf("TASK_STATE_WORKING", isProgress ? event.text : undefined)
    const json = statusJson(this, status, { event, usage: usage === this.usageSent ? undefined : usage })
    const update = { json, sender: isProgress ? sender : undefined }
    this.usageSent = usage
    if (this.question !== undefined) {
      this.audience.keep(update)
      return Effect.void
    }
    if (isProgress) this.status = status
    return this.audience.publish(update)
  }

  /** Waits in input-required for an answer. Only one request may be open at a time. */
  ask(request: InputRequest): Effect.Effect<Answer> {
    return Effect.suspend(() => {
      if (this.isOver) return Effect.interrupt
      const question = (this.question = { request, answer: Deferred.makeUnsafe<Answer>() })
      this.unblocked.closeUnsafe()
      this.moveTo("TASK_STATE_INPUT_REQUIRED", request.question, { request })
      if (this.status.message) this.history.push(this.status.message)
      this.audience.dismiss()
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
    this.moveTo("TASK_STATE_WORKING", undefined, {})
    return () => {
      this.audience.catchUp()
      this.unblocked.openUnsafe()
      Deferred.doneUnsafe(question.answer, Effect.succeed(answer))
    }
  }

  private end(state: Wire.TaskState, text: string | undefined, params: UpdateParams): void {
    this.question = undefined
    this.moveTo(state, text, params)
    this.audience.close()
    this.settled.openUnsafe()
  }

  complete(parts: ReadonlyArray<Part>): void {
    if (this.isOver) return
    if (parts.length > 0) {
      const { contextId, taskId } = this
      const artifact = { artifactId: "result", parts: parts.map(Wire.toWirePart) }
      const json = toJson({ artifactUpdate: { taskId, contextId, artifact, append: false, lastChunk: true } })
      this.artifacts = [artifact]
      this.resultBytes = json.length
      this.audience.send({ json })
    }
    this.end("TASK_STATE_COMPLETED", undefined, {})
  }

  fail(reason: ToolReason, state = stateFor(reason)): void {
    if (this.isOver) return
    this.resultBytes = 2 * reason.message.length
    this.end(state, reason.message, { error: encodeReason(reason) })
  }

  /** Ends the task now and interrupts its handler. */
  stop(reason: ToolReason): void {
    this.fail(reason)
    this.fiber?.interruptUnsafe()
  }
}
