// What `crash.test.ts` and the process that it kills both know: the commands of a seed, and the diary's entries.
import type { AgentEvent } from "effect-troupe"
import type { Thread } from "effect-troupe/durable"
import { diceOf } from "../durable/chaos/dice.ts"

/** The agent puts questions to some threads, and the others have their messages replaced. */
export const threadIds = ["asked1", "asked2", "asked3", "edited1", "edited2", "edited3"]

export interface Send extends Pick<Thread.SendOptions, "whenBusy" | "replace"> {
  readonly op: "send"
  readonly messageId: string
  readonly text: string
}

/** "rest" waits until no turn is at work, "answer" then answers what is open, and "finish" does so until the thread is idle. */
export type Command = { readonly after: number } & (Send | { readonly op: "stop" | "rest" | "answer" | "finish" })

export const scriptOf = (seed: string, id: string): Array<Command> => {
  const dice = diceOf(`thread ${seed} ${id}`)
  const isAsked = id.startsWith("asked")
  const sent: Array<string> = []
  const send = (word: string, options: Pick<Send, "whenBusy" | "replace"> = {}): Send => {
    const messageId = `${id}.${sent.length}`
    sent.push(messageId)
    return { op: "send", messageId, text: `${messageId} ${word}`, ...options }
  }
  const word = () => dice.pick(["chat", "chat", "pay", "refund", "fail", ...(isAsked ? ["ask", "ask"] : [])])
  const queue = () => send(word())
  const steer = () => send(word(), { whenBusy: "steer" })
  const interrupt = () => send(word(), { whenBusy: "interrupt" })
  const replace = () => send(word(), { replace: dice.pick(sent.slice(-3)) })
  const just = (op: Exclude<Command["op"], "send">) => () => ({ op })
  const kinds = [queue, queue, queue, steer, steer, interrupt, just("stop"), just("answer"), just("rest")]
  const middle = Array.from({ length: 24 }, () => dice.pick([...kinds, isAsked ? just("rest") : replace]))
  return [queue, ...middle, just("finish"), () => send("chat"), just("finish")].map((make) => ({
    ...make(),
    after: dice.pick([0, 0, dice.between(1, 60)])
  }))
}

/** What never changes of a stored event. The messages of a turn's result do, once they are replaced. */
export const gistOf = (event: AgentEvent & { readonly offset: number }) => ({
  offset: event.offset,
  tag: event._tag,
  key: event.key,
  at: event.at,
  ...(event._tag === "TextDelta" && { text: event.text })
})

export type Entry =
  /** A command was acknowledged. A message has a run, unless what it was to replace had been replaced already. */
  | { readonly _tag: "Done"; readonly id: string; readonly runId: string | undefined }
  | { readonly _tag: "Seen"; readonly id: string; readonly event: ReturnType<typeof gistOf> }
  | { readonly _tag: "Paid"; readonly message: string }

export interface Report {
  readonly id: string
  readonly state: Thread.State
  readonly events: ReadonlyArray<ReturnType<typeof gistOf>>
}
