import { type Part, toText } from "../message/Message.ts"

let segmenter: Intl.Segmenter | undefined

/** Keeps at most `size` UTF-16 units of a result's text and data, cut between whole characters. Files stay whole. */
export const clip = (parts: ReadonlyArray<Part>, size: number): ReadonlyArray<Part> => {
  const text = toText(parts.filter(({ type }) => type !== "file"))
  if (text.length <= size) return parts
  segmenter ??= new Intl.Segmenter()
  const end = segmenter.segment(text.slice(0, size + 2)).containing(size)?.index ?? size
  const note = `[The result was cut: only ${end} of its ${text.length} characters are shown.]`
  return [{ type: "text", text: `${text.slice(0, end)}\n${note}` }, ...parts.filter(({ type }) => type === "file")]
}
