/**
 * Sorts a message's parts into text and the kinds of file that an API takes.
 */
import type { Message, Part } from "../../message/Message.ts"
import { type File, inWords, toFile } from "../files.ts"

/** Writes a file in an API's own form, unless the API cannot carry it. */
export type Carry<Wire> = (file: File) => Wire | undefined

const pieceOf = <Wire>(part: Part, carry: Carry<Wire>): string | Wire =>
  (part.type === "file" ? carry(toFile(part)) : undefined) ?? inWords(part)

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
