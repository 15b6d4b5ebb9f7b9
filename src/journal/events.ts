import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { AgentEvent } from "../call/AgentEvent.ts"
import { childFrame, emit, type Frame, type Sink } from "../call/frame.ts"
import { digest } from "../call/key.ts"
import { callerPrefix } from "../call/step.ts"
import type { Journal } from "./records.ts"

/** The recorded step that an event comes from. A replay skips a finished one's events, so each step counts its own. */
export const Source = Context.Reference<{ readonly name: string; readonly isModel: boolean } | undefined>(
  `${callerPrefix}Source`,
  { defaultValue: () => undefined }
)

/** What makes an event the same one in a replay. Its time and its wording may differ. */
const identityOf = (event: AgentEvent): ReadonlyArray<unknown> => {
  switch (event._tag) {
    case "Progress":
      return [event._tag, event.key, event.text]
    case "InputRequested":
      return [event._tag, event.request.id]
    case "InputAnswered":
      return [event._tag, event.requestId]
    default:
      return [event._tag, event.key]
  }
}

const firstDelta = (key: string): string => digest(["delta", key])

const resumed = { _tag: "Retrying", attempt: 1, error: "The run was resumed." } as const

/** A model that is asked again says something else, or nothing, so what it had streamed is voided first. */
export const voidStreamed = (journal: Journal, agent: Frame, key: string): Effect.Effect<void> =>
  journal.hasRecorded(firstDelta(key)) ? emit(childFrame(agent, key), resumed) : Effect.void

/** Passes on only the events that no earlier attempt at the run has. */
export const onceOnly = (journal: Journal, sink: Sink | undefined): Sink => {
  const occurrences = new Map<string, number>()
  const streaming = new Set<string>()
  const pass = (id: string | undefined, ...[event, sender]: Parameters<Sink>): Effect.Effect<void> =>
    Effect.flatMap(journal.record(event, id), (isNew) => (isNew && sink ? sink(event, sender) : Effect.void))

  return Effect.fnUntraced(function* (event, sender) {
    const source = yield* Source
    if (event._tag !== "TextDelta" && event._tag !== "ReasoningDelta") {
      if (source?.isModel) return yield* pass(undefined, event, sender)
      const identity = digest([...identityOf(event), ...(source ? [source.name] : [])])
      const occurrence = occurrences.get(identity) ?? 0
      occurrences.set(identity, occurrence + 1)
      return yield* pass(`${identity}.${occurrence}`, event, sender)
    }
    if (!streaming.has(event.key)) {
      streaming.add(event.key)
      const id = firstDelta(event.key)
      if (!journal.hasRecorded(id)) return yield* pass(id, event, sender)
      // That a remote model's reply comes again shows only in its deltas.
      const { text: _text, ...position } = event
      if (!source?.isModel) yield* pass(undefined, { ...position, ...resumed }, sender)
    }
    yield* pass(undefined, event, sender)
  })
}
