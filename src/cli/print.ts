/**
 * A command's result, on stdout.
 */
import * as Effect from "effect/Effect"

/** Prints text as it is, and ends its last line. */
export const print = (text: string): Effect.Effect<void> =>
  Effect.sync(() => void process.stdout.write(text.endsWith("\n") ? text : `${text}\n`))

/** What JSON lets stand but a terminal obeys: the upper controls, and the marks that reorder or break a line. */
const active = /[\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g

/** Prints JSON that is safe on a terminal and parses back to the same value. */
export const printJson = (value: unknown, indent?: number): Effect.Effect<void> =>
  print(
    JSON.stringify(value, null, indent).replace(
      active,
      (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`
    )
  )
