/**
 * Turns transcripts into AG-UI's events, and keeps the messages that a client makes of those events.
 */
import type * as AgUi from "effect/ai/AgUiSchema"
import type { Sent } from "../../durable/thread/records.ts"
import { type Part, toText } from "../../message/Message.ts"
import { urlOf } from "../content.ts"
import type { Asked, Call, Item, Text, Transcript } from "../transcript.ts"

type ResultItem = Extract<Item, { readonly type: "result" }>

const contentPart = (part: Part): AgUi.ContentPart => {
  const url = part.type === "file" ? urlOf(part) : undefined
  if (part.type !== "file" || url === undefined) return { type: "text", text: toText([part]) }
  const { base64, filename, mediaType: mimeType } = part
  return {
    type: (["image", "audio", "video"] as const).find((type) => mimeType.startsWith(`${type}/`)) ?? "document",
    source: base64 === undefined ? { type: "url", value: url, mimeType } : { type: "data", value: base64, mimeType },
    ...(filename !== undefined && { metadata: { filename } })
  }
}

export const userMessage = ({ messageId: id, parts }: Sent): AgUi.Message => ({
  id,
  role: "user",
  content: parts.length > 1 || parts[0]?.type === "file" ? parts.map(contentPart) : toText(parts)
})

const schemaOf = (name: string, type: string): Record<string, unknown> => ({
  type: "object",
  properties: { [name]: { type } },
  required: [name]
})

export const interruptsOf = (turn: Transcript | undefined): Array<AgUi.Interrupt> =>
  (turn?.status === "waiting" ? turn.open : []).flatMap(({ call, isShown, request: { id, question: message } }) => {
    if (!isShown) return []
    return call === undefined
      ? { id, reason: "input_required", message, responseSchema: schemaOf("answer", "string") }
      : { id, reason: "tool_call", message, toolCallId: call.id, responseSchema: schemaOf("approved", "boolean") }
  })

const requestContent = ({ answer, call, request }: Asked): Record<string, unknown> => ({
  ...request,
  ...(call && { toolCallId: call.id }),
  ...(answer !== undefined && { answer })
})

export const textStart = ({ id: messageId, type }: Text): Array<AgUi.Event> =>
  type === "text"
    ? [{ type: "TEXT_MESSAGE_START", messageId, role: "assistant" }]
    : [
        { type: "REASONING_START", messageId },
        { type: "REASONING_MESSAGE_START", messageId, role: "reasoning" }
      ]

export const textEnd = ({ id: messageId, type }: Text): Array<AgUi.Event> =>
  type === "text"
    ? [{ type: "TEXT_MESSAGE_END", messageId }]
    : [
        { type: "REASONING_MESSAGE_END", messageId },
        { type: "REASONING_END", messageId }
      ]

/** What has changed in a turn. */
export interface Changes {
  /** The events for each item, by the id of the message or call that they are about. */
  readonly events: Array<{ readonly id: string; readonly events: ReadonlyArray<AgUi.Event> }>
  /** The user's messages that have been added. No event can carry those. */
  readonly sent: Array<string>
  /** The text that has been voided. No event can remove it. */
  readonly voided: Array<Text>
}

/** The messages of one turn. */
export class TurnMessages {
  /** The text that has been started and not ended. */
  readonly open = new Set<Text>()
  private order: Array<string> = []
  private readonly byId = new Map<string, AgUi.Message>()
  private readonly texts = new Map<Text, number>()
  /** For each call, the id of the message that has it. */
  private readonly holders = new Map<Call, string>()

  get messages(): Array<AgUi.Message> {
    return this.order.flatMap((id) => this.byId.get(id) ?? [])
  }

  update({ exchanges }: Transcript): Changes {
    const changes: Changes = { events: [], sent: [], voided: [] }
    const present = new Set(exchanges.flatMap(({ items }) => items))
    for (const text of this.texts.keys()) {
      if (present.has(text)) continue
      changes.voided.push(text)
      this.texts.delete(text)
      this.open.delete(text)
      this.byId.delete(text.id)
      this.order = this.order.filter((id) => id !== text.id)
    }
    for (const { items, sent } of exchanges) {
      if (!this.byId.has(sent.messageId)) {
        this.put(userMessage(sent))
        changes.sent.push(sent.messageId)
      }
      // The calls of a model's reply go in one message with its text.
      let holder = ""
      for (const item of items) {
        if (item.type === "step" || (item.type === "text" && item.isOwn)) holder = item.id
        const events = this.eventsOf(item, holder)
        if (events.length > 0) changes.events.push({ id: item.id, events })
      }
    }
    return changes
  }

