/**
 * Parts, calls and results as content blocks that the API takes.
 */
import type Anthropic from "@anthropic-ai/sdk"
import type { Message, Part, ToolCall } from "../../message/Message.ts"
import { isRecord } from "../../schema/json.ts"
import { type File, imageTypes, inWords, isPdf, textIn, toFile } from "../files.ts"
import { parseJson } from "../json.ts"

type PartBlock = Anthropic.TextBlockParam | Anthropic.ImageBlockParam | Anthropic.DocumentBlockParam

export const cacheMarker = { cache_control: { type: "ephemeral" } } as const

/** The API refuses a blank block, and a lone surrogate anywhere. */
export const textBlocks = (text: string): Array<Anthropic.TextBlockParam> =>
  text.trim() === "" ? [] : [{ type: "text", text: text.toWellFormed() }]

const fileBlock = (file: File): PartBlock | undefined => {
  const { base64: data, filename, mediaType, url } = file
  const link = url !== undefined && ({ type: "url", url } as const)
  const inline = <Type>(media_type: Type) => (data ? ({ type: "base64", media_type, data } as const) : link)
  const imageType = imageTypes.find((each) => each === mediaType)
  const image = imageType && inline(imageType)
  if (image) return { type: "image", source: image }
  const title = filename === undefined ? {} : { title: filename }
  const pdf = isPdf(file) && inline("application/pdf" as const)
  if (pdf) return { type: "document", source: pdf, ...title }
  const text = textIn(file) ?? ""
  if (text.trim() === "") return undefined
  return { type: "document", source: { type: "text", media_type: "text/plain", data: text }, ...title }
}

/** A file that the API cannot carry becomes a note that names it. */
export const partBlocks = (parts: ReadonlyArray<Part>): Array<PartBlock> =>
  parts.flatMap((part) => (part.type === "file" && fileBlock(toFile(part))) || textBlocks(inWords(part)))

const wellFormed = (_key: string, value: unknown): unknown => {
  if (typeof value === "string") return value.toWellFormed()
  if (!isRecord(value)) return value
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key.toWellFormed(), member]))
}

/** Arguments that are not a JSON object go back as an empty one. The call's result says what was wrong with them. */
export const callBlock = ({ arguments: json, id, name }: ToolCall): Anthropic.ToolUseBlockParam => {
  const input = parseJson(json, wellFormed)
  return { type: "tool_use", id, name, input: isRecord(input) ? input : {} }
}

/** An error may hold only text, and must hold some. */
export const resultBlock = ({
  isError,
  parts,
  toolCallId
}: Message & { role: "tool" }): Anthropic.ToolResultBlockParam => {
  const head = { type: "tool_result", tool_use_id: toolCallId } as const
  if (isError)
    return { ...head, is_error: true, content: textBlocks(parts.map(inWords).join("\n").trim() || "The call failed.") }
  const content = partBlocks(parts)
  return content.length > 0 ? { ...head, content } : head
}
