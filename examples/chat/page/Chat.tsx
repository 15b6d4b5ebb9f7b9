/** One chat: its messages, what the assistant is doing, and the box to write in. */
import { type KeyboardEvent, type ReactNode, useEffect, useRef } from "react"
import { Message } from "./Message.tsx"
import { useStored } from "./useStored.ts"
import { useSupport } from "./useSupport.ts"

const suggestions = ["Where are my orders?", "I’d like a refund", "What can you do?"]

/** Keeps the end of `content` in view as it grows, unless the reader has scrolled up. */
const useFollowing = () => {
  const scroller = useRef<HTMLElement>(null)
  const isFollowing = useRef(true)
  useEffect(() => {
    const view = scroller.current!
    let lastTop = 0
    const onScroll = () => {
      const isAtEnd = view.scrollHeight - view.scrollTop - view.clientHeight < 8
      // Content that grows also moves the end away, so only a move upwards stops the following.
      if (isAtEnd || view.scrollTop < lastTop) isFollowing.current = isAtEnd
      lastTop = view.scrollTop
    }
    const observer = new ResizeObserver(() => {
      onScroll()
      if (isFollowing.current) view.scrollTop = view.scrollHeight
      lastTop = view.scrollTop
    })
    for (const element of [view, ...view.children]) observer.observe(element)
    view.addEventListener("scroll", onScroll)
    return () => observer.disconnect()
  }, [])
  const toEnd = () => {
    isFollowing.current = true
    scroller.current?.scrollTo({ top: scroller.current.scrollHeight })
  }
  return { scroller, toEnd }
}

export const Chat = ({ id, tenant }: { readonly id: string; readonly tenant: string }): ReactNode => {
  const chat = useSupport(tenant, id)
  const [draft, setDraft] = useStored(`draft/${tenant}/${id}`, "")
  const { scroller, toEnd } = useFollowing()
  const box = useRef<HTMLTextAreaElement>(null)

  // A button that is about to vanish hands the focus on. On a touch screen, the box would raise the keyboard.
  const refocus = () => (matchMedia("(pointer: coarse)").matches ? scroller : box).current?.focus()
  const say = (text: string) => {
    chat.say(text)
    toEnd()
  }
  const submit = () => {
    if (draft.trim() === "") return
    say(draft.trim())
    setDraft("")
    box.current?.focus()
  }
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return
    event.preventDefault()
    submit()
  }

  return (
    <>
      <main ref={scroller} tabIndex={0} aria-label="Chat">
        <div onClick={({ target }) => target instanceof HTMLButtonElement && refocus()}>
          {chat.isEmpty && (
            <section className="welcome">
              <h2>How can we help?</h2>
              <p>Ask about an order, or get your money back.</p>
              <div>
                {suggestions.map((text) => (
                  <button key={text} onClick={() => say(text)}>
                    {text}
                  </button>
                ))}
              </div>
            </section>
          )}
          {/* A screen reader waits while the log is busy, and so reads an answer whole. */}
          <div role="log" aria-label="Messages" aria-busy={chat.isBusy}>
            {chat.messages.map((message, at, { length }) => (
              <Message key={message.id} message={message} decide={at === length - 1 ? chat.decide : undefined} />
            ))}
          </div>
          <p role="status">{chat.activity}</p>
          {chat.hasFailed && (
            <div role="alert">
              Sorry, we could not answer that.
              <button onClick={chat.retry}>Try again</button>
            </div>
          )}
          {chat.held.map(({ id, text }) => (
            <article key={id} className="user held">
              <p className="bubble">{text}</p>
              <small>Waiting to be sent</small>
            </article>
          ))}
        </div>
      </main>
      <footer>
        {chat.awaits === "approval" && <small>Sending a message instead declines this refund.</small>}
        <form
          onSubmit={(event) => {
            event.preventDefault()
            submit()
          }}
        >
          <textarea
            ref={box}
            aria-label="Message"
            placeholder={chat.awaits === "question" ? "Type your answer" : "Type a message"}
            rows={1}
            maxLength={4000}
            autoFocus
            enterKeyHint="send"
            value={draft}
            onChange={(event) => setDraft(event.target.value)}
            onKeyDown={onKeyDown}
          />
          {chat.canStop && (
            <button
              type="button"
              onClick={() => {
                chat.stop()
                refocus()
              }}
            >
              Stop
            </button>
          )}
          <button className="primary" disabled={draft.trim() === ""}>
            Send
          </button>
        </form>
      </footer>
    </>
  )
}
