import { crc32 } from "node:zlib"
import { callsOf, digest, fragmentsOf, usageOf } from "../api.ts"
import { firstOf } from "../fault.ts"
import { isObject, type Json, objectOf, objectsOf, stringOf } from "../json.ts"
import { dummyKey, type Vendor } from "./server.ts"

const bigEndian = (value: number, bytes: number): Buffer => {
  const buffer = Buffer.alloc(bytes)
  buffer.writeUIntBE(value, 0, bytes)
  return buffer
}

const withChecksum = (...pieces: ReadonlyArray<Buffer>): Buffer =>
  Buffer.concat([...pieces, bigEndian(crc32(Buffer.concat(pieces)), 4)])

const stringHeader = 7

/** One message of AWS's binary event stream: two lengths, the headers and the payload, with two checksums. */
export const bedrockFrame = (kind: "event" | "exception", name: string, payload: Json): Buffer => {
  const headers = Buffer.concat(
    Object.entries({ ":message-type": kind, [`:${kind}-type`]: name }).flatMap(([key, value]) => [
      bigEndian(key.length, 1),
      Buffer.from(key),
      bigEndian(stringHeader, 1),
      bigEndian(value.length, 2),
      Buffer.from(value)
    ])
  )
  const body = Buffer.from(JSON.stringify(payload))
  const prelude = withChecksum(bigEndian(16 + headers.length + body.length, 4), bigEndian(headers.length, 4))
  return withChecksum(prelude, headers, body)
}

const event = (name: string, payload: Json) => bedrockFrame("event", name, payload)

/** Claude's thinking is bound to the instructions and the tools of its request. */
const sign = (body: Json, thought: string) =>
  digest(JSON.stringify([body.system, objectOf(body.toolConfig).tools, thought]))

const blocksOf = (message: Json | undefined, key: string) =>
  objectsOf(message?.content).flatMap((block) => (key in block ? [objectOf(block[key])] : []))

const messageFault = (body: Json, model: string, messages: ReadonlyArray<Json>, index: number): string | undefined => {
  const message = messages[index]
  const at = `messages.${index}`
  if (message?.role !== (index % 2 === 0 ? "user" : "assistant"))
    return "A conversation must start with a user message, and alternate between user and assistant roles."
  const texts = objectsOf(message.content).filter((block) => "text" in block)
  if (objectsOf(message.content).length === 0) return `The content field in the Message object at ${at} is empty.`
  if (texts.some(({ text }) => stringOf(text).trim() === "")) return `The text field at ${at} is blank.`

  const uses = blocksOf(message, "toolUse")
  const answered = blocksOf(messages[index + 1], "toolResult").map(({ toolUseId }) => toolUseId)
  if (uses.length > 0 && body.toolConfig === undefined)
    return "The toolConfig field must be defined when using toolUse and toolResult content blocks."
  if (uses.length !== answered.length || uses.some(({ toolUseId }) => !answered.includes(toolUseId)))
    return `Expected toolResult blocks at messages.${index + 1}.content`
  if (uses.some(({ input, toolUseId }) => !isObject(input) || !/^[\w-]{1,64}$/.test(stringOf(toolUseId))))
    return `The toolUse at ${at} is invalid.`
  if (model.includes("llama") && texts.length > 0 && blocksOf(message, "toolResult").length > 0)
    return `${at}.content: Conversation blocks and tool result blocks cannot be provided in the same turn.`
  if (texts.length === 0 && blocksOf(message, "document").length > 0)
    return "A text block must be included when using documents."
  if (model.includes("micro") && blocksOf(message, "image").length > 0)
    return "This model doesn't support the image content block that you provided."

  const thoughts = blocksOf(message, "reasoningContent").flatMap(({ reasoningText }) => objectsOf([reasoningText]))
  return thoughts.some(({ signature, text }) => signature !== sign(body, stringOf(text)))
    ? `${at}.content.0: Invalid \`signature\` in \`thinking\` block`
    : undefined
}

const documentsFault = (messages: ReadonlyArray<Json>): string | undefined => {
  const names = messages.flatMap((message) => blocksOf(message, "document")).map(({ name }) => stringOf(name))
  if (names.some((name) => !/^[\w ()[\]-]{1,200}$/.test(name) || name.includes("  ")))
    return "The document file name can only contain alphanumeric characters, whitespace characters, hyphens, parentheses, and square brackets."
  return new Set(names).size < names.length ? "Messages can't contain duplicate document names." : undefined
}

const stopReasons: Record<string, string> = { length: "max_tokens", refusal: "guardrail_intervened" }

/** Amazon Bedrock's ConverseStream, signed with SigV4. */
export const bedrock: Vendor = {
  route: /^\/model\/.+\/converse-stream$/,
  contentType: "application/vnd.amazon.eventstream",
  isAuthorized: ({ authorization = "" }) => authorization.startsWith(`AWS4-HMAC-SHA256 Credential=${dummyKey}/`),
  badKey: { status: 403, message: "The security token included in the request is invalid." },
  overflow: "Input is too long for requested model.",
  errorBody: ({ message }) => ({ message }),
  fault: (body, path) => {
    const messages = objectsOf(body.messages)
    return documentsFault(messages) ?? firstOf(messages, (_, index) => messageFault(body, path, messages, index))
  },
  render: (body, answer) => {
    const { reasoning = "", stop, text = "" } = answer
    const { cached, cacheWrite, input, output } = usageOf(body, answer)
    const calls = callsOf(answer, "tooluse_")
    const thought = [...fragmentsOf(reasoning).map((text) => ({ text })), { signature: sign(body, reasoning) }]
    const blocks: Array<{ start?: Json; deltas: Array<Json> }> = [
      ...(reasoning ? [{ deltas: thought.map((reasoningContent) => ({ reasoningContent })) }] : []),
      ...(text ? [{ deltas: fragmentsOf(text).map((text) => ({ text })) }] : []),
      ...calls.map(({ arguments: json, id, name }) => ({
        start: { toolUse: { toolUseId: id, name } },
        deltas: fragmentsOf(json).map((input) => ({ toolUse: { input } }))
      }))
    ]
    const usage = {
      inputTokens: input - cached - cacheWrite,
      outputTokens: output,
      cacheReadInputTokens: cached,
      cacheWriteInputTokens: cacheWrite
    }
    return {
      events: [
        event("messageStart", { role: "assistant" }),
        ...blocks.flatMap(({ deltas, start }, contentBlockIndex) => [
          ...(start ? [event("contentBlockStart", { contentBlockIndex, start })] : []),
          ...deltas.map((delta) => event("contentBlockDelta", { contentBlockIndex, delta })),
          event("contentBlockStop", { contentBlockIndex })
        ])
      ],
      closing: [
        event("messageStop", {
          stopReason: stopReasons[stop ?? ""] ?? stop ?? (calls.length > 0 ? "tool_use" : "end_turn")
        }),
        event("metadata", { usage })
      ],
      error: bedrockFrame("exception", "throttlingException", { message: "Too many tokens, please wait." })
    }
  }
}
