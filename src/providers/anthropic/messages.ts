/**
 * A history, whichever model made it, as the API's messages.
 */
import { createHash } from "node:crypto"
import type Anthropic from "@anthropic-ai/sdk"
import { type Message, toText } from "../../message/Message.ts"
import { withLegalCalls } from "../history.ts"
import { cacheMarker, callBlock, partBlocks, resultBlock, textBlocks } from "./blocks.ts"
import { replay } from "./thinking.ts"

interface WireMessage {
  readonly role: "user" | "assistant"
  readonly content: Array<Anthropic.ContentBlockParam>
}

/** `prefix` is the digest of `preamble` and all the messages, to which the next reply's thinking is bound. */
export const toMessages = (
  history: ReadonlyArray<Message>,
  preamble: string
): { readonly messages: Array<WireMessage>; readonly prefix: () => string } => {
  const messages: Array<WireMessage> = []
  const hash = createHash("sha256").update(preamble)
  let hashed = 0

  const prefix = (): string => {
    for (; hashed < messages.length; hashed++) hash.update(JSON.stringify(messages[hashed]))
    return hash.copy().digest("base64url")
  }

  const addUser = (content: WireMessage["content"]): void => {
    const last = messages.at(-1)
    if (last?.role === "user") last.content.push(...content)
    else if (content.length > 0) messages.push({ role: "user", content })
  }

  /** The model speaks only after the user has. */
  const handOver = (): void => {
    if (messages.at(-1)?.role !== "user") addUser(textBlocks("Continue."))
  }

  for (const message of withLegalCalls(history)) {
    if (message.role !== "assistant") {
      addUser(message.role === "tool" ? [resultBlock(message)] : partBlocks(message.parts))
      continue
    }
    const plain = [...textBlocks(toText(message.parts)), ...message.toolCalls.map(callBlock)]
    // The API refuses a message that is empty, or thinking alone.
    if (plain.length === 0) continue
    handOver()
    for (const content of replay(message, prefix) ?? [plain]) {
      if (content.length > 0) messages.push({ role: "assistant", content })
    }
  }
  handOver()
  return { messages, prefix }
}

/**
 * Marks the end of the history, to be cached, and the end of the request before, which the cache might not find by
 * itself behind a turn of many calls.
 */
export const withCacheMarkers = (messages: ReadonlyArray<WireMessage>): Array<WireMessage> => {
  const ends = messages.filter(({ role }) => role === "user").slice(-2)
  return messages.map((message) => {
    if (!ends.includes(message)) return message
    const last = message.content.length - 1
    return {
      ...message,
      content: message.content.map((block, at) => (at === last ? { ...block, ...cacheMarker } : block))
    }
  })
}
