/**
 * MCP's content blocks as parts, and back.
 */
import { isDeepStrictEqual } from "node:util"
import * as McpSchema from "effect/ai/McpSchema"
import * as Predicate from "effect/Predicate"
import { type Part, toText } from "../../message/Message.ts"
import { parseJson, toJson } from "../../schema/json.ts"

const unknownType = "application/octet-stream"

const toBase64 = (bytes: Uint8Array): string => Buffer.from(bytes).toString("base64")

const toPart = (block: McpSchema.ContentBlock): Part => {
  switch (block.type) {
    case "text":
      return { type: "text", text: block.text }
    case "image":
    case "audio":
      return { type: "file", mediaType: block.mimeType, base64: toBase64(block.data) }
    case "resource_link":
      // A model's provider would try to fetch a file's URL, and refuse the whole request over a scheme such as `file:`.
      if (!/^https?:/i.test(block.uri)) return { type: "text", text: `${block.name}: ${block.uri}` }
      return { type: "file", mediaType: block.mimeType ?? unknownType, filename: block.name, url: block.uri }
    case "resource": {
      const { resource } = block
      if ("text" in resource) return { type: "text", text: resource.text }
      const mediaType = resource.mimeType ?? unknownType
      return { type: "file", mediaType, filename: resource.uri, base64: toBase64(resource.blob) }
    }
  }
}

/** Servers repeat structured content as text for older clients. That copy is left out, so a model reads it once. */
export const fromResult = ({ content, structuredContent }: McpSchema.CallToolResult): ReadonlyArray<Part> => {
  const parts = content.map(toPart)
  if (structuredContent === undefined) return parts
  const data = toJson(structuredContent)
  const isCopy = (part: Part): boolean => part.type === "text" && isDeepStrictEqual(parseJson(part.text), data)
  return [...parts.filter((part) => !isCopy(part)), { type: "data", data }]
}

const toBlock = (part: Part): McpSchema.ContentBlock => {
  if (part.type !== "file") return { type: "text", text: toText([part]) }
  const { base64, filename = "file", mediaType: mimeType, url } = part
  if (base64 === undefined) {
    if (url === undefined) return { type: "text", text: toText([part]) }
    return { type: "resource_link", uri: url, name: filename, mimeType }
  }
  const data = Buffer.from(base64, "base64")
  if (mimeType.startsWith("image/")) return { type: "image", mimeType, data }
  if (mimeType.startsWith("audio/")) return { type: "audio", mimeType, data }
  const uri = url ?? `attachment:${encodeURIComponent(filename)}`
  return { type: "resource", resource: { uri, mimeType, blob: data } }
}

/** A result whose only data is one JSON object has it as structured content too. */
export const toResult = (parts: ReadonlyArray<Part>): McpSchema.CallToolResult => {
  const [data, ...more] = parts.flatMap((part) => (part.type === "data" ? [part.data] : []))
  return new McpSchema.CallToolResult({
    content: parts.map(toBlock),
    ...(more.length === 0 && Predicate.isObject(data) && { structuredContent: data })
  })
}
