import type { Reply, StopReason } from "../../model/definition.ts"
import { isThinking, type Stored, textOf } from "./thinking.ts"
import type { Turn } from "./turn.ts"

const stopReasons = new Map<string | undefined, StopReason>([
  ["end_turn", "done"],
  ["tool_use", "toolCalls"],
  ["max_tokens", "length"],
  ["model_context_window_exceeded", "length"],
  ["refusal", "refusal"]
])

const usageOf = (turns: ReadonlyArray<Turn>): Reply["usage"] => {
  const sum = (kind: keyof Turn["tokens"]): number => turns.reduce((total, { tokens }) => total + tokens[kind], 0)
  return {
    inputTokens: sum("fresh") + sum("cacheRead") + sum("cacheWrite"),
    outputTokens: sum("output"),
    cacheReadTokens: sum("cacheRead"),
    cacheWriteTokens: sum("cacheWrite"),
    reasoningTokens: sum("thinking")
  }
}

/** One reply from the turns that paused and the one that ended. */
export const toReply = (paused: ReadonlyArray<Turn>, last: Turn, prefix: () => string): Reply => {
  const all = [...paused, last]
  const turns = all.map(({ content }) => content)
  const blocks = turns.flat()
  const toolCalls = last.calls
  const stored: Stored | undefined = blocks.some(isThinking) ? { prefix: prefix(), turns } : undefined
  return {
    text: textOf(blocks) || last.explanation,
    toolCalls,
    // After a stop sequence, or a reason that we do not know, a call may not be whole.
    stopReason: stopReasons.get(last.stopReason) ?? (toolCalls.length > 0 ? "length" : "done"),
    usage: all.some(({ hasUsage }) => hasUsage) ? usageOf(all) : undefined,
    providerData: stored && { anthropic: stored }
  }
}
