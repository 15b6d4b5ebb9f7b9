import type { AgentCard } from "../message/card.ts"

/** What an agent says during a call. */
export interface StreamMessage {
  readonly type: "progress" | "done" | "error" | "question"
  readonly text: string
  /** JSON that goes with the text. On an error, its `code` is kept. */
  readonly data?: unknown
  /** The card of the agent that first sent it. */
  readonly from?: AgentCard | undefined
}

/** Somewhere to send messages. */
export interface MessageStream {
  send(message: StreamMessage): void
}

export const progressMessage = (
  { data, text }: { readonly text: string; readonly data?: unknown },
  from: AgentCard | undefined
): StreamMessage => ({ type: "progress", text, ...(data !== undefined && { data }), ...(from && { from }) })
