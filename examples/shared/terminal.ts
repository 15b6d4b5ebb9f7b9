import type { MessageStream } from "effect-troupe"

/** Models and agents write much of what is shown, so a control character is spelled out instead of obeyed. */
export const escapeControls = (text: string): string =>
  text.replace(/[^\P{Cc}\n\t]/gu, (control) => `\\x${control.charCodeAt(0).toString(16).padStart(2, "0")}`)

export const show = (text: string): void => console.log(escapeControls(text))

/** A `parentStream` that shows each message with its sender. */
export const progress: MessageStream = { send: ({ from, text }) => show(`  [${from?.name ?? "agent"}] ${text}`) }

/** Reports a failure in one line. */
export const fail = (error: unknown): void => {
  console.error(escapeControls(`Error: ${error instanceof Error ? error.message : String(error)}`.replace(/\s+/g, " ")))
  process.exitCode = 1
}
