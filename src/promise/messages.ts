import type { AgentCard } from "../message/card.ts"

/** What an agent says during a call. */
export interface StreamMessage {
  /** `done` and `error` end the call. New types may be added. */
  readonly type: "progress" | "done" | "error" | "question"
  /** What is said. */
  readonly text: string
  /** JSON that goes with the text. On an error, its `code` is kept. */
  readonly data?: unknown
  /** The card of the agent that first sent it. */
  readonly from?: AgentCard | undefined
}

/** Somewhere to send messages. */
export interface MessageStream {
  /** Takes one message, and returns at once. */
  send(message: StreamMessage): void
}

export const progressMessage = (
  { data, text }: { readonly text: string; readonly data?: unknown },
  from: AgentCard | undefined
): StreamMessage => ({ type: "progress", text, ...(data !== undefined && { data }), ...(from && { from }) })
