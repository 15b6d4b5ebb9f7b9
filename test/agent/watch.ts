// A model that records its requests, for the tests of hooks, handoffs and compaction.
import { Effect } from "effect"
import { type AgentEvent, Message, Model } from "effect-troupe"

type Said = string | Model.Reply | Error

/** Answers by `script`, which gets the request and how many came before it. Each reply costs 10 tokens unless it says. */
export const watched = (
  script: ReadonlyArray<Said> | ((request: Model.Request, count: number) => Said),
  options: { readonly name?: string; readonly price?: Model.Price; readonly maxRetries?: number } = {}
) => {
  const requests: Array<Model.Request> = []
  const generate = (request: Model.Request) =>
    Effect.suspend(() => {
      const count = requests.push(request) - 1
      const said =
        (typeof script === "function" ? script(request, count) : script[count]) ?? new Error("no more replies")
      if (said instanceof Error) return Effect.fail(said)
      const reply = {
        usage: { inputTokens: 9, outputTokens: 1 },
        ...(typeof said === "string" ? { text: said } : said)
      }
      return Effect.as(request.emit(reply.text ?? ""), reply)
    })
  return { requests, model: Model.make({ name: "watched", ...options, generate }) }
}

/** Each message as a line, such as `user: Hi`. */
export const lines = (messages: ReadonlyArray<Message.Message> = []) =>
  messages.map((message) => {
    const calls = message.role === "assistant" ? message.toolCalls.map(({ name }) => `${name}()`) : []
    return `${message.role}: ${[Message.toText(message.parts), ...calls].filter(Boolean).join(" ")}`
  })

export const collect = () => {
  const events: Array<AgentEvent> = []
  return { events, onEvent: (event: AgentEvent) => void events.push(event) }
}

export const said = (events: ReadonlyArray<AgentEvent>) =>
  events.flatMap((event) => (event._tag === "TextDelta" ? [event.text] : [])).join("")
