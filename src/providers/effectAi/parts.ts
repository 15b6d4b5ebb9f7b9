import * as Prompt from "effect/ai/Prompt"
import { type Part, toText } from "../../message/Message.ts"

const locate = (data: Prompt.FilePart["data"]): { readonly base64: string } | { readonly url: string } => {
  if (data instanceof Uint8Array) return { base64: Buffer.from(data).toString("base64") }
  const text = String(data).replace(/^data:[^,]*;base64,/, "")
  // Base64 has no colon, so whatever still has one is an address.
  return text.includes(":") ? { url: text } : { base64: text }
}

export const fromModelOutput = (part: Prompt.ToolModelOutputPart): Part =>
  part.type === "text"
    ? { type: "text", text: part.text }
    : {
        type: "file",
        mediaType: part.mediaType,
        ...(part.fileName !== undefined && { filename: part.fileName }),
        ...locate(part.data)
      }

export const toModelOutput = (part: Part): Prompt.ToolModelOutputPart => {
  if (part.type === "file") {
    const data = part.base64 ?? (part.url !== undefined && URL.canParse(part.url) ? new URL(part.url) : undefined)
    if (data !== undefined) return Prompt.filePart({ mediaType: part.mediaType, fileName: part.filename, data })
  }
  return Prompt.textPart({ text: toText([part]) })
}
