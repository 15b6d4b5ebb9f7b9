/**
 * The stock `useChat`, and what a shipped page adds to it: it loads the history, reconnects, follows other tabs, and
 * keeps what the customer has said or decided in an outbox until the server has it.
 */
import { useChat } from "@ai-sdk/react"
import { DefaultChatTransport } from "ai"
import { useEffect, useReducer, useRef, useState } from "react"
import { activityOf, awaitedIn, has, isOpen, isPaying, type SupportMessage } from "./parts.ts"
import { useStored } from "./useStored.ts"

/** A message, or the decision on an approval. The server takes each id once, so either is safe to send again. */
type Outgoing =
  | { readonly id: string; readonly text: string; readonly isReply: boolean }
  | { readonly id: string; readonly approved: boolean; readonly isReply: true }

type Link = "loading" | "resuming" | "online" | "offline" | "reconnecting" | "refused"

const otherTabs = new BroadcastChannel("chats")

export const useSupport = (tenant: string, id: string) => {
  const headers = { authorization: `Bearer ${tenant}` }
  const [outbox, setOutbox] = useStored<ReadonlyArray<Outgoing>>(`outbox/${tenant}/${id}`, [])
  const [link, setLink] = useState<Link>("loading")
  const [loads, reload] = useReducer((count: number) => count + 1, 0)
  const sending = useRef<Outgoing>(undefined)
  const settle = (sent: Outgoing | undefined) => setOutbox((all) => all.filter((entry) => entry !== sent))

  const transport = new DefaultChatTransport<SupportMessage>({
    headers,
    fetch: async (url, request) => {
      const response = await fetch(url, request)
      if (request?.method === "POST" && response.ok) {
        settle(sending.current)
        otherTabs.postMessage(id)
      }
      if (!response.ok) setLink(response.status < 500 ? "refused" : "offline")
      return response
    }
  })
  const chat = useChat<SupportMessage>({
    id,
    transport,
    // `fetch` fails with a TypeError.
    onError: (error) => error instanceof TypeError && setLink("offline"),
    // A turn that has failed says so in its message. After any other error it may still be at work.
    onFinish: ({ isError, message }) => {
      if (isError && !has(message, "data-error")) setLink((link) => (link === "refused" ? link : "offline"))
    }
  })
  const { messages, status } = chat
  const isWorking = status === "submitted" || status === "streaming"
  const isBusy = isWorking || link !== "online"
  const last = messages.at(-1)
  const awaits = isBusy ? undefined : awaitedIn(last)

  // The history, and then the turn in progress: together they show everything once.
  useEffect(() => {
    const leaving = new AbortController()
    const load = async () => {
      const response = await fetch(`/api/chat/${id}`, { headers, signal: leaving.signal })
      if (!response.ok) return setLink(response.status < 500 ? "refused" : "offline")
      const history: { messages: Array<SupportMessage> } = await response.json()
      await chat.stop()
      leaving.signal.throwIfAborted()
      sending.current = undefined
      chat.setMessages(history.messages)
      setLink("resuming")
      await chat.resumeStream()
      leaving.signal.throwIfAborted()
      setLink((link) => (link === "resuming" ? "online" : link))
    }
    load().catch(() => leaving.signal.aborted || setLink("offline"))
    return () => leaving.abort()
  }, [loads])

  useEffect(() => {
    if (link === "reconnecting") reload()
    const retry = link === "offline" ? setTimeout(() => setLink("reconnecting"), 1000) : undefined
    return () => clearTimeout(retry)
  }, [link])

  // Another tab says when it has changed the chat. A tab that was asleep may have missed that.
  useEffect(() => {
    const leaving = new AbortController()
    otherTabs.addEventListener("message", ({ data }) => data === id && reload(), leaving)
    document.addEventListener("visibilitychange", () => document.hidden || reload(), leaving)
    return () => leaving.abort()
  }, [id])

  // What was typed before a request appeared is no reply to it, and waits until the request is settled.
  const next = isBusy ? undefined : outbox.find(({ isReply }) => isReply || awaits === undefined)
  useEffect(() => {
    if (next === undefined || next === sending.current) return
    sending.current = next
    if ("text" in next) {
      if (messages.some(({ id }) => id === next.id)) settle(next)
      else void chat.sendMessage({ id: next.id, role: "user", parts: [{ type: "text", text: next.text }] })
    } else if (last?.parts.some((part) => isOpen(part) && part.approval.id === next.id)) {
      void Promise.resolve(chat.addToolApprovalResponse(next)).then(() => chat.sendMessage())
    } else settle(next)
  })

  const post = (entry: Outgoing) => setOutbox((all) => (all.some(({ id }) => id === entry.id) ? all : [...all, entry]))
  const held = outbox.flatMap((entry) => ("text" in entry && !messages.some(({ id }) => id === entry.id) ? entry : []))
  return {
    messages,
    /** The messages that wait for their turn to be sent. */
    held,
    awaits,
    isBusy,
    isEmpty: link === "online" && messages.length === 0 && held.length === 0,
    /** Not before the server has the message, nor during a payment, whose outcome a stop would hide. */
    canStop: isWorking && !outbox.some((entry) => entry === sending.current) && !last?.parts.some(isPaying),
    activity:
      link === "offline" || link === "reconnecting" ? "Reconnecting…" : isWorking ? activityOf(last) : undefined,
    hasFailed: link === "refused" || (!isBusy && (status === "error" || has(last, "data-error"))),
    say: (text: string) => post({ id: crypto.randomUUID(), text, isReply: awaits !== undefined }),
    decide: (id: string, approved: boolean) => post({ id, approved, isReply: true }),
    retry: () => {
      if (!has(last, "data-error") || link === "refused") return reload()
      void chat.regenerate()
    },
    // `chat.stop` would only close the socket. This ends the turn, and so its stream.
    stop: () => void fetch(`/api/chat/${id}/stop`, { method: "POST", headers }).catch(() => setLink("offline"))
  }
}
