/** The parts of the server's messages that the page knows, and what they say of the chat. */
import type { UIMessage } from "ai"
import type { Order } from "../order.ts"

export type SupportMessage = UIMessage<
  unknown,
  { progress: { text: string }; stopped: object; error: { message: string } },
  {
    list_orders: { input: unknown; output: ReadonlyArray<Order> }
    billing_ask: { input: unknown; output: unknown }
    pay_back: { input: Omit<Order, "status">; output: boolean }
  }
>

export type Part = SupportMessage["parts"][number]
export type Refund = Extract<Part, { type: "tool-pay_back" }>

export const has = (message: SupportMessage | undefined, type: Part["type"]): boolean =>
  message?.parts.some((part) => part.type === type) ?? false

export const isOpen = (part: Part): part is Extract<Refund, { state: "approval-requested" }> =>
  part.type === "tool-pay_back" && part.state === "approval-requested"

export const isPaying = (part: Part): boolean =>
  part.type === "tool-pay_back" && part.state === "approval-responded" && part.approval.approved

/** What a reply that has stopped streaming waits for. A question is plain text, asked while billing's call is open. */
export const awaitedIn = (reply: SupportMessage | undefined): "approval" | "question" | undefined => {
  if (reply?.parts.some(isOpen)) return "approval"
  return reply?.parts.some((part) => "toolCallId" in part && part.state === "input-available") ? "question" : undefined
}

/** What to tell the customer while a reply streams. Text that is being written speaks for itself. */
export const activityOf = (message: SupportMessage | undefined): string | undefined => {
  const part = message?.role === "assistant" ? message.parts.findLast(({ type }) => type !== "step-start") : undefined
  switch (part?.type) {
    case "text":
      return undefined
    case "data-progress":
      return `${part.data.text}…`
    case "tool-list_orders":
      return "Looking up your orders…"
    case "tool-billing_ask":
    case "tool-pay_back":
      return "Checking with billing…"
    default:
      return "Thinking…"
  }
}
