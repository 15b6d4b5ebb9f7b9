/**
 * Turns a file part into what the model APIs take: a clean media type, and base64, a URL or text.
 */
import { type Part, toText } from "../message/Message.ts"

type FilePart = Extract<Part, { type: "file" }>

export interface File {
  /** Bare and in lower case. */
  readonly mediaType: string
  readonly filename: string | undefined
  readonly base64: string | undefined
  /** Only an address that a provider can fetch: any other would have it refuse the whole request. */
  readonly url: string | undefined
}

export const toFile = ({ base64, filename, mediaType, url = "" }: FilePart): File => ({
  mediaType: mediaType
    .replace(/;.*/s, "")
    .trim()
    .toLowerCase()
    .replace(/^image\/jpg$/, "image/jpeg"),
  filename: filename?.trim() ? filename.toWellFormed() : undefined,
  base64: base64 || /^data:[^,]*;base64,(.+)/is.exec(url)?.[1],
  url: /^https?:\/\//i.test(url) && URL.canParse(url) ? url.toWellFormed() : undefined
})

/** The image types that every provider takes. */
export const imageTypes = ["image/jpeg", "image/png", "image/gif", "image/webp"] as const

export const isImage = ({ mediaType }: File): boolean => imageTypes.some((type) => type === mediaType)

export const isPdf = ({ mediaType }: File): boolean => mediaType === "application/pdf"

/** OpenAI wants a name for each PDF. */
export const pdfName = ({ filename }: File): string => filename ?? "document.pdf"

export const dataUrl = ({ base64, mediaType }: File): string | undefined =>
  base64 && `data:${mediaType};base64,${base64}`

/** The content of a file that is text. */
export const textIn = ({ base64, mediaType }: File): string | undefined =>
  base64 && /^text\/|[/+](json|xml|yaml)$/.test(mediaType) ? Buffer.from(base64, "base64").toString() : undefined

/** A line of text that names a file. A data URL is left out, since that is the whole content. */
export const nameOf = (part: FilePart): string => {
  const { url, ...rest } = { ...part, mediaType: toFile(part).mediaType }
  return toText([url === undefined || /^data:/i.test(url) ? rest : { ...rest, url }]).toWellFormed()
}

/** A part as text. A file becomes its name, followed by its content if that is text. */
export const asText = (part: Part): string => {
  if (part.type !== "file") return toText([part]).toWellFormed()
  const text = textIn(toFile(part))
  return nameOf(part) + (text === undefined ? " (its content cannot be sent to this model)" : `\n${text}`)
}
