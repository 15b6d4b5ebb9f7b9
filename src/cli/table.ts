/**
 * Lays records out for a terminal. Their text comes from agents and users, so its control characters are spelled out.
 */
import { displayWidth } from "effect/cli/CliOutput"
import { escapeControls, oneLine } from "../message/printable.ts"
import { cut } from "./treeRows.ts"

const gap = 2

/** A last column with less room than this says nothing. */
const minLastColumn = 16

const padded = (text: string, width: number): string => text + " ".repeat(Math.max(0, width - displayWidth(text)))

/** A label and its whole text to a line. Further lines of a text are indented, so that none passes for another field. */
export const toFields = (fields: ReadonlyArray<readonly [label: string, text: string | undefined]>): string => {
  const given = fields.flatMap(([label, text]) => (text ? [[label, escapeControls(text)] as const] : []))
  const width = Math.max(...given.map(([label]) => label.length)) + gap
  return given.map(([label, text]) => padded(label, width) + text.replaceAll("\n", `\n${" ".repeat(width)}`)).join("\n")
}

/**
 * A line for each row, within `columns` if there is a limit. Only the last column is ever cut, since the others hold ids
 * to be copied. If those do not fit side by side, each row becomes a block of fields.
 */
export const toTable = (
  headings: ReadonlyArray<string>,
  rows: ReadonlyArray<ReadonlyArray<string>>,
  columns = Infinity
): string => {
  const lines = [headings, ...rows].map((cells) => cells.map(oneLine))
  const last = headings.length - 1
  const widths = headings
    .slice(0, last)
    .map((_, at) => lines.reduce((width, cells) => Math.max(width, displayWidth(cells[at] ?? "")), 0) + gap)
  const room = widths.reduce((left, width) => left - width, columns)
  if (room >= minLastColumn) {
    const toLine = (cells: ReadonlyArray<string>): string =>
      cells.map((text, at) => (at === last ? cut(text, room) : padded(text, widths[at] ?? 0))).join("")
    return lines.map((cells) => toLine(cells).trimEnd()).join("\n")
  }
  const roomBesideLabels = columns - Math.max(...headings.map(({ length }) => length)) - gap
  const toBlock = (cells: ReadonlyArray<string>): string =>
    toFields(cells.map((text, at) => [headings[at] ?? "", at === last ? cut(text, roomBesideLabels) : text]))
  return lines.slice(1).map(toBlock).join("\n\n")
}
