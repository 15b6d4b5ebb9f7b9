import * as Effect from "effect/Effect"
import type { AgentEvent } from "../../call/AgentEvent.ts"
import type { Sink } from "../../call/frame.ts"
import { digest, type Journal } from "./journal.ts"

/** What makes an event the same one in a replay. Its time and its wording may differ. */
const identityOf = (event: AgentEvent): ReadonlyArray<unknown> => {
  if (event._tag === "Progress") return [event._tag, event.key, event.text]
  return [event._tag, event._tag === "InputRequested" ? event.request.id : event.key]
}

/** Passes on only the events that no earlier attempt at the run has. */
export const onceOnly = (journal: Journal, sink: Sink | undefined): Sink => {
  const occurrences = new Map<string, number>()
  const streaming = new Set<string>()
  const pass = (id: string | undefined, ...[event, sender]: Parameters<Sink>): Effect.Effect<boolean> =>
    Effect.tap(journal.record(event, id), (isNew) => (isNew && sink ? sink(event, sender) : Effect.void))

  return Effect.fnUntraced(function* (event, sender) {
    if (event._tag !== "TextDelta" && event._tag !== "ReasoningDelta") {
      const identity = digest(identityOf(event))
      const occurrence = occurrences.get(identity) ?? 0
      occurrences.set(identity, occurrence + 1)
      return yield* Effect.asVoid(pass(`${identity}.${occurrence}`, event, sender))
    }
    // A model that is asked again says something else. If its first delta is not new, what it said before is voided.
    if (!streaming.has(event.key)) {
      streaming.add(event.key)
      if (yield* pass(digest(["delta", event.key]), event, sender)) return
      const { text: _text, ...position } = event
      yield* pass(undefined, { ...position, _tag: "Retrying", attempt: 1, error: "The run was resumed." }, sender)
    }
    yield* pass(undefined, event, sender)
  })
}
