/**
 * Turns a part into what the model APIs take: an image, a PDF or text.
 */
import { type File, nameOf, textIn, toFile } from "../message/file.ts"
import type { Part } from "../message/Message.ts"
import { dataText } from "./keyOrder.ts"

export { type File, nameOf, textIn, toFile }

/** The image types that every provider takes. */
export const imageTypes = ["image/jpeg", "image/png", "image/gif", "image/webp"] as const

export const isImage = ({ mediaType }: File): boolean => imageTypes.some((type) => type === mediaType)

export const isPdf = ({ mediaType }: File): boolean => mediaType === "application/pdf"

/** OpenAI wants a name for each PDF. */
export const pdfName = ({ filename }: File): string => filename ?? "document.pdf"

export const dataUrl = ({ base64, mediaType }: File): string | undefined =>
  base64 && `data:${mediaType};base64,${base64}`

/** A part as text. A file becomes its name, followed by its content if that is text. */
export const asText = (part: Part): string => {
  if (part.type !== "file") return part.type === "data" ? dataText(part) : part.text.toWellFormed()
  const text = textIn(toFile(part))
  return nameOf(part) + (text === undefined ? " (its content cannot be sent to this model)" : `\n${text}`)
}
