/**
 * The AI SDK's UI message stream, as `useChat` speaks it.
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { isInProgress } from "../../durable/thread/exchanges.ts"
import type { Part } from "../../message/Message.ts"
import { fileFromUrl, withoutBlanks } from "../content.ts"
import { badRequest, type Chunks, decode, type Posted, type Protocol, type Refusal, type Writer } from "../protocol.ts"
import { type Exchange, type Transcript, turnOfReply } from "../transcript.ts"
import type { Failure } from "../visibility.ts"
import { MessageWriter } from "./chunks.ts"
import { replyParts, requestIdOf, userPart } from "./parts.ts"

const optionalText = Schema.optional(Schema.String)

const PostedPart = Schema.Struct({
  type: Schema.String,
  id: optionalText,
  text: optionalText,
  url: optionalText,
  mediaType: optionalText,
  filename: optionalText,
  toolCallId: optionalText,
  state: optionalText,
  input: Schema.optional(Schema.Unknown),
  approval: Schema.optional(
    Schema.Struct({ id: Schema.String, approved: Schema.optional(Schema.Boolean), reason: optionalText })
  )
})

const Body = Schema.Struct({
  id: Schema.String,
  messages: Schema.Array(Schema.Struct({ id: Schema.String, role: Schema.String, parts: Schema.Array(PostedPart) })),
  trigger: Schema.optional(Schema.Literals(["submit-message", "regenerate-message"])),
  messageId: Schema.optional(Schema.NullOr(Schema.String))
})

const toParts = (parts: ReadonlyArray<typeof PostedPart.Type>): Effect.Effect<ReadonlyArray<Part>, Refusal> =>
  Effect.forEach(
    parts.filter(({ type }) => type === "text" || type === "file"),
    ({ filename, mediaType, text = "", type, url = "" }): Effect.Effect<Part, Refusal> =>
      type === "file" ? fileFromUrl(url, mediaType, filename) : Effect.succeed({ type: "text", text })
  ).pipe(Effect.map(withoutBlanks))

const done = "[DONE]"

const fail = ({ message }: Failure): Chunks => [{ type: "error", errorText: message }, done]

const ending = (last: Transcript | undefined): Chunks => {
  if (last?.failure) return fail(last.failure)
  if (last?.status === "cancelled") return [{ type: "abort" }, done]
  return [{ type: "finish", finishReason: last?.status === "waiting" ? "tool-calls" : "stop" }, done]
}

/** The client's last message, and its end. */
const closing = (message: MessageWriter, messageId: string | undefined, last: Transcript | undefined): Chunks => [
  ...(message.endsInStepStart ? [{ type: "start", messageId }] : []),
  ...message.endStep(),
  ...ending(last)
]

/** The response to a POST can change only one message: the exchange's reply. */
const replyWriter = (message: MessageWriter, isWanted: (exchange: Exchange) => boolean): Writer => {
  let messageId: string | undefined
  return {
    start: (turns) =>
      Effect.sync(() => {
        messageId = turns.flatMap(({ exchanges }) => exchanges).findLast(isWanted)?.replyId
        // With no reply to show, the client's approvals are still closed, or it would post them for ever.
        return [{ type: "start", messageId }, ...(messageId === undefined ? message.write([]) : [])]
      }),
    write: ({ exchanges }) =>
      Effect.sync(() =>
        exchanges.flatMap((exchange) => (exchange.replyId === messageId ? message.write(replyParts(exchange)) : []))
      ),
    end: (last) => Effect.sync(() => closing(message, messageId, last)),
    fail
  }
}

/** In a resumed stream, a `start` with another id empties that message, or adds it if the client lacks it. */
const resumeWriter = (isVersion6: boolean): Writer => {
  const messages = new Map<string, MessageWriter>()
  let current: { readonly id: string; readonly message: MessageWriter } | undefined
  const write = (exchange: Exchange): Chunks => {
    const { replyId: id } = exchange
    const parts = replyParts(exchange)
    const changes = messages.get(id)?.write(parts)
    if (changes !== undefined && (id === current?.id || changes.length === 0)) return changes
    const message = new MessageWriter(isVersion6)
    messages.set(id, message)
    current = { id, message }
    return [{ type: "start", messageId: id }, ...message.write(parts)]
  }
  return {
    start: () => Effect.succeed([]),
    write: ({ exchanges }) => Effect.sync(() => exchanges.flatMap(write)),
    end: (last) => Effect.sync(() => (current ? closing(current.message, current.id, last) : ending(last))),
    fail
  }
}

const read = Effect.fnUntraced(function* (isVersion6: boolean, json: unknown): Effect.fn.Return<Posted, Refusal> {
  const body = yield* decode(Body, "The AI SDK request", json)
  const { id: threadId, messages, trigger } = body
  const messageId = body.messageId ?? undefined
  const replies = messages.filter(({ role }) => role === "assistant")
  const answers = replies.flatMap(({ parts }) =>
    parts.flatMap(({ approval, state }) =>
      state === "approval-responded" && approval?.approved !== undefined
        ? [{ requestId: requestIdOf(approval.id), answer: approval.approved || approval.reason || false }]
        : []
    )
  )
  const isRegeneration = trigger === "regenerate-message"
  const last = (isRegeneration ? undefined : replies.find(({ id }) => id === messageId)) ?? messages.at(-1)

  if (last?.role === "assistant" && !isRegeneration) {
    const answered = new Set(answers.map(({ requestId }) => requestId))
    const turn = turnOfReply(last.id)
    const isWanted = ({ items, replyId }: Exchange): boolean =>
      turn === undefined
        ? items.some((item) => item.type === "request" && answered.has(item.asked.request.id))
        : replyId === last.id
    const writer = (): Writer => replyWriter(new MessageWriter(isVersion6, last.parts), isWanted)
    return { threadId, message: undefined, answers, turn, writer }
  }
  if (last?.role !== "user") return yield* badRequest("The last message must be the user's, or a reply with answers")
  const { id } = last
  const intent = isRegeneration
    ? { regenerates: { replyId: messageId === id ? undefined : messageId } }
    : { edits: messageId === undefined ? undefined : { id: messageId, onlyIfChanged: false } }
  return {
    threadId,
    message: { id, parts: yield* toParts(last.parts), ...intent },
    // An approval must not start a call in a turn that this message is about to cancel.
    answers: isRegeneration || messageId !== undefined ? [] : answers,
    writer: () => replyWriter(new MessageWriter(isVersion6), ({ sent }) => sent.messageId === id)
  }
})

/**
 * Older clients add a resumed stream to their last message if that is a reply, so the last is left out while it is in
 * progress. Any other keeps its place with no parts, for the stream to fill.
 */
const history = (turns: ReadonlyArray<Transcript>): object => {
  const messages = turns.flatMap(({ exchanges, status }) =>
    exchanges.flatMap((exchange) => [
      { id: exchange.sent.messageId, role: "user", parts: exchange.sent.parts.map(userPart) },
      {
        id: exchange.replyId,
        role: "assistant",
        parts: isInProgress(status) ? [] : replyParts(exchange).map(({ part }) => part)
      }
    ])
  )
  const last = turns.at(-1)
  return { messages: last && isInProgress(last.status) ? messages.slice(0, -1) : messages }
}

export const aiSdk = (version: 6 | 7): Protocol => ({
  headers: { "x-vercel-ai-ui-message-stream": "v1" },
  read: (json) => read(version === 6, json),
  history,
  resume: () => resumeWriter(version === 6)
})
