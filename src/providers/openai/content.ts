/**
 * Sorts a message's parts into text and the kinds of file that an API takes.
 */
import { Buffer } from "node:buffer"
import { type Message, type Part, toText } from "../../message/Message.ts"

export type File = Extract<Part, { type: "file" }>

/** Writes a file in an API's own form, unless the API cannot carry it. `mediaType` is bare and in lower case. */
export type Carry<Wire> = (file: File) => Wire | undefined

export const isImage = ({ mediaType }: File): boolean => /^image\/(png|jpe?g|gif|webp)$/.test(mediaType)

export const isPdf = ({ mediaType }: File): boolean => mediaType === "application/pdf"

export const pdfName = ({ filename }: File): string => filename?.toWellFormed() || "document.pdf"

export const dataUrl = ({ base64, mediaType, url }: File): string | undefined =>
  base64 ? `data:${mediaType};base64,${base64}` : url?.startsWith("data:") ? url : undefined

/** An address that the provider can fetch. */
export const webUrl = ({ url = "" }: File): string | undefined => (/^https?:\/\//i.test(url) ? url : undefined)

/** A file that is not carried is given as its text if it is text, and is otherwise only named. */
const inWords = (file: File): string =>
  file.base64 !== undefined && /^text\/|[/+](json|xml|yaml)$/.test(file.mediaType)
    ? `${toText([file])}\n${Buffer.from(file.base64, "base64").toString()}`
    : `${toText([file])} (its content cannot be sent to this model)`

const pieceOf = <Wire>(part: Part, carry: Carry<Wire>): string | Wire => {
  if (part.type !== "file") return toText([part]).toWellFormed()
  const file = { ...part, mediaType: part.mediaType.replace(/;.*/s, "").trim().toLowerCase() }
  return carry(file) ?? inWords(file).toWellFormed()
}

/** A message's content, in order. Neither API has an error flag, so a failed call's result says so in words. */
export const piecesOf = <Wire>(message: Message, carry: Carry<Wire>): Array<string | Wire> => {
  const pieces = message.parts.map((part) => pieceOf(part, carry)).filter((piece) => piece !== "")
  if (message.role !== "tool" || !message.isError) return pieces
  const [first] = pieces
  if (typeof first !== "string") return ["Error: the call failed.", ...pieces]
  return /^error\b/i.test(first) ? pieces : pieces.with(0, `Error: ${first}`)
}

/** One string, which every server takes, unless there are files. */
export const contentOf = <Wire extends object, Text>(
  pieces: ReadonlyArray<string | Wire>,
  text: (text: string) => Text
): string | Array<Wire | Text> =>
  pieces.every((piece) => typeof piece === "string")
    ? pieces.join("\n")
    : pieces.map((piece) => (typeof piece === "string" ? text(piece) : piece))

export const textOf = (message: Message): string => piecesOf<never>(message, () => undefined).join("\n")
