/**
 * A conversation as the Responses API's input, with that API's own output replayed where it would be accepted.
 */
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import type { OpenAI } from "openai"
import { type Message, toText } from "../../message/Message.ts"
import { dataUrl, isImage, isPdf, pdfName } from "../files.ts"
import { type Assistant, dataFor, withLegalCalls } from "../history.ts"
import { type Carry, contentOf, piecesOf, textOf } from "./content.ts"
import { acceptableArguments } from "./request.ts"

export type Item = OpenAI.Responses.ResponseOutputItem
type Input = OpenAI.Responses.ResponseInputItem

interface Target {
  readonly model: string
  readonly store: boolean
}

export const callsIn = (output: ReadonlyArray<Item>): Array<OpenAI.Responses.ResponseFunctionToolCall> =>
  output.filter((item) => item.type === "function_call")

export const saidIn = (output: ReadonlyArray<Item>): string =>
  output
    .flatMap((item) => (item.type === "message" ? item.content : []))
    .map((part) => (part.type === "refusal" ? part.refusal : part.text))
    .join("")

/** The text without the commentary that led up to it. */
export const answerOf = (output: ReadonlyArray<Item>): string =>
  saidIn(output.filter((item) => item.type === "message" && item.phase === "final_answer")) || saidIn(output)

/** The items were parsed from JSON, which the SDK's interfaces do not say. */
export const keep = (model: string, output: ReadonlyArray<object>): Schema.Json => ({
  openaiResponses: { model, output: output as ReadonlyArray<Schema.Json> }
})

const isItem = (value: unknown): value is Item => Predicate.isObject(value) && Predicate.isString(value.type)

const keptOn = (message: Assistant): { readonly model: unknown; readonly output: ReadonlyArray<Item> } => {
  const data: unknown = dataFor("openaiResponses", message)
  return Predicate.isObject(data) && Array.isArray(data.output) && data.output.every(isItem)
    ? { model: data.model, output: data.output }
    : { model: undefined, output: [] }
}

const carry: Carry<OpenAI.Responses.ResponseInputImage | OpenAI.Responses.ResponseInputFile> = (file) => {
  const inline = dataUrl(file)
  const source = inline ?? file.url
  if (source === undefined) return undefined
  if (isImage(file)) return { type: "input_image", image_url: source, detail: "auto" }
  if (!isPdf(file)) return undefined
  return { type: "input_file", ...(inline ? { filename: pdfName(file), file_data: inline } : { file_url: source }) }
}

const content = (message: Message) =>
  contentOf(piecesOf(message, carry), (text) => ({ type: "input_text" as const, text }))

/** With no item ids, which would make the API ask for the reasoning that came with them. */
const rebuild = (message: Assistant, output: ReadonlyArray<Item>): Array<Input> => {
  const text = textOf(message)
  const phase = output.findLast((item) => item.type === "message")?.phase
  const calls = message.toolCalls.map((call): Input => ({
    type: "function_call",
    call_id: call.id,
    name: call.name,
    arguments: acceptableArguments(call.arguments)
  }))
  return text === "" ? calls : [{ role: "assistant", content: text, ...(phase && { phase }) }, ...calls]
}

/** False once a stored message has been edited: then the message is what counts. */
const tellsTheSame = (message: Assistant, output: ReadonlyArray<Item>): boolean => {
  const calls = callsIn(output)
  const text = toText(message.parts)
  return (
    (text === saidIn(output) || text === answerOf(output)) &&
    calls.length === message.toolCalls.length &&
    calls.every((call, index) => call.arguments === message.toolCalls[index]?.arguments)
  )
}

const replay = (message: Assistant, output: ReadonlyArray<Item>): Array<Input> => {
  const calls = message.toolCalls.values()
  // Reasoning that nothing follows is refused.
  const followed = output.slice(0, output.findLastIndex(({ type }) => type !== "reasoning") + 1)
  return followed.map((item) => {
    const call = item.type === "function_call" ? calls.next().value : undefined
    // Every output item is valid input, though the SDK types a few of them apart.
    return (call ? { ...item, call_id: call.id, name: call.name } : item) as Input
  })
}

export const toInput = (messages: ReadonlyArray<Message>, target: Target): Array<Input> => {
  const sent = new Set<unknown>()
  const isAccepted = (item: Item): boolean =>
    !sent.has(item.id) && (item.type !== "reasoning" || target.store || Boolean(item.encrypted_content))

  return withLegalCalls(messages).flatMap((message): Array<Input> => {
    if (message.role === "user") return [{ role: "user", content: content(message) }]
    if (message.role === "tool")
      return [{ type: "function_call_output", call_id: message.toolCallId, output: content(message) }]
    const { model, output } = keptOn(message)
    if (model !== target.model || !output.every(isAccepted) || !tellsTheSame(message, output))
      return rebuild(message, output)
    for (const { id } of output) if (id) sent.add(id)
    return replay(message, output)
  })
}
