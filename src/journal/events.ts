/**
 * A replay goes over code that has run before, and so emits its events again. This passes on only the new ones.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { AgentEvent } from "../call/AgentEvent.ts"
import { childFrame, emit, type Frame, type Sink } from "../call/frame.ts"
import { digest } from "../call/key.ts"
import { callerPrefix } from "../call/step.ts"
import type { Records } from "./records.ts"

/** The recorded step that an event comes from. A replay skips a finished step, so each step counts its own events. */
export const EmittingStep = Context.Reference<{ readonly name: string; readonly isModel: boolean } | undefined>(
  `${callerPrefix}EmittingStep`,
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

/** Whether any attempt has emitted this kind of event for `key`, from inside the step that is named `emitter`. */
export const wasEmitted = (
  records: Records,
  tag: "StepFinished" | "ToolStarted",
  key: string,
  emitter: string
): boolean => records.eventIds.has(`${digest([tag, key, emitter])}.0`)

/** Of a model's deltas only the first has an id, which says that the reply had begun. */
const firstDelta = (key: string): string => digest(["delta", key])

const resumed = { _tag: "Retrying", attempt: 1, error: "The run was resumed." } as const

/** A model that is asked again says something else, or nothing, so what it had streamed is voided first. */
export const voidStreamed = (records: Records, agent: Frame, key: string): Effect.Effect<void> =>
  records.eventIds.has(firstDelta(key)) ? emit(childFrame(agent, key), resumed) : Effect.void

/** Stores the events that no earlier attempt at the run has emitted, and gives them to `sink`. `onNew` hears first. */
export const onceOnly = (records: Records, onNew: (event: AgentEvent) => void, sink: Sink | undefined): Sink => {
  const occurrences = new Map<string, number>()
  const streaming = new Set<string>()
  const pass = (id: string | undefined, ...[event, sender]: Parameters<Sink>): Effect.Effect<void> => {
    if (id !== undefined && records.eventIds.has(id)) return Effect.void
    if (id !== undefined) records.eventIds.add(id)
    onNew(event)
    const stored = records.store.event(event, id)
    return sink ? Effect.flatMap(stored, () => sink(event, sender)) : stored
  }

  return (event, sender) =>
    EmittingStep.use((step) => {
      if (event._tag !== "TextDelta" && event._tag !== "ReasoningDelta") {
        if (step?.isModel) return pass(undefined, event, sender)
        const emitter = step ? [step.name] : []
        // A replay leaves out the failures that are over, so each is known by the restart that it ends.
        const starts =
          event._tag === "AgentFailed" ? [occurrences.get(digest(["AgentStarted", event.key, ...emitter]))] : []
        const identity = digest([...identityOf(event), ...starts, ...emitter])
        const occurrence = occurrences.get(identity) ?? 0
        occurrences.set(identity, occurrence + 1)
        return pass(`${identity}.${occurrence}`, event, sender)
      }
      if (streaming.has(event.key)) return pass(undefined, event, sender)
      streaming.add(event.key)
      const id = firstDelta(event.key)
      if (!records.eventIds.has(id)) return pass(id, event, sender)
      if (step?.isModel) return pass(undefined, event, sender)
      // A remote agent's model has no step here, so only this delta shows that its reply is coming again.
      const { text: _text, ...position } = event
      return Effect.flatMap(pass(undefined, { ...position, ...resumed }, sender), () => pass(undefined, event, sender))
    })
}
