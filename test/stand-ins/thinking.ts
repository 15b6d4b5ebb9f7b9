import { digest } from "./api.ts"
import { isObject, type Json, objectsOf, stringOf } from "./json.ts"

/** Anthropic content as blocks, whether or not it came as a string. */
export const blocksOf = (content: unknown): ReadonlyArray<Json> =>
  typeof content === "string" && content !== "" ? [{ type: "text", text: content }] : objectsOf(content)

export const isThinking = ({ type }: Json): boolean => type === "thinking" || type === "redacted_thinking"

const unmarked = ({ cache_control: _marker, ...block }: Json): Json =>
  block.type === "tool_result" ? { ...block, content: blocksOf(block.content).map(unmarked) } : block

const canonical = (_key: string, value: unknown): unknown =>
  isObject(value) ? Object.fromEntries(Object.entries(value).toSorted(([a], [b]) => (a < b ? -1 : 1))) : value

const hash = (value: unknown): string => digest(JSON.stringify(value, canonical))

/**
 * For each message, and for the reply to come, a hash of the system prompt, the tools and the messages before it.
 * Cache markers, key order and earlier thinking do not count.
 */
export const prefixesOf = (body: Json): ReadonlyArray<string> => {
  const prefixes = [hash([blocksOf(body.system).map(unmarked), objectsOf(body.tools).map(unmarked)])]
  for (const { role, content } of objectsOf(body.messages)) {
    const blocks = blocksOf(content).filter((block) => !isThinking(block))
    prefixes.push(hash([prefixes.at(-1), role, blocks.map(unmarked)]))
  }
  return prefixes
}

/** Needs no secret, so that a conversation can go on at another stand-in. */
export const sign = (thinking: string, prefix: string): string => `${prefix}.${digest(prefix + thinking)}`

/** The prefix that a block was signed for, or undefined if the block was changed. */
export const signedPrefixOf = (block: Json): string | undefined => {
  const signature = stringOf(block.signature ?? block.data)
  const [prefix = ""] = signature.split(".")
  return signature === sign(stringOf(block.thinking), prefix) ? prefix : undefined
}
