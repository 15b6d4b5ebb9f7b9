/**
 * What must hold of every run, however it ends.
 */
import { isDeepStrictEqual } from "node:util"
import { Exit } from "effect"
import { Message } from "effect-troupe"
import type { Outcome } from "./simulate.ts"

const isDistinct = (items: ReadonlyArray<string>) => new Set(items).size === items.length

/** Each call is followed by its result, in order, and no other result stands anywhere. */
const isPaired = (messages: ReadonlyArray<Message.Message>) => {
  const open: Array<string> = []
  for (const message of messages) {
    if (open.shift() !== (message.role === "tool" ? message.toolCallId : undefined)) return false
    if (message.role === "assistant") open.push(...message.toolCalls.map(({ id }) => id))
  }
  return open.length === 0
}

const promises: Record<string, (outcome: Outcome) => boolean> = {
  "the run neither hangs nor crashes": ({ ending }) => !/^(hung|crashed)/.test(ending),

  "no fiber outlives the run": ({ books, survivors }) => survivors === 0 && books.working === 0,

  "each call has exactly one result": ({ books, messages }) => [messages, ...books.histories].every(isPaired),

  "a result is that of its own call": ({ books, messages }) =>
    [messages, ...books.histories]
      .flat()
      .every(
        (message) =>
          message.role !== "tool" ||
          message.isError ||
          (books.answered.has(message.toolCallId) && Message.toText(message.parts.slice(0, 1)) === message.toolCallId)
      ),

  // A call that is cancelled may lose its last event, since a cancel never waits for the reader.
  "a call finishes once, and before its step does": ({ events }) => {
    const [finished, open] = [new Array<string>(), new Set<string>()]
    for (const { _tag, key } of events) {
      if (_tag === "ToolStarted") open.add(key)
      if (_tag === "ToolFinished") finished.push((open.delete(key), key))
      if (_tag === "StepFinished" && [0, 1, 2, 3, 4].some((n) => open.has(`${key}.${n}`))) return false
    }
    return isDistinct(finished)
  },

  // The reader of a stream may still be catching up after the run has ended.
  "no deadline is passed": ({ books, endedAt, scenario: { reader, timeout = Infinity } }) =>
    books.overrun < 0.001 && (reader === "stream" || endedAt <= timeout),

  "an interrupt waits for nothing": ({ endedAt, interruptedAt }) => endedAt <= interruptedAt,

  "no concurrency limit is passed": ({ books, scenario }) => books.mostWorking <= scenario.concurrency,

  "no call that is not idempotent runs twice": ({ books }) =>
    isDistinct(books.acts.filter(({ tool }) => !tool.idempotent).map(({ ticket }) => ticket)),

  "no call runs without the approval that it needs": ({ books }) =>
    books.acts.every(
      ({ ticket, tool }) => !tool.needsApproval || books.approved.has(JSON.stringify({ message: ticket }))
    ),

  "usage adds up": ({ books, usage }) =>
    (["inputTokens", "outputTokens"] as const).every(
      (kind) =>
        usage[kind] === books.spent[kind] &&
        usage[kind] === Object.values(usage.byModel).reduce((sum, tokens) => sum + tokens[kind], 0)
    ),

  "the conversation can be continued": ({ messages, sequels }) =>
    sequels.every((exit) => Exit.isSuccess(exit) && isDeepStrictEqual(exit.value.messages.slice(0, -2), messages))
}

export const brokenPromises = (outcome: Outcome) => Object.keys(promises).filter((name) => !promises[name]!(outcome))