  private put(message: AgUi.Message, at = this.order.length): void {
    if (!this.byId.has(message.id)) this.order.splice(at, 0, message.id)
    this.byId.set(message.id, message)
  }

  private eventsOf(item: Item, holder: string): Array<AgUi.Event> {
    switch (item.type) {
      case "step":
        return []
      case "text":
      case "reasoning":
        return this.text(item)
      case "call":
        return this.holders.has(item) ? [] : this.call(item, item.isOwn ? holder : `${item.id}_message`)
      case "result":
        return this.byId.has(item.id) ? [] : this.result(item)
      case "request": {
        const { asked, id, isRepeat } = item
        const old = this.byId.get(id)
        const isCurrent = old?.role === "activity" && old.content.answer === asked.answer
        return isRepeat || !asked.isShown || isCurrent
          ? []
          : this.activity(id, asked.request.kind, requestContent(asked))
      }
      case "file":
        return this.byId.has(item.id)
          ? []
          : this.activity(item.id, "file", { mediaType: item.mediaType, url: item.url })
      case "data":
        return this.byId.has(item.id) ? [] : this.activity(item.id, item.name, { ...item.data })
    }
  }

  private text(item: Text): Array<AgUi.Event> {
    const { id, isOpen, text: content, type } = item
    const written = this.texts.get(item)
    const events = written === undefined ? textStart(item) : []
    if (written === undefined) this.open.add(item)
    if (written !== content.length) {
      this.texts.set(item, content.length)
      this.put({ id, role: type === "text" ? "assistant" : "reasoning", content })
      const delta = content.slice(written)
      events.push({
        type: type === "text" ? "TEXT_MESSAGE_CONTENT" : "REASONING_MESSAGE_CONTENT",
        messageId: id,
        delta
      })
    }
    return !isOpen && this.open.delete(item) ? [...events, ...textEnd(item)] : events
  }

  private call(call: Call, parentMessageId: string): Array<AgUi.Event> {
    const { id: toolCallId, input, name } = call
    const delta = JSON.stringify(input)
    const old = this.byId.get(parentMessageId)
    const parent: AgUi.AssistantMessage = old?.role === "assistant" ? old : { id: parentMessageId, role: "assistant" }
    const added = { id: toolCallId, type: "function", function: { name, arguments: delta } } as const
    this.put({ ...parent, toolCalls: [...(parent.toolCalls ?? []), added] })
    this.holders.set(call, parentMessageId)
    return [
      { type: "TOOL_CALL_START", toolCallId, toolCallName: name, parentMessageId },
      { type: "TOOL_CALL_ARGS", toolCallId, delta },
      { type: "TOOL_CALL_END", toolCallId }
    ]
  }

  private result({ call, id, outcome }: ResultItem): Array<AgUi.Event> {
    const value = outcome.type === "output" ? outcome.output : outcome.message
    const result = {
      role: "tool",
      toolCallId: call.id,
      content: typeof value === "string" ? value : JSON.stringify(value),
      ...(outcome.type !== "output" && { metadata: { status: outcome.type } })
    } as const
    // A client puts a result after its call, and after the results and activities that follow that.
    let at = this.order.lastIndexOf(this.holders.get(call) ?? "") + 1
    while (["tool", "activity"].includes(this.byId.get(this.order[at] ?? "")?.role ?? "")) at++
    this.put({ id, ...result }, at)
    return [{ type: "TOOL_CALL_RESULT", messageId: id, ...result }]
  }

  private activity(id: string, activityType: string, content: Record<string, unknown>): Array<AgUi.Event> {
    this.put({ id, role: "activity", activityType, content })
    return [{ type: "ACTIVITY_SNAPSHOT", messageId: id, activityType, content }]
  }
}
