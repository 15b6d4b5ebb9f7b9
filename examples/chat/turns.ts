/** A turn starts with a message or a decision, streams to the browser, and is saved however it ends. */
import { Data, Effect, Exit, type Scope, Stream } from "effect"
import { Agent, type AgentEvent, type CatalogError, Conversation, type RunError } from "effect-troupe"
import * as Store from "./store.ts"
import { lead, type Services } from "./team.ts"

/** All that a browser gets. Raw events are not sent: they hold arguments, results, conversations and error text. */
export type Update =
  | { readonly type: "text"; readonly key: string; readonly agent: string; readonly text: string }
  | { readonly type: "retry"; readonly key: string }
  | { readonly type: "end"; readonly pending: Store.Waiting["pending"] }
  | { readonly type: "error"; readonly reason: string }

export class Conflict extends Data.TaggedError("Conflict")<{ readonly message: string }> {}

export type Send = (update: Update) => Effect.Effect<void>
export type Turn = Effect.Effect<void, Conflict, Services | Scope.Scope>

/** The chats that have a turn under way. With several servers, this would be a lock in the database. */
const busy = new Set<string>()

const lock = Effect.fn(function* (chat: string) {
  const key = JSON.stringify([(yield* Store.Tenant).id, chat])
  const take = Effect.suspend(() =>
    busy.has(key) ? new Conflict({ message: "An answer is still being written." }) : Effect.succeed(busy.add(key))
  )
  yield* Effect.acquireRelease(take, () => Effect.sync(() => busy.delete(key)))
})

const show = (event: AgentEvent, send: Send): Effect.Effect<void> => {
  const { key, path } = event
  if (event._tag === "TextDelta") return send({ type: "text", key, agent: path.join(" > "), text: event.text })
  return event._tag === "Retrying" ? send({ type: "retry", key }) : Effect.void
}

const play = (
  chat: string,
  conversation: Conversation.Conversation,
  events: Stream.Stream<AgentEvent, RunError | CatalogError, Services>,
  send: Send
): Turn =>
  Stream.runForEach(events, (event) => show(event, send)).pipe(
    Effect.as(null),
    Effect.catchReason("RunError", "Suspended", ({ pending, state }) => Effect.succeed({ pending, state })),
    Effect.onExit((exit) => Store.save(chat, conversation, Exit.isSuccess(exit) ? exit.value : null)),
    Effect.matchEffect({
      onSuccess: (waiting) => send({ type: "end", pending: waiting?.pending ?? [] }),
      onFailure: (error) =>
        Effect.andThen(Effect.logWarning(error.message), send({ type: "error", reason: error.reason._tag }))
    })
  )

/** A new message gives up any run that waits. The history already tells the model that its call is cancelled. */
export const say = Effect.fn(function* (
  chat: string,
  text: string,
  send: Send
): Effect.fn.Return<void, Conflict, Services | Scope.Scope> {
  yield* lock(chat)
  const conversation = Conversation.make((yield* Store.load(chat)).messages)
  const context = yield* Store.Tenant
  const options = { conversation, context, onInput: "suspend", timeout: "30 seconds", tokenBudget: 20_000 } as const
  yield* play(chat, conversation, Agent.stream(lead, text, options), send)
})

export const decide = Effect.fn(function* (
  chat: string,
  id: string,
  approved: boolean,
  send: Send
): Effect.fn.Return<void, Conflict, Services | Scope.Scope> {
  yield* lock(chat)
  const { messages, waiting } = yield* Store.load(chat)
  if (!waiting?.pending.some((request) => request.id === id)) {
    return yield* new Conflict({ message: "That request is not open." })
  }
  // The state is deleted before the refund can run, so that not even a crash lets it be resumed twice.
  yield* Store.forgetWaiting(chat)
  const conversation = Conversation.make(messages)
  const options = { conversation, context: yield* Store.Tenant }
  yield* play(chat, conversation, Agent.resumeStream(lead, waiting.state, { [id]: approved }, options), send)
})
