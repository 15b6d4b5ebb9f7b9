import { anthropicToolsFault } from "./anthropicTools.ts"
import { type Fault, firstOf } from "./fault.ts"
import { isObject, type Json, listOf, objectOf, objectsOf, stringOf, textOf } from "./json.ts"
import { blocksOf, isThinking, prefixesOf, signedPrefixOf } from "./thinking.ts"

const imageTypes = ["image/jpeg", "image/png", "image/gif", "image/webp"]
const resultBlocks = ["text", "image", "document", "search_result", "tool_reference", "browser_state"]
const otherVendorsBlocks = ["image_url", "input_text", "input_image", "output_text", "function_call", ""]
const roleOfBlock = new Map<unknown, string>([
  ["image", "user"],
  ["document", "user"],
  ["tool_result", "user"],
  ["tool_use", "assistant"],
  ["thinking", "assistant"],
  ["redacted_thinking", "assistant"]
])

/** 5.5 for claude-opus-5-5, and 0 for a name that is not Anthropic's. */
const versionOf = (model: string): number => {
  const [, major = 0, minor = 0] = /^claude-[a-z]+-(\d+)(?:-(\d)(?!\d))?/.exec(model) ?? []
  return Number(`${major}.${minor}`)
}

const bindsThinking = (model: string): boolean => versionOf(model) >= (/fable|mythos/.test(model) ? 5.1 : 5.5)

const resultProblem = (block: Json): string | undefined => {
  if (isObject(block.content)) return "tool_result.content: Input should be a valid string or list"
  if (block.status != null && block.is_error != null) return "tool_result: `status` cannot be sent with `is_error`"
  const parts = blocksOf(block.content)
  if (block.is_error === true) {
    if (parts.some(({ type }) => type !== "text"))
      return "tool_result: all content must be type `text` if `is_error` is true"
    if (textOf(parts) === "") return "tool_result: content cannot be empty if `is_error` is true"
  }
  return firstOf(objectsOf(block.content), (part) =>
    resultBlocks.includes(stringOf(part.type))
      ? blockProblem(part, "user")
      : `tool_result.content: Input tag '${stringOf(part.type)}' does not match any of the expected tags`
  )
}

const blockProblem = (block: Json, role: unknown): string | undefined => {
  const type = stringOf(block.type)
  const home = roleOfBlock.get(type)
  if (otherVendorsBlocks.includes(type)) return `type: Input tag '${type}' does not match any of the expected tags`
  if (home !== undefined && home !== role) return `type: \`${type}\` blocks can only be in \`${home}\` messages`
  switch (type) {
    case "text":
      return stringOf(block.text).trim() === ""
        ? "text: text content blocks must contain non-whitespace text"
        : undefined
    case "image": {
      const source = objectOf(block.source)
      if (source.type !== "base64" || imageTypes.includes(stringOf(source.media_type))) return undefined
      return `image.source.base64.media_type: Input should be '${imageTypes.join("', '")}'`
    }
    case "tool_use":
      if (!/^[a-zA-Z0-9_-]+$/.test(stringOf(block.id)))
        return "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"
      if (!/^.{1,200}$/su.test(stringOf(block.name))) return "tool_use.name: String should have 1 to 200 characters"
      return isObject(block.input) ? undefined : "tool_use.input: Input should be a valid dictionary"
    case "tool_result":
      return resultProblem(block)
    default:
      return undefined
  }
}

const messagesProblem = (messages: ReadonlyArray<Json>, pedantic: boolean): string | undefined =>
  firstOf(messages, ({ role, content }, index) => {
    if (role !== "user" && role !== "assistant" && role !== "system")
      return `messages.${index}: Unexpected role "${stringOf(role)}"`
    const blocks = blocksOf(content)
    if (pedantic && blocks.length === 0 && (role === "user" || index < messages.length - 1)) {
      return `messages.${index}: all messages must have non-empty content except for the optional final assistant message`
    }
    return firstOf(blocks, (block, at) => {
      const problem = blockProblem(block, role)
      return problem && `messages.${index}.content.${at}.${problem}`
    })
  })

const callIdsOf = (message: Json | undefined): ReadonlyArray<string> =>
  blocksOf(message?.content).flatMap((block) => (block.type === "tool_use" ? [stringOf(block.id)] : []))

const pairingProblem = (messages: ReadonlyArray<Json>, pedantic: boolean): string | undefined => {
  const all = messages.flatMap(callIdsOf)
  if (new Set(all).size < all.length) return "messages: `tool_use` ids must be unique"
  // The empty message at the end stands for the results that the last message never got.
  return firstOf([...messages, {}], ({ content }: Json, index) => {
    const calls = callIdsOf(messages[index - 1])
    const ids = blocksOf(content).map((block) => (block.type === "tool_result" ? stringOf(block.tool_use_id) : null))
    const results = ids.filter((id) => id !== null)
    const stray = results.find((id) => !calls.includes(id))
    if (stray !== undefined) {
      return `messages.${index}: unexpected \`tool_use_id\` found in \`tool_result\` blocks: ${stray}. Each \`tool_result\` block must have a corresponding \`tool_use\` block in the previous message.`
    }
    const leading = ids.includes(null) ? ids.slice(0, ids.indexOf(null)) : ids
    const open = calls.filter((id) => !leading.includes(id))
    if (open.length > 0) {
      return `messages.${index - 1}: \`tool_use\` ids were found without \`tool_result\` blocks immediately after: ${open.join(", ")}. Each \`tool_use\` block must have a corresponding \`tool_result\` block in the next message.`
    }
    return pedantic && new Set(results).size < results.length
      ? `messages.${index}: each tool_use must have a single result`
      : undefined
  })
}

