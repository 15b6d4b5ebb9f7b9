/**
 * Passes what a remote task reports, its events and its usage, on to the caller's tree.
 */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { AgentEvent } from "../../call/AgentEvent.ts"
import { emit, forward, type Frame } from "../../call/frame.ts"
import * as Key from "../../call/key.ts"
import type { AgentCard } from "../../message/card.ts"
import { Part, toText } from "../../message/Message.ts"
import { noUsage, type Tokens, Usage, usageSince } from "../../message/usage.ts"
import { isRecord } from "../../schema/json.ts"
import { readCard } from "../card/readCard.ts"
import { isTerminal, type Message, type StreamEvent } from "../protocol.ts"
import { paramsIn, partsOf } from "./taskView.ts"

const decodeEvent = Schema.decodeUnknownOption(AgentEvent)
const decodeUsage = Schema.decodeUnknownOption(Usage)

const isOffset = Schema.is(Schema.Natural)
const isPart = Schema.is(Part)

/** A later release may have other types of part. The start or the end of a call is passed on without them. */
const withKnownParts = (event: unknown): unknown => {
  if (!isRecord(event)) return event
  const field = event._tag === "AgentStarted" ? "input" : "parts"
  const parts = event[field]
  return Array.isArray(parts) ? { ...event, [field]: parts.filter(isPart) } : event
}

const totalOf = ({ inputTokens, outputTokens }: Tokens): number => inputTokens + outputTokens

export class Relay {
  /** The task's total that is already on a meter. For a task that an earlier call started, its first snapshot says. */
  spent: Usage | undefined
  /** How many of a durable task's events have been passed on. Another stream goes on from there. */
  offset: number | undefined
  private sender: AgentCard
  private lastSaid: Message | undefined
  private readonly frame: Frame
  private readonly card: AgentCard
  private readonly remoteKey: string

  /** `remoteKey` is the key by which the remote agent knows this call. */
  constructor(frame: Frame, card: AgentCard, remoteKey: string, isContinued: boolean) {
    this.frame = frame
    this.card = this.sender = card
    this.remoteKey = remoteKey
    this.spent = isContinued ? undefined : noUsage
  }

  /** Each stream starts with the called agent as its sender. */
  restart(): void {
    this.sender = this.card
  }

  /** `isWorking` says that the event's message, if it has one, is progress and not a question or a result. */
  pass({ artifactUpdate, message, statusUpdate, task }: StreamEvent, isWorking: boolean): Effect.Effect<void> {
    const params = paramsIn((statusUpdate ?? task ?? artifactUpdate)?.metadata)
    if (!task || isTerminal(task.status.state)) this.spent ??= noUsage
    if (isOffset(params?.offset)) this.offset = params.offset
    if (params?.usage !== undefined) this.record(params.usage)
    this.spent ??= noUsage
    // A poll that brings nothing new is no sign of life.
    if (!task) this.frame.watch?.resetIdle()
    if (this.frame.tree.sink !== undefined && statusUpdate && params?.event !== undefined) {
      if (params.sender !== undefined) this.sender = Result.getOrElse(readCard(params.sender), () => this.card)
      this.lastSaid = statusUpdate.status.message ?? this.lastSaid
      const event = Option.orElse(decodeEvent(params.event), () => decodeEvent(withKnownParts(params.event)))
      const placed = Option.isSome(event) ? this.placed(event.value) : undefined
      return placed && this.isInside(placed) ? forward(this.frame, placed, this.sender) : Effect.void
    }
    const said = (statusUpdate ?? task)?.status.message ?? message
    return said && isWorking ? this.say(said, Boolean(task)) : Effect.void
  }

  private record(reported: unknown): void {
    const usage = decodeUsage(reported)
    if (Option.isNone(usage)) return
    // The events that a stream missed come after a snapshot that has counted them already.
    if (this.spent && totalOf(usage.value) < totalOf(this.spent)) return
    if (this.spent) this.frame.tree.meter.record(usageSince(this.spent, usage.value))
    this.spent = usage.value
  }

  /** Gives the call's own events, and its children, the place that the call has here. */
  private placed(event: AgentEvent): AgentEvent {
    const { key, parentKey } = this.frame
    if (event.key === this.remoteKey) return { ...event, key, ...(parentKey !== "" && { parentKey }) }
    return event.parentKey === this.remoteKey ? { ...event, parentKey: key } : event
  }

  /** Whether an event stands no higher than the call. Any other would pass for the words or the calls of its caller. */
  private isInside({ key, parentKey = "", path }: AgentEvent): boolean {
    const call = this.frame
    const isBelow = Key.depthOf(parentKey) >= Key.depthOf(call.key) && Key.depthOf(key) >= Key.depthOf(call.key)
    return path.length >= call.path.length && (key === call.key || isBelow)
  }

  private say(message: Message, isSnapshot: boolean): Effect.Effect<void> {
    const parts = partsOf(message)
    const isRepeat =
      isSnapshot && message.messageId === this.lastSaid?.messageId && toText(parts) === toText(partsOf(this.lastSaid))
    if (isRepeat || parts.length === 0) return Effect.void
    this.lastSaid = message
    const data = parts.find((part) => part.type === "data")
    const words = parts.filter((part) => part !== data)
    const text = toText(words.length > 0 ? words : parts)
    return emit(this.frame, { _tag: "Progress", text, ...(data && { data: data.data }) }, this.card)
  }
}
