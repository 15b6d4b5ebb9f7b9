/**
 * A command's result, on stdout.
 */
import * as Effect from "effect/Effect"
import { inert, inertJson } from "./text.ts"

/** Prints text as it is, and ends its last line. */
export const print = (text: string): Effect.Effect<void> =>
  Effect.sync(() => void process.stdout.write(text.endsWith("\n") ? text : `${text}\n`))

/** Prints what an agent wrote: as it is into a pipe, and harmless on a terminal. */
export const printAnswer = (text: string): Effect.Effect<void> => print(process.stdout.isTTY ? inert(text) : text)

/** Prints JSON that is safe on a terminal and parses back to the same value. */
export const printJson = (value: unknown, indent?: number): Effect.Effect<void> => print(inertJson(value, indent))