/** A hosted call needs its result, unless it is the server's turn to go on with it: after a pause, or our own results. */
const hostedProblem = (messages: ReadonlyArray<Json>): string | undefined => {
  const blocks = messages.flatMap(({ content }) => blocksOf(content))
  return firstOf(messages, ({ content }, index) => {
    const isWaiting = messages
      .slice(index + 1)
      .every((later) => blocksOf(later.content).every(({ type }) => type === "tool_result"))
    const open = blocksOf(content).find(
      ({ id, type }) => type === "server_tool_use" && !blocks.some(({ tool_use_id }) => tool_use_id === id)
    )
    return open && !isWaiting
      ? `messages.${index}: \`${stringOf(open.name)}\` tool use with id \`${stringOf(open.id)}\` was found without a corresponding result block`
      : undefined
  })
}

const thinkingProblem = (body: Json, thoughtOut: ReadonlySet<string>): string | undefined => {
  const prefixes = prefixesOf(body)
  const messages = objectsOf(body.messages)
  const { prefix_mismatch_behavior } = objectOf(objectOf(body.thinking).block_binding)
  const isBound = bindsThinking(stringOf(body.model)) && prefix_mismatch_behavior !== "drop_block"
  return firstOf(messages, (message, index) => {
    const blocks = blocksOf(message.content)
    // Once the prefix has changed, leaving the thinking out is the way to go on.
    const isOwed = callIdsOf(message).some((id) => thoughtOut.has(`${prefixes[index]}${id}`))
    if (isOwed && index === messages.length - 2 && !isThinking(objectOf(blocks[0]))) {
      return `messages.${index}.content.0: \`thinking\` or \`redacted_thinking\` blocks in the latest assistant message cannot be modified.`
    }
    return firstOf(blocks, (block, at) => {
      if (!isThinking(block)) return undefined
      const invalid = `messages.${index}.content.${at}: Invalid \`signature\` in \`thinking\` block`
      const prefix = signedPrefixOf(block)
      if (prefix === undefined) return invalid
      return isBound && prefix !== prefixes[index]
        ? `${invalid}. The block is bound to a different conversation.`
        : undefined
    })
  })
}

const cacheProblem = (body: Json): string | undefined => {
  const blocks = objectsOf(body.messages).flatMap(({ content }) => objectsOf(content))
  const nested = blocks.flatMap(({ content }) => objectsOf(content))
  const marked = [body, ...objectsOf(body.tools), ...objectsOf(body.system), ...blocks, ...nested].filter(
    (block) => block.cache_control != null
  )
  if (marked.some(isThinking)) return "thinking.cache_control: Extra inputs are not permitted"
  return marked.length > 4
    ? `A maximum of 4 blocks with cache_control may be provided. Found ${marked.length}.`
    : undefined
}

const modelProblem = (body: Json, pedantic: boolean): string | undefined => {
  const model = stringOf(body.model)
  const choice = objectOf(body.tool_choice)
  const thinking = objectOf(body.thinking).type
  const isForced = choice.type === "any" || choice.type === "tool"
  const alwaysThinks = /^claude-(opus-5-5|fable-5-1)/.test(model) || (pedantic && bindsThinking(model))
  if (typeof body.tool_choice === "string") return "tool_choice: Input should be a valid dictionary"
  if (isForced && alwaysThinks) return 'tool_choice: type "tool" and "any" are not supported for this model.'
  if (isForced && thinking === "enabled") return "Thinking may not be enabled when tool_choice forces tool use."
  if (thinking === "disabled" && alwaysThinks) return '"thinking.type.disabled" is not supported for this model.'
  if (pedantic && body.tool_choice != null && listOf(body.tools).length === 0) {
    return "tool_choice may only be specified while providing tools"
  }
  if (choice.type === "tool" && !objectsOf(body.tools).some(({ name }) => name === choice.name)) {
    return `Tool '${stringOf(choice.name)}' not found in provided tools`
  }
  return undefined
}

const prefillProblem = (body: Json, paused: ReadonlySet<string>): string | undefined =>
  versionOf(stringOf(body.model)) >= 4.6 &&
  objectsOf(body.messages).at(-1)?.role === "assistant" &&
  !paused.has(stringOf(prefixesOf(body).at(-2)))
    ? "This model does not support assistant message prefill. The conversation must end with a user message."
    : undefined

const requiredProblem = (body: Json): string | undefined => {
  if (stringOf(body.model) === "") return "model: Field required"
  if (!Number.isInteger(body.max_tokens)) return "max_tokens: Field required"
  if (listOf(body.messages).length === 0) return "messages: at least one message is required"
  const isBlank = objectsOf(body.system).some(({ text }) => stringOf(text).trim() === "")
  return isBlank ? "system: text content blocks must contain non-whitespace text" : undefined
}

/** What the server remembers of its own replies. */
export interface Memory {
  /** The prefix and id of each call that came with thinking. */
  readonly thoughtOut: Set<string>
  /** The prefix of each reply that stopped with `pause_turn`, and so may end the next request. */
  readonly paused: Set<string>
}

/** Why Anthropic Messages refuses a request. */
export const anthropicFault = (body: Json, memory: Memory, pedantic: boolean): Fault | undefined => {
  const messages = objectsOf(body.messages)
  const message =
    requiredProblem(body) ??
    anthropicToolsFault(body.tools ?? [], { pedantic })?.message ??
    modelProblem(body, pedantic) ??
    messagesProblem(messages, pedantic) ??
    pairingProblem(messages, pedantic) ??
    hostedProblem(messages) ??
    prefillProblem(body, memory.paused) ??
    cacheProblem(body) ??
    thinkingProblem(body, memory.thoughtOut)
  return message === undefined ? undefined : { message }
}
