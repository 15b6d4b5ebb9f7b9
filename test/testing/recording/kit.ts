import { readFileSync } from "node:fs"
import { Effect } from "effect"
import { Agent, type AgentEvent, Message, Model } from "effect-troupe"
import { Recording } from "effect-troupe/testing"
import { scratchFile } from "../../durable/kit.ts"

export const newFile = () => scratchFile("recording.json")

export const textIn = (file: string) => readFileSync(file, "utf8")

export const lastText = ({ messages }: Model.Request) => Message.toText(messages.at(-1)?.parts ?? [])

/** A model that numbers its replies, so that no two are the same. */
export const counting = (name = "counting") => {
  const requests: Array<Model.Request> = []
  const model = Model.make({
    name,
    generate: (request) => Effect.sync(() => ({ text: `${lastText(request)} ${requests.push(request)}` }))
  })
  return { model, requests }
}

/** A model that makes these calls, and then answers with their results. */
export const calling = (...calls: Array<readonly [name: string, input?: object]>) =>
  Model.make({
    name: "calling",
    generate: ({ messages }) => {
      const results = messages.filter(({ role }) => role === "tool").map(({ parts }) => Message.toText(parts))
      const toolCalls = calls.map(([name, input = {}]) => ({
        id: crypto.randomUUID(),
        name,
        arguments: JSON.stringify(input)
      }))
      return Effect.succeed(results.length > 0 ? { text: results.join(" | ") } : { toolCalls })
    }
  })

/** Runs an effect under a recording. */
export const under =
  (file: string, mode: Recording.Options["mode"], options: Partial<Recording.Options> = {}) =>
  <A, E, R>(effect: Effect.Effect<A, E, R>) =>
    Effect.provide(effect, Recording.layer({ file, mode, ...options }))

const timeless = (name: string, value: unknown) =>
  /^(at|askedAt|repliedAt|waitedMs)$/.test(name)
    ? undefined
    : typeof value === "string"
      ? value.replace(/^(0\/.*)@[\w-]{8}$/, "$1")
      : value

/** Each key's events in their order, without times or the run's part of a request's id. */
export const byKey = (events: ReadonlyArray<AgentEvent.AgentEvent>): unknown =>
  JSON.parse(
    JSON.stringify(
      events.toSorted((a, b) => a.key.localeCompare(b.key)),
      timeless
    )
  )

/** A run's text, usage and events. */
export const watched = <R>(agent: Agent.ModelAgent<string, string, R>, options: Agent.RunOptions = {}, input = "Go") =>
  Effect.suspend(() => {
    const events: Array<AgentEvent.AgentEvent> = []
    const run = Agent.run(agent, input, { ...options, onEvent: (event) => void events.push(event) })
    return Effect.map(run, ({ text, usage }) => ({ text, usage, events: byKey(events) }))
  })
