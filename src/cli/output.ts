/**
 * Prints a command's result on stdout. Agents and models write most of what the command shows, so text for a terminal
 * has its control characters escaped.
 */
import * as Effect from "effect/Effect"
import { controlCharacters, escapeControls } from "../message/printable.ts"

/** JSON that reads back as `value`, with the same characters escaped. With no `indent` it is one line. */
export const escapedJson = (value: unknown, indent?: number): string =>
  JSON.stringify(value, null, indent).replace(
    controlCharacters,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`
  )

/** Prints text as it is, and ends its last line. */
export const print = (text: string): Effect.Effect<void> =>
  Effect.sync(() => void process.stdout.write(text.endsWith("\n") ? text : `${text}\n`))

/** Prints what an agent wrote: as it is into a pipe, and harmless on a terminal. */
export const printAnswer = (text: string): Effect.Effect<void> =>
  print(process.stdout.isTTY ? escapeControls(text) : text)

/** Prints JSON that is safe on a terminal and parses back to the same value. */
export const printJson = (value: unknown, indent?: number): Effect.Effect<void> => print(escapedJson(value, indent))
